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
inline constexpr int kLargestMessage = 64 << 20;
inline constexpr size_t kLargestCall = 24 << 20;
inline constexpr size_t kLargestValue = 8 << 20;
inline constexpr size_t kLongestKey = 4096;
inline constexpr size_t kLongestJobName = 128;
inline constexpr size_t kLongestName = 320;
inline constexpr int kMostRanks = 131072;
inline constexpr int kMostKeysInCall = 2 * kMostRanks;
inline constexpr int kMostProcessesOnHost = 16384;
inline constexpr size_t kMostHosts = 16384;
inline constexpr int64_t kMostJobs = 100000;
inline constexpr int64_t kMostKeysInJob = 1000000;
inline constexpr int64_t kMostBytesInJob = int64_t{1} << 30;

// Each error names the limit and the fix.
absl::Status CheckJobName(const std::string& name);
absl::Status CheckReport(const v1::WatchRequest& report);
absl::Status CheckCall(const v1::CallRequest& call);

}  // namespace hangdog

#endif  // HANGDOG_COMMON_RPC_LIMITS_H_
