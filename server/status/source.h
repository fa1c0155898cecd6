#ifndef HANGDOG_SERVER_STATUS_SOURCE_H_
#define HANGDOG_SERVER_STATUS_SOURCE_H_

#include "proto/util/view_source.h"

namespace hangdog::status {
using Source = ViewSource;
}  // namespace hangdog::status

#endif  // HANGDOG_SERVER_STATUS_SOURCE_H_
