// How a GPU's fault is written in an incident.
#ifndef HANGDOG_SERVER_WORDING_GPU_FAULTS_H_
#define HANGDOG_SERVER_WORDING_GPU_FAULTS_H_

#include <string>

#include "hangdog/v1/resources.pb.h"

namespace hangdog::wording {

// Reads after "rank 2's GPU ": "reported Xid 79: it has fallen off the bus".
std::string GpuFaultText(const v1::GpuFault& fault);

// A whole sentence.
std::string GpuFaultAdvice(const v1::GpuFault& fault);

}  // namespace hangdog::wording

#endif  // HANGDOG_SERVER_WORDING_GPU_FAULTS_H_
