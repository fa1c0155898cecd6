#ifndef HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_MEMO_H_
#define HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_MEMO_H_

#include <map>

namespace hangdog::diagnosis {

// For what many ranks ask about a thing that they share, such as a Hold or a Party. To work it out
// for each would take time by the square of their number.
template <typename Shared, typename Value>
class Memo {
 public:
  // Calls `work_out` only the first time for each `shared`.
  template <typename Function>
  const Value& Of(const Shared& shared, Function work_out) {
    const auto known = values_.find(&shared);
    return known != values_.end() ? known->second
                                  : values_.emplace(&shared, work_out()).first->second;
  }

 private:
  std::map<const Shared*, Value> values_;
};

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_MEMO_H_
