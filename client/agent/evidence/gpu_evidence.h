// What NCCL, torch and the driver have to say at the time of an incident. Asking NCCL all the time
// has crashed jobs, so none of this is polled.
#ifndef HANGDOG_CLIENT_AGENT_EVIDENCE_GPU_EVIDENCE_H_
#define HANGDOG_CLIENT_AGENT_EVIDENCE_GPU_EVIDENCE_H_

#include <string>
#include <vector>

#include "client/agent/evidence/stack_collector.h"

namespace hangdog::agent {

// Takes the stacks, and the attachments too if any of the targets has a group on a GPU.
// `ras_address` is empty if the job has no port of its own.
v1::StackReply CollectEvidence(int64_t request_id, const std::vector<StackTarget>& targets,
                               const std::string& ras_address);

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_EVIDENCE_GPU_EVIDENCE_H_
