// What a coordinator takes. Clients check too, so that a refusal needs no coordinator.
#ifndef HANGDOG_COMMON_RPC_LIMITS_H_
#define HANGDOG_COMMON_RPC_LIMITS_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "hangdog/v1/coordinator.pb.h"
#include "hangdog/v1/rendezvous.pb.h"

namespace hangdog {

// The stacks of a whole host can pass gRPC's default of 4 MB.
inline constexpr int kMaxMessageBytes = 64 << 20;
inline constexpr size_t kMaxCallBytes = 24 << 20;
inline constexpr size_t kMaxValueBytes = 8 << 20;
inline constexpr size_t kMaxKeyBytes = 4096;
inline constexpr size_t kMaxJobNameBytes = 128;
inline constexpr size_t kMaxNameLength = 320;
inline constexpr int kMaxRanks = 131072;
inline constexpr int kMaxKeysInCall = 2 * kMaxRanks;
inline constexpr int kMaxProcessesOnHost = 16384;
inline constexpr size_t kMaxHosts = 16384;
inline constexpr int64_t kMaxJobs = 100000;
inline constexpr int64_t kMaxKeysInJob = 1000000;
inline constexpr int64_t kMaxBytesInJob = int64_t{1} << 30;

// Each error names the limit and the fix.
absl::Status CheckJobName(const std::string& name);
absl::Status CheckReport(const v1::WatchRequest& report);
absl::Status CheckCall(const v1::CallRequest& call);

}  // namespace hangdog

#endif  // HANGDOG_COMMON_RPC_LIMITS_H_
