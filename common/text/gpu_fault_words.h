// How a GPU's fault is written in an incident.
#ifndef HANGDOG_COMMON_TEXT_GPU_FAULT_WORDS_H_
#define HANGDOG_COMMON_TEXT_GPU_FAULT_WORDS_H_

#include <string>

#include "hangdog/v1/resources.pb.h"

namespace hangdog {

// Reads after "rank 2's GPU ": "reported Xid 79: it has fallen off the bus".
std::string GpuFaultText(const v1::GpuFault& fault);

// A whole sentence.
std::string GpuFaultAdvice(const v1::GpuFault& fault);

}  // namespace hangdog

#endif  // HANGDOG_COMMON_TEXT_GPU_FAULT_WORDS_H_
