// A shared pointer for one thread. A call is handed on a dozen times, and the atomic counts of
// std::shared_ptr would be a fifth of what it costs the agent.
#ifndef HANGDOG_CLIENT_AGENT_EVENTS_COUNTED_H_
#define HANGDOG_CLIENT_AGENT_EVENTS_COUNTED_H_

#include <cstddef>
#include <utility>

namespace hangdog::agent {

template <typename Value>
class Counted {
 public:
  Counted() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): as a pointer converts.
  Counted(std::nullptr_t) {}
  Counted(const Counted& other) : box_(other.box_) {
    if (box_ != nullptr) ++box_->owners;
  }
  Counted(Counted&& other) noexcept : box_(std::exchange(other.box_, nullptr)) {}
  Counted& operator=(Counted other) noexcept {
    std::swap(box_, other.box_);
    return *this;
  }
  ~Counted() {
    if (box_ != nullptr && --box_->owners == 0) Delete(box_);
  }

  template <typename... Arguments>
  static Counted Make(Arguments&&... arguments) {
    Counted made;
    made.box_ = new Box{1, Value(std::forward<Arguments>(arguments)...)};
    return made;
  }

  Value* get() const { return box_ == nullptr ? nullptr : &box_->value; }
  Value& operator*() const { return box_->value; }
  Value* operator->() const { return &box_->value; }
  bool operator==(const Counted&) const = default;
  bool is_only_owner() const { return box_->owners == 1; }
  void Prefetch() const {
    __builtin_prefetch(box_);
    __builtin_prefetch(reinterpret_cast<const char*>(box_ + 1) - 1);
  }

 private:
  struct Box {
    size_t owners;
    Value value;
  };

  // Inline, it makes GCC warn of a use after it wherever a second owner ends.
  [[gnu::noinline]] static void Delete(Box* box) { delete box; }

  Box* box_ = nullptr;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_EVENTS_COUNTED_H_
