// The system's Abseil and gRPC are not instrumented, so TSan cannot see how they order threads.
// These functions stand in front of theirs, and tell it. They tell only of the order that hangdog
// relies on: gRPC's own locks would hide races between its callbacks.

#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include <cstdlib>
#include <functional>
#include <span>
#include <string>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "grpc/grpc.h"
#include "grpc/support/sync.h"
#include "grpcpp/server_builder.h"
#include "grpcpp/support/server_callback.h"

#define STRING(word) #word
#define EXPANDED_STRING(macro) STRING(macro)
// So that the libraries go on calling their own.
#define FOR_HANGDOG_ONLY __attribute__((visibility("hidden")))

namespace {

template <typename Function>
Function* Original(const std::string& symbol) {
  void* const function = dlsym(RTLD_NEXT, symbol.c_str());
  if (function == nullptr) std::abort();
  return reinterpret_cast<Function*>(function);
}

template <typename Function>
Function* OriginalOfAbseil(const std::string& mangled) {
#if ABSL_OPTION_USE_INLINE_NAMESPACE
  const std::string version = EXPANDED_STRING(ABSL_OPTION_INLINE_NAMESPACE_NAME);
  return Original<Function>("_ZN4absl" + std::to_string(version.size()) + version + mangled);
#else
  return Original<Function>("_ZN4absl" + mangled);
#endif
}

// Abseil would have another thread test the condition, at a moment of which TSan cannot be told.
bool Poll(absl::Mutex& mutex, const absl::Condition& condition, absl::Duration timeout) {
  constexpr absl::Duration kPeriod = absl::Milliseconds(1);
  for (; !condition.Eval(); timeout -= kPeriod) {
    if (timeout <= absl::ZeroDuration()) return false;
    mutex.Unlock();
    absl::SleepFor(kPeriod);
    mutex.Lock();
  }
  return true;
}

void NoteUnlocked(absl::Mutex* mutex) {
  __tsan_mutex_pre_unlock(mutex, 0);
  __tsan_mutex_post_unlock(mutex, 0);
}

void NoteLocked(absl::Mutex* mutex) {
  __tsan_mutex_pre_lock(mutex, 0);
  __tsan_mutex_post_lock(mutex, 0, 0);
}

grpc_event Delivered(grpc_event event) {
  if (event.type == GRPC_OP_COMPLETE) __tsan_acquire(event.tag);
  return event;
}

// While a stream's OnCancel or OnDone is being queued for one of gRPC's executors.
thread_local bool handing_over = false;
// Only its address matters.
char services_made;

}  // namespace

// NOLINTBEGIN(readability-*): the names and signatures are the libraries'.

FOR_HANGDOG_ONLY void absl::Mutex::Lock() {
  static auto* const original = OriginalOfAbseil<void(Mutex*)>("5Mutex4LockEv");
  __tsan_mutex_pre_lock(this, 0);
  original(this);
  __tsan_mutex_post_lock(this, 0, 0);
}

FOR_HANGDOG_ONLY void absl::Mutex::Unlock() {
  static auto* const original = OriginalOfAbseil<void(Mutex*)>("5Mutex6UnlockEv");
  __tsan_mutex_pre_unlock(this, 0);
  original(this);
  __tsan_mutex_post_unlock(this, 0);
}

FOR_HANGDOG_ONLY void absl::ReleasableMutexLock::Release() {
  mu_->Unlock();
  mu_ = nullptr;
}

FOR_HANGDOG_ONLY absl::Mutex::~Mutex() {
  static auto* const original = OriginalOfAbseil<void(Mutex*)>("5MutexD1Ev");
  original(this);
  __tsan_mutex_destroy(this, 0);
}

FOR_HANGDOG_ONLY void absl::Mutex::Await(const Condition& condition) {
  Poll(*this, condition, InfiniteDuration());
}

FOR_HANGDOG_ONLY bool absl::Mutex::AwaitWithTimeout(const Condition& condition, Duration timeout) {
  return Poll(*this, condition, timeout);
}

FOR_HANGDOG_ONLY void absl::Mutex::LockWhen(const Condition& condition) {
  Lock();
  Await(condition);
}

FOR_HANGDOG_ONLY bool absl::CondVar::WaitWithTimeout(Mutex* mutex, Duration timeout) {
  static auto* const original = OriginalOfAbseil<bool(CondVar*, Mutex*, Duration)>(
      ABSL_OPTION_USE_INLINE_NAMESPACE ? "7CondVar15WaitWithTimeoutEPNS0_5MutexENS0_8DurationE"
                                       : "7CondVar15WaitWithTimeoutEPNS_5MutexENS_8DurationE");
  NoteUnlocked(mutex);
  const bool timed_out = original(this, mutex, timeout);
  NoteLocked(mutex);
  return timed_out;
}

