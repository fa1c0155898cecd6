// A file descriptor on Linux, and a HANDLE on Windows.
#ifndef HANGDOG_CLIENT_PLATFORM_HANDLE_H_
#define HANGDOG_CLIENT_PLATFORM_HANDLE_H_

#include <utility>

namespace hangdog::platform {

#ifdef _WIN32
using RawHandle = void*;
inline constexpr RawHandle kNoHandle = nullptr;
#else
using RawHandle = int;
inline constexpr RawHandle kNoHandle = -1;
#endif

// Owns one.
class Handle {
 public:
  Handle() = default;
  // Takes the result of any call that opens one, failed or not. A file descriptor is moved off 0, 1
  // and 2, where it would be taken for a standard stream that the user had closed.
  explicit Handle(RawHandle raw);
  Handle(Handle&& other) noexcept : raw_(std::exchange(other.raw_, kNoHandle)) {}
  Handle& operator=(Handle other) noexcept {
    std::swap(raw_, other.raw_);
    return *this;
  }
  ~Handle() { Close(); }

  RawHandle get() const { return raw_; }
  bool is_open() const { return raw_ != kNoHandle; }
  void Close();

 private:
  RawHandle raw_ = kNoHandle;
};

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_HANDLE_H_
