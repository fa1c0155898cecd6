// Describes a failure by its cause: a known error, a worker, a signal or a plain exception.
#ifndef HANGDOG_SERVER_WORDING_CRASH_REPORT_H_
#define HANGDOG_SERVER_WORDING_CRASH_REPORT_H_

#include <vector>

#include "server/diagnosis/analysis/look.h"

namespace hangdog::diagnosis {

// `alike` are the members that failed as `first` did, its own included.
Finding DescribeCrash(const Failure& first, const std::vector<const membership::Member*>& alike,
                      const Look& look);

// For a failure whose signature is kInvalidOrdinal or kDuplicateGpu, if the GPUs could be counted.
std::optional<Finding> DescribeDeviceFailure(const Failure& first, const Look& look);

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_WORDING_CRASH_REPORT_H_
