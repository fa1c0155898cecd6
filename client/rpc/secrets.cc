#include "client/rpc/secrets.h"

#include <openssl/rand.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/platform/files.h"
#include "common/os/private_files.h"

namespace hangdog::rpc {
namespace {

namespace fs = std::filesystem;

constexpr size_t kTokenBytes = 32;
constexpr size_t kMinTokenLength = 16;
constexpr size_t kMaxTokenLength = 1024;

// PowerShell saves text as UTF-16, and Notepad begins it with a byte order mark.
std::optional<std::string> ReadAscii(const std::string& file) {
  std::optional<std::string> text = platform::ReadFile(std::u8string(file.begin(), file.end()));
  if (!text) return std::nullopt;
  if (text->starts_with("\xEF\xBB\xBF")) text->erase(0, 3);
  if (text->starts_with("\xFF\xFE") || text->starts_with("\xFE\xFF")) {
    std::erase(text->erase(0, 2), '\0');
  }
  return text;
}

absl::Status ReadToken(const std::string& file, std::string& token) {
  if (file.empty()) return absl::OkStatus();
  const std::optional<std::string> text = ReadAscii(file);
  if (!text) {
    return absl::NotFoundError(absl::StrCat("cannot read the token file ", file,
                                            "; copy the coordinator's there and let this user read "
                                            "it, or make one: hangdog token FILE"));
  }
  token = std::string(absl::StripAsciiWhitespace(*text));
  if (token.size() >= kMinTokenLength && token.size() <= kMaxTokenLength &&
      std::ranges::all_of(token, absl::ascii_isgraph)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "the token file ", file, " must hold one word of ", kMinTokenLength, " to ", kMaxTokenLength,
      " plain letters, digits or signs; make one: hangdog token FILE"));
}

absl::Status ReadPem(const std::string& file, const std::string& what, std::string& pem) {
  if (file.empty()) return absl::OkStatus();
  const std::optional<std::string> text = ReadAscii(file);
  const std::string label = absl::AsciiStrToUpper(what) + "-----";
  if (!text || !absl::StrContains(*text, label)) {
    return absl::InvalidArgumentError(absl::StrCat(text ? "there is no " : "cannot read the ", what,
                                                   " in ", file, "; name a file in PEM format"));
  }
  // OpenSSL would ask for the password on the job's terminal.
  if (absl::StrContains(*text, "ENCRYPTED")) {
    return absl::InvalidArgumentError(
        absl::StrCat(file, " has a password; save it without: openssl pkey -in OLD -out NEW"));
  }
  pem = *text;
  return absl::OkStatus();
}

// A link gives the file its name, so that nobody reads half a token, and of several processes that
// make one at once the first wins.
bool FindOrMakeToken(const fs::path& file) {
  if (os::IsPrivateFile(file)) return true;
  const absl::StatusOr<std::string> token = NewToken();
  const absl::StatusOr<std::string> suffix = RandomHex(8);
  if (!token.ok() || !suffix.ok()) return false;
  std::error_code ignored;
  if (fs::create_directories(file.parent_path(), ignored)) {
    fs::permissions(file.parent_path(), fs::perms::owner_all, ignored);
  }
  const fs::path draft = fs::path(file).concat("." + *suffix);
  if (platform::CreatePrivateFile(draft, *token + "\n").ok()) {
    // Some file systems ignore modes.
    if (os::IsPrivateFile(draft)) fs::create_hard_link(draft, file, ignored);
    fs::remove(draft, ignored);
  }
  return os::IsPrivateFile(file);
}

}  // namespace

SecretFiles SecretFiles::Absolute() const {
  const auto absolute = [](const std::string& file) {
    std::error_code error;
    const std::string path = file.empty() ? file : fs::absolute(file, error).string();
    return error ? file : path;
  };
  return {absolute(token), absolute(tls_ca), absolute(tls_cert), absolute(tls_key)};
}

absl::StatusOr<Secrets> ReadSecrets(const SecretFiles& files) {
  if (files.tls_cert.empty() != files.tls_key.empty()) {
    return absl::InvalidArgumentError("give --tls-cert and --tls-key together");
  }
  Secrets secrets;
  absl::Status status = ReadToken(files.token, secrets.token);
  status.Update(ReadPem(files.tls_ca, "certificate", secrets.tls_ca));
  status.Update(ReadPem(files.tls_cert, "certificate", secrets.tls_cert));
  status.Update(ReadPem(files.tls_key, "private key", secrets.tls_key));
  if (!status.ok()) return status;
  return secrets;
}

absl::StatusOr<Secrets> ReadSecretsOrDefaultToken(const SecretFiles& files) {
  absl::StatusOr<Secrets> secrets = ReadSecrets(files);
  if (!secrets.ok() || !files.token.empty()) return secrets;
  const std::vector<fs::path> places = platform::PrivateFilePlaces("token");
  const auto file = std::ranges::find_if(places, FindOrMakeToken);
  if (file == places.end()) {
    return absl::FailedPreconditionError(
        "there is no folder in which to keep a token for this user; make one with hangdog token "
        "FILE, and give it to the coordinator and its clients as --token-file or "
        "HANGDOG_TOKEN_FILE");
  }
  if (ReadToken(file->string(), secrets->token).ok()) return secrets;
  return absl::FailedPreconditionError(file->string() +
                                       " holds no token; delete it, and start hangdog serve again");
}

absl::StatusOr<std::string> RandomHex(size_t bytes) {
  std::string random(bytes, '\0');
  if (RAND_bytes(reinterpret_cast<unsigned char*>(random.data()), static_cast<int>(bytes)) != 1) {
    return absl::InternalError("the operating system gave no random numbers");
  }
  return absl::BytesToHexString(random);
}

absl::StatusOr<std::string> NewToken() { return RandomHex(kTokenBytes); }

}  // namespace hangdog::rpc