FOR_HANGDOG_ONLY void absl::CondVar::Wait(Mutex* mutex) {
  WaitWithTimeout(mutex, InfiniteDuration());
}

// What came before an operation's start comes before the event of its end.

grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t count, void* tag,
                                      void* reserved) {
  static auto* const original = Original<decltype(grpc_call_start_batch)>(__func__);
  for (const grpc_op& op : std::span(ops, count)) {
    if (op.op != GRPC_OP_SEND_MESSAGE) continue;
    const grpc_slice_buffer& message = op.data.send_message.send_message->data.raw.slice_buffer;
    for (grpc_slice& slice : std::span(message.slices, message.count)) {
      __tsan_release(GRPC_SLICE_START_PTR(slice));
    }
  }
  __tsan_release(tag);
  return original(call, ops, count, tag, reserved);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* queue, gpr_timespec deadline,
                                      void* reserved) {
  static auto* const original = Original<decltype(grpc_completion_queue_next)>(__func__);
  return Delivered(original(queue, deadline, reserved));
}

grpc_event grpc_completion_queue_pluck(grpc_completion_queue* queue, void* tag,
                                       gpr_timespec deadline, void* reserved) {
  static auto* const original = Original<decltype(grpc_completion_queue_pluck)>(__func__);
  return Delivered(original(queue, tag, deadline, reserved));
}

// Within one process, a message is read from the very bytes that were sent.
int grpc_byte_buffer_reader_peek(grpc_byte_buffer_reader* reader, grpc_slice** slice) {
  static auto* const original = Original<decltype(grpc_byte_buffer_reader_peek)>(__func__);
  const int found = original(reader, slice);
  if (found != 0) __tsan_acquire(GRPC_SLICE_START_PTR(**slice));
  return found;
}

// A service's construction comes before its calls, also on a thread that was there already.

FOR_HANGDOG_ONLY grpc::ServerBuilder& grpc::ServerBuilder::RegisterService(Service* service) {
  static auto* const original = Original<ServerBuilder&(ServerBuilder*, Service*)>(
      "_ZN4grpc13ServerBuilder15RegisterServiceEPNS_7ServiceE");
  __tsan_release(&services_made);
  return original(this, service);
}

FOR_HANGDOG_ONLY void grpc::ServerContextBase::BeginCompletionOp(
    internal::Call* call, std::function<void(bool)> callback,
    internal::ServerCallbackCall* controller) {
  static auto* const original =
      Original<void(ServerContextBase*, internal::Call*, std::function<void(bool)>,
                    internal::ServerCallbackCall*)>(
          "_ZN4grpc17ServerContextBase17BeginCompletionOpEPNS_8internal4CallESt8functionIFvbEEPNS1_"
          "18ServerCallbackCallE");
  __tsan_acquire(&services_made);
  original(this, call, std::move(callback), controller);
}

// A stream's other callbacks come before its OnDone.

void grpc::internal::ServerCallbackCall::ScheduleOnDone(bool inline_ondone) {
  static auto* const original = Original<void(ServerCallbackCall*, bool)>(
      "_ZN4grpc8internal18ServerCallbackCall14ScheduleOnDoneEb");
  // The library itself may have taken this count to 0.
  __tsan_acquire(&callbacks_outstanding_);
  handing_over = true;
  original(this, inline_ondone);
  handing_over = false;
}

// Its construction comes before its OnCancel.

void grpc::internal::ServerCallbackCall::CallOnCancel(ServerReactor* reactor) {
  static auto* const original = Original<void(ServerCallbackCall*, ServerReactor*)>(
      "_ZN4grpc8internal18ServerCallbackCall12CallOnCancelEPNS0_13ServerReactorE");
  __tsan_acquire(&on_cancel_conditions_remaining_);
  handing_over = true;
  original(this, reactor);
  handing_over = false;
}

void gpr_mu_unlock(gpr_mu* mutex) {
  static auto* const original = Original<decltype(gpr_mu_unlock)>(__func__);
  if (handing_over) __tsan_release(mutex);
  original(mutex);
}

void gpr_mu_lock(gpr_mu* mutex) {
  static auto* const original = Original<decltype(gpr_mu_lock)>(__func__);
  original(mutex);
  __tsan_acquire(mutex);
}

int gpr_cv_wait(gpr_cv* condition, gpr_mu* mutex, gpr_timespec deadline) {
  static auto* const original = Original<decltype(gpr_cv_wait)>(__func__);
  const int timed_out = original(condition, mutex, deadline);
  __tsan_acquire(mutex);
  return timed_out;
}

// NOLINTEND(readability-*)
