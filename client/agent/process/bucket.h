#ifndef HANGDOG_CLIENT_AGENT_PROCESS_BUCKET_H_
#define HANGDOG_CLIENT_AGENT_PROCESS_BUCKET_H_

#include <algorithm>
#include <cmath>

namespace hangdog::agent {

// A leaky bucket: a slow, steady trickle fills it as a burst does, and background noise never. The
// least rate that fills it is half its size a second.
class Bucket {
 public:
  explicit Bucket(double size) : size_(size) {}

  // Whether it has filled up, in which case it is emptied.
  bool Pour(double amount, double seconds) {
    constexpr double kLeakSeconds = 2;
    level_ = (level_ * std::exp(-seconds / kLeakSeconds)) + std::max(0.0, amount);
    if (level_ < size_) return false;
    level_ = 0;
    return true;
  }

 private:
  double size_;
  double level_ = 0;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_PROCESS_BUCKET_H_
