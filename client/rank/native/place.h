// Where a job meets.
#ifndef HANGDOG_CLIENT_RANK_NATIVE_PLACE_H_
#define HANGDOG_CLIENT_RANK_NATIVE_PLACE_H_

#include <string>
#include <string_view>

namespace hangdog::native {

struct Place {
  // HOST:PORT
  std::string address;
  std::string job;
};

// Reads hangdog://HOST:PORT/JOB as the Python package does. Throws StoreError.
Place ParsePlace(std::string_view url);

}  // namespace hangdog::native

#endif  // HANGDOG_CLIENT_RANK_NATIVE_PLACE_H_
