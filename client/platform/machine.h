// What a launch depends on, besides memory and GPUs.
#ifndef HANGDOG_CLIENT_PLATFORM_MACHINE_H_
#define HANGDOG_CLIENT_PLATFORM_MACHINE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace hangdog::platform {

bool InContainer();

struct OpenFilesLimit {
  uint64_t current = 0;
  // How far the user can raise it.
  uint64_t ceiling = 0;
};

// For each process. Nothing where there is no such limit.
std::optional<OpenFilesLimit> ReadOpenFilesLimit();

// Binds `port` on loopback for an instant, without listening. That fails as well if somebody
// listens on all addresses.
absl::Status TryBindingPort(int port);

struct ResolvedName {
  std::string address;
  // One of its addresses is this machine's.
  bool local = false;
};

// DEADLINE_EXCEEDED or UNAVAILABLE if there was no answer, NOT_FOUND if the answer was no.
absl::StatusOr<ResolvedName> ResolveName(const std::string& name, absl::Duration timeout);

// For this process and its later children. Not safe once other threads run.
void SetVariable(const std::string& name, const std::string& value);
void UnsetVariable(const std::string& name);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_MACHINE_H_
