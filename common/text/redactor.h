// Takes secrets out of text that comes from a user's program.
#ifndef HANGDOG_COMMON_TEXT_REDACTOR_H_
#define HANGDOG_COMMON_TEXT_REDACTOR_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "google/protobuf/message.h"
#include "re2/re2.h"

namespace hangdog {

// Whether a variable, field or flag of this name holds a secret: HF_TOKEN and apiKey do, but
// pad_token and TOKEN_FILE do not.
bool IsSecretName(std::string_view name);

// Puts "(hidden)" in place of a URL's user, password and query, a webhook's path, a token with a
// well-known prefix, a private key, and whatever follows a secret's name. Thread-safe.
class Redactor {
 public:
  // `environment` is NAME=value entries. Those with a secret's name are hidden wherever they occur.
  explicit Redactor(const std::vector<std::string>& environment);

  std::string Redacted(std::string text) const;
  // Every string at any depth, but for those that identify a host, a job or a place in the code.
  void Redact(google::protobuf::Message& message) const;

 private:
  std::string WithoutValues(std::string text) const;

  // Null if there are none.
  std::unique_ptr<RE2> values_;
};

}  // namespace hangdog

#endif  // HANGDOG_COMMON_TEXT_REDACTOR_H_
