// How processes have ended badly, and whether of their own fault.
#ifndef HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_FAILURES_H_
#define HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_FAILURES_H_

#include <string>
#include <string_view>
#include <vector>

#include "server/diagnosis/analysis/waits.h"
#include "server/diagnosis/signatures/signatures.h"
#include "server/membership/training.h"

namespace hangdog::diagnosis {

using membership::Member;
using membership::Training;

// An uncaught exception, a fatal signal, or an exit from a handler of an exception.
struct Failure {
  const Member* member = nullptr;
  // The member's own, or that of one of its DataLoader workers.
  const v1::Process* process = nullptr;
  double seconds_ago = 0;
  // Null for a signal.
  const v1::Exception* exception = nullptr;
  // Null unless the cause is a known one.
  const signatures::Signature* signature = nullptr;
  // The wait that it failed in, or else its last call. Null only in a Finding's origin.
  const v1::Wait* wait = nullptr;
  // It lost a peer or gave up waiting for one.
  bool victim = false;

  bool Is(signatures::Cause cause) const {
    return signature != nullptr && signature->cause == cause;
  }
};

// Earliest first. What a process suffered once it was told to end is left out.
std::vector<Failure> ListFailures(const Training& training, const WaitGraph& waits);

// Null if the exception is not a known one.
const signatures::Signature* Recognize(const v1::Exception& exception);

// Whether its launcher, hangdog or Ctrl-C ended the process.
bool WasToldToEnd(const v1::Process& process);

// As gloo ends a process in which one of its threads has thrown. On Windows, Exit.signal holds the
// crash in words and its code: "an access violation (0xC0000005)".
bool IsAbort(std::string_view signal);

// Since its code ended or it exited, whichever was first.
double SecondsSinceEnd(const v1::Process& process);

// Finding.fault for the end of a process.
std::string FaultOf(const Member& member);

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_FAILURES_H_
