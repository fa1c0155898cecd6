#ifndef HANGDOG_COMMON_BASE_SORT_UNIQUE_H_
#define HANGDOG_COMMON_BASE_SORT_UNIQUE_H_

#include <algorithm>
#include <vector>

namespace hangdog {

template <typename T>
void SortUnique(std::vector<T>& values) {
  // Lists of ranks mostly are in order.
  if (!std::ranges::is_sorted(values)) std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
}

}  // namespace hangdog

#endif  // HANGDOG_COMMON_BASE_SORT_UNIQUE_H_
