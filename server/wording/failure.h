// The words for a process that failed, whether hangdog watched it or only reads its log.
#ifndef HANGDOG_SERVER_WORDING_FAILURE_H_
#define HANGDOG_SERVER_WORDING_FAILURE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "hangdog/v1/incident.pb.h"
#include "server/diagnosis/signatures/signatures.h"

namespace hangdog::wording {

// The first of the signature, the exception, the signal and the exit code that is there counts.
struct FailureFacts {
  // "rank 1", "a DataLoader worker of ranks 1-2"
  std::string who;
  const signatures::Signature* signature = nullptr;
  // "KeyError: 'label'"
  std::string exception;
  // "SIGKILL". On Windows, the crash in words and its code: "an access violation (0xC0000005)".
  std::string signal;
  int64_t exit_code = 0;
  bool in_worker = false;
  bool from_log = false;
};

// Sets the summary, and adds the advice.
void DescribeFailure(const FailureFacts& facts, v1::Incident& incident);

// These two are worded to follow "rank 2": "died of SIGKILL", "ran out of GPU memory".
std::string ExitText(const std::string& signal, int64_t code);
const char* KnownErrorSummary(signatures::Cause cause);

void AddKnownErrorAdvice(signatures::Cause cause, v1::Incident& incident);

// What the figures and names in an error's text say, as whole sentences: "The GPU has 2.00 GiB."
std::vector<std::string> Figures(signatures::Cause cause, std::string_view text);

}  // namespace hangdog::wording

#endif  // HANGDOG_SERVER_WORDING_FAILURE_H_
