#include "common/rpc/token_keys.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"

namespace hangdog {
namespace {

using Key = std::shared_ptr<EVP_PKEY>;
using Certificate = std::shared_ptr<X509>;

constexpr size_t kSecretBytes = 32;
constexpr size_t kPageKeyBytes = 16;
constexpr char kAuthorityName[] = "hangdog token";
// Strict clients, such as Python's from 3.13 on, want a certificate to name its issuer's key. Any
// name will do; the second is the first as an AuthorityKeyIdentifier.
constexpr char kKeyId[] = "01";
constexpr char kIssuerKeyId[] = "DER:3003800101";

unsigned char* Bytes(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }
const unsigned char* Bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

absl::Status Failure() { return absl::InternalError("OpenSSL could not make keys from the token"); }

// Whoever can connect gets a signature to try guesses against. So for a token that a person may
// have thought up, each guess is made to cost time and 32 MB.
std::optional<std::string> Stretch(const std::string& token) {
  if (token.size() == 2 * kSecretBytes && std::ranges::all_of(token, absl::ascii_isxdigit)) {
    return token;
  }
  constexpr std::string_view kSalt = "hangdog token";
  std::string secret(kSecretBytes, '\0');
  if (EVP_PBE_scrypt(token.data(), token.size(), Bytes(kSalt), kSalt.size(), /*N=*/1 << 15,
                     /*r=*/8, /*p=*/1, /*maxmem=*/64 << 20, Bytes(secret), secret.size()) != 1) {
    return std::nullopt;
  }
  return secret;
}

std::optional<std::string> Derive(const std::string& secret, std::string_view purpose) {
  std::string derived(kSecretBytes, '\0');
  if (HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()), Bytes(purpose),
           purpose.size(), Bytes(derived), nullptr) == nullptr) {
    return std::nullopt;
  }
  return derived;
}

// P-256, since browsers and gRPC's BoringSSL refuse Ed25519. It is read from SEC 1's encoding,
// which OpenSSL 1.1 and 3 both take, and they work out the public half.
Key KeyFrom(std::string seed) {
  // This keeps it below the order of the curve.
  Bytes(seed)[0] &= 0x7f;
  const std::string der = absl::StrCat(absl::HexStringToBytes("30310201010420"), seed,
                                       absl::HexStringToBytes("a00a06082a8648ce3d030107"));
  const unsigned char* next = Bytes(der);
  return {d2i_PrivateKey(EVP_PKEY_EC, nullptr, &next, std::ssize(der)), EVP_PKEY_free};
}

bool SetName(X509_NAME* name, std::string_view text) {
  return X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, Bytes(text),
                                    static_cast<int>(text.size()), -1, 0) == 1;
}

// It is valid at all times, so that a wrong clock locks no host out. Null if OpenSSL fails.
Certificate Issue(const char* name, const Key& key, const Key& authority,
                  const std::map<int, std::string>& extensions) {
  const Certificate certificate(X509_new(), X509_free);
  X509* const draft = certificate.get();
  // Firefox refuses a second certificate with the issuer and number of one that it has seen.
  uint64_t number = 0;
  bool ok = draft != nullptr && key != nullptr && authority != nullptr &&
            RAND_bytes(reinterpret_cast<unsigned char*>(&number), sizeof number) == 1 &&
            X509_set_version(draft, 2) == 1 &&
            ASN1_INTEGER_set_uint64(X509_get_serialNumber(draft), number) == 1 &&
            ASN1_TIME_set_string(X509_getm_notBefore(draft), "500101000000Z") == 1 &&
            ASN1_TIME_set_string(X509_getm_notAfter(draft), "99991231235959Z") == 1 &&
            SetName(X509_get_subject_name(draft), name) &&
            SetName(X509_get_issuer_name(draft), kAuthorityName) &&
            X509_set_pubkey(draft, key.get()) == 1;
  for (const auto& [kind, value] : extensions) {
    const std::shared_ptr<X509_EXTENSION> extension(
        X509V3_EXT_conf_nid(nullptr, nullptr, kind, value.c_str()), X509_EXTENSION_free);
    ok = ok && extension != nullptr && X509_add_ext(draft, extension.get(), -1) == 1;
  }
  return ok && X509_sign(draft, authority.get(), EVP_sha256()) > 0 ? certificate : nullptr;
}

// What `write` puts in a BIO; empty if it fails.
template <typename Write>
std::string Written(const Write& write) {
  const std::shared_ptr<BIO> memory(BIO_new(BIO_s_mem()), BIO_free);
  if (memory == nullptr || write(memory.get()) != 1) return "";
  std::string text(BIO_ctrl_pending(memory.get()), '\0');
  BIO_read(memory.get(), text.data(), static_cast<int>(text.size()));
  return text;
}

std::string Pem(const Certificate& certificate) {
  if (certificate == nullptr) return "";
  return Written([&](BIO* out) { return PEM_write_bio_X509(out, certificate.get()); });
}

struct Authority {
  Key key;
  TokenKeys derived;
};

absl::StatusOr<Authority> DeriveAuthority(const std::string& token) {
  const std::optional<std::string> secret = Stretch(token);
  if (!secret) return Failure();
  const std::optional<std::string> seed = Derive(*secret, "hangdog certificate authority");
  const std::optional<std::string> page_key = Derive(*secret, "hangdog page key");
  if (!seed || !page_key) return Failure();
  const Key key = KeyFrom(*seed);
  const std::string certificate = Pem(Issue(kAuthorityName, key, key,
                                            {{NID_basic_constraints, "critical,CA:TRUE"},
                                             {NID_key_usage, "critical,keyCertSign"},
                                             {NID_subject_key_identifier, kKeyId}}));
  if (certificate.empty()) return Failure();
  return Authority{key, {certificate, absl::BytesToHexString(page_key->substr(0, kPageKeyBytes))}};
}

// A client connects anew at each try, and should not pay for the keys each time.
absl::StatusOr<Authority> AuthorityOf(const std::string& token) {
  static absl::Mutex mutex(absl::kConstInit);
  static auto* const cache = new std::map<std::string, Authority>;
  const absl::MutexLock lock(&mutex);
  if (const auto found = cache->find(token); found != cache->end()) return found->second;
  absl::StatusOr<Authority> authority = DeriveAuthority(token);
  if (authority.ok()) cache->emplace(token, *authority);
  return authority;
}

}  // namespace

absl::StatusOr<TokenKeys> KeysOf(const std::string& token) {
  absl::StatusOr<Authority> authority = AuthorityOf(token);
  if (!authority.ok()) return authority.status();
  return std::move(authority->derived);
}

absl::StatusOr<ServerIdentity> NewServerIdentity(const std::string& token) {
  const absl::StatusOr<Authority> authority = AuthorityOf(token);
  if (!authority.ok()) return authority.status();
  std::string seed(kSecretBytes, '\0');
  if (RAND_bytes(Bytes(seed), kSecretBytes) != 1) return Failure();
  const Key key = KeyFrom(seed);
  if (key == nullptr) return Failure();
  ServerIdentity identity = {
      .certificate = Pem(Issue(kCertificateName, key, authority->key,
                               {{NID_subject_alt_name, absl::StrCat("DNS:", kCertificateName)},
                                {NID_ext_key_usage, "serverAuth"},
                                {NID_authority_key_identifier, kIssuerKeyId}})),
      .key = Written([&](BIO* out) {
        return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
      })};
  if (identity.certificate.empty() || identity.key.empty()) return Failure();
  return identity;
}

}  // namespace hangdog
