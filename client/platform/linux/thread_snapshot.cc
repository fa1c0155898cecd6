#include "client/platform/linux/thread_snapshot.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <atomic>
#include <cstring>
#include <optional>
#include <thread>

#include "absl/time/clock.h"
#include "client/platform/linux/procfs.h"
#include "client/platform/system.h"

namespace hangdog::platform {
namespace {

constexpr size_t kMaxStackBytes = 512 << 10;
// A function may keep data this far below the stack pointer.
constexpr uint64_t kRedZone = 128;
constexpr absl::Duration kPauseTimeout = absl::Milliseconds(500);

std::atomic<uint64_t> pauses_begun = 0;
std::atomic<uint64_t> pauses_ended = 0;

#ifdef __x86_64__
constexpr int kStackPointer = 7;

void StoreRegisters(const user_regs_struct& r, ThreadSnapshot& snapshot) {
  int number = 0;
  for (const uint64_t value : {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9,
                               r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip}) {
    snapshot.registers[number++] = value;
  }
  snapshot.program_counter = r.rip;
}

void RemoveSignatures(ThreadSnapshot& /*snapshot*/) {}
#elif defined(__aarch64__)
constexpr int kStackPointer = 31;

void StoreRegisters(const user_regs_struct& r, ThreadSnapshot& snapshot) {
  for (int number = 0; number < kStackPointer; ++number)
    snapshot.registers[number] = r.regs[number];
  snapshot.registers[kStackPointer] = r.sp;
  snapshot.program_counter = r.pc;
}

// xpaclri, which does nothing on a processor that has no pointer authentication.
uint64_t WithoutSignature(uint64_t address) {
  asm("mov x30, %0; hint 7; mov %0, x30" : "+r"(address) : : "x30");
  return address;
}

// Code may sign the upper bits of its return addresses, and libdw then loses its way. The copy
// serves only to find addresses, so every word of it is treated as one.
void RemoveSignatures(ThreadSnapshot& snapshot) {
  for (auto& [number, value] : snapshot.registers) value = WithoutSignature(value);
  uint64_t word = 0;
  for (size_t offset = 0; offset + sizeof word <= snapshot.stack.size(); offset += sizeof word) {
    std::memcpy(&word, &snapshot.stack[offset], sizeof word);
    word = WithoutSignature(word);
    std::memcpy(&snapshot.stack[offset], &word, sizeof word);
  }
}
#else
#error "hangdog supports x86-64 and AArch64"
#endif

void CopyStack(Pid pid, ThreadSnapshot& snapshot) {
  snapshot.stack_address = snapshot.registers[kStackPointer] - kRedZone;
  snapshot.stack = procfs::ReadMemory(pid, snapshot.stack_address, kMaxStackBytes);
  RemoveSignatures(snapshot);
}

// After a pause these calls go on as if nothing had happened. Others, such as epoll_wait, fail
// with EINTR or return a short count.
bool ResumesUnnoticed(int64_t call) {
  switch (call) {
#ifdef SYS_poll
    case SYS_poll:
    case SYS_select:
    case SYS_pause:
#endif
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_futex:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_flock:
      return true;
    default:
      return false;
  }
}

// PTRACE_SEIZE sends no signal, and a process that was stopped is stopped again on detaching.
std::optional<ThreadSnapshot> SnapshotWithPause(Pid pid, ThreadId thread) {
  if (ptrace(PTRACE_SEIZE, thread, nullptr, nullptr) != 0) return std::nullopt;
  ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
  const absl::Time deadline = MonotonicNow() + kPauseTimeout;
  siginfo_t stop{};
  while (stop.si_pid == 0) {
    if (waitid(P_PID, thread, &stop, WSTOPPED | WNOHANG | __WALL) != 0) return std::nullopt;
    if (MonotonicNow() > deadline) return std::nullopt;
    if (stop.si_pid == 0) absl::SleepFor(absl::Microseconds(100));
  }

  std::optional<ThreadSnapshot> snapshot;
  user_regs_struct registers{};
  iovec where{.iov_base = &registers, .iov_len = sizeof registers};
  if (ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &where) == 0) {
    snapshot = ThreadSnapshot{.id = thread};
    StoreRegisters(registers, *snapshot);
    CopyStack(pid, *snapshot);
  }
  // The thread may have stopped for a signal of its own instead, which must not be lost.
  const intptr_t signal = stop.si_status >> 8 == 0 ? stop.si_status : 0;
  ptrace(PTRACE_DETACH, thread, nullptr, signal);
  return snapshot;
}

// A stopped thread is woken when it is detached from, and stops again once it gets a core.
void AwaitStop(Pid pid, ThreadId thread) {
  const absl::Time deadline = MonotonicNow() + kPauseTimeout;
  while (MonotonicNow() < deadline) {
    const auto stat = procfs::ReadStat(pid, thread);
    if (!stat || stat->state != 'R') return;
    absl::SleepFor(absl::Microseconds(100));
  }
}

std::optional<ThreadSnapshot> SnapshotThread(Pid pid, ThreadId thread) {
  const auto stat = procfs::ReadStat(pid, thread);
  if (!stat || stat->state == 'Z') return std::nullopt;
  const std::optional<procfs::BlockedCall> call = procfs::ReadBlockedCall(pid, thread);

  std::optional<ThreadSnapshot> snapshot;
  if (!call || stat->state == 'T' || (stat->state == 'S' && ResumesUnnoticed(call->number))) {
    ++pauses_begun;
    // A thread that never came to a stop cannot be detached from, but is let go when the thread
    // that traces it ends.
    std::thread([&] { snapshot = SnapshotWithPause(pid, thread); }).join();
    if (stat->state == 'T') AwaitStop(pid, thread);
    ++pauses_ended;
  }
  if (!snapshot && call) {
    // These two registers are enough for most stacks. On ARM, one ends early in a function that has
    // kept its return address in a register.
    snapshot = ThreadSnapshot{.id = thread,
                              .program_counter = call->program_counter,
                              .registers = {{kStackPointer, call->stack_pointer}}};
    CopyStack(pid, *snapshot);
  }
  return snapshot;
}

}  // namespace

std::vector<ThreadSnapshot> SnapshotThreads(Pid pid, ThreadId only) {
  std::vector<ThreadSnapshot> snapshots;
  for (const ThreadId thread : procfs::ListNumbers(procfs::Path(pid, "task"))) {
    if (only != 0 && thread != only) continue;
    if (auto snapshot = SnapshotThread(pid, thread)) snapshots.push_back(*std::move(snapshot));
  }
  return snapshots;
}

PauseDetector::PauseDetector() : ended_before_(pauses_ended) {}

bool PauseDetector::SawPause() const { return pauses_begun != ended_before_; }

}  // namespace hangdog::platform
