// Words the forecast that a pool of memory will run out.
#ifndef HANGDOG_SERVER_WORDING_MEMORY_WARNING_H_
#define HANGDOG_SERVER_WORDING_MEMORY_WARNING_H_

#include "hangdog/v1/coordinator.pb.h"
#include "server/diagnosis/forecast/forecast.h"

namespace hangdog::wording {

// `forecast` must have a warning. The host is named if the job has several.
v1::Incident DescribeForecast(const v1::WatchRequest& host, const v1::MemoryPool& pool,
                              const forecast::Forecast& forecast, bool name_host);

}  // namespace hangdog::wording

#endif  // HANGDOG_SERVER_WORDING_MEMORY_WARNING_H_
