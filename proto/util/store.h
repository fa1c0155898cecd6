// Reads Membership.store of job.proto.
#ifndef HANGDOG_PROTO_UTIL_STORE_H_
#define HANGDOG_PROTO_UTIL_STORE_H_

#include <string>
#include <string_view>

#include "absl/strings/numbers.h"

namespace hangdog {

// 0 unless it is a tcp:// store.
inline int StorePort(const std::string& store) {
  int port = 0;
  const bool is_tcp = store.starts_with("tcp://");
  return is_tcp && absl::SimpleAtoi(store.substr(store.rfind(':') + 1), &port) ? port : 0;
}

// Whether it is a tcp:// store that only names the rank's own machine.
inline bool IsLoopbackStore(const std::string& store) {
  return store.starts_with("tcp://127.") || store.starts_with("tcp://::1:") ||
         store.starts_with("tcp://0.0.0.0:");
}

// Empty unless it is hangdog://HOST:PORT/JOB.
inline std::string_view StoreJob(std::string_view store) {
  constexpr std::string_view kScheme = "hangdog://";
  const size_t slash = store.find('/', kScheme.size());
  return store.starts_with(kScheme) && slash != std::string_view::npos ? store.substr(slash + 1)
                                                                       : std::string_view();
}

}  // namespace hangdog

#endif  // HANGDOG_PROTO_UTIL_STORE_H_
