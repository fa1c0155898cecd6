#include <iostream>
#include <memory>

#include "cli/commands.h"
#include "cli/flags.h"
#include "client/connect/secrets.h"
#include "client/launch/messages.h"
#include "client/platform/user_files.h"

namespace hangdog::cli {
namespace {

constexpr size_t kTokenBytes = 32;

void MakeToken(const std::string& file) {
  const absl::StatusOr<std::string> token = connect::RandomHex(kTokenBytes);
  Require(token.status());
  const absl::Status written = platform::CreatePrivateFile(file, *token + "\n");
  if (absl::IsAlreadyExists(written)) {
    throw CLI::ValidationError(file + " is there already; use it, or name a new file");
  }
  if (!written.ok()) {
    throw CLI::ValidationError(std::string(written.message()) +
                               "; name a file in a folder that you can write");
  }
  std::cout << "Wrote a new token to " << launch::Printable(file)
            << ". Give it to hangdog serve, and a copy to each host, with --token-file.\n";
}

}  // namespace

void AddToken(CLI::App& app) {
  CLI::App* token = app.add_subcommand("token", "Make a token: the password of a coordinator");
  const auto file = std::make_shared<std::string>();
  token->add_option("FILE", *file, "A new file, which only you can read")->required();
  token->callback([file] { MakeToken(*file); });
}

}  // namespace hangdog::cli
