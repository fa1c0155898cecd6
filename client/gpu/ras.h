// Asks NCCL's RAS service what it knows of a job's communicators.
#ifndef HANGDOG_CLIENT_GPU_RAS_H_
#define HANGDOG_CLIENT_GPU_RAS_H_

#include <string>

#include "absl/time/time.h"
#include "hangdog/v1/incident.pb.h"

namespace hangdog::gpu {

// Makes one query; polling has crashed jobs. `address` is the job's own NCCL_RAS_ADDR, and must be
// "127.0.0.1:PORT". There is no default, because all jobs of a host share NCCL's. Blocks for up to
// `timeout`. A report that is cut short ends in a line that says so. Safe in any thread.
v1::Attachment QueryRas(const std::string& address, absl::Duration timeout);

}  // namespace hangdog::gpu

#endif  // HANGDOG_CLIENT_GPU_RAS_H_
