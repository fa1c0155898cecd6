#include <fcntl.h>
#include <link.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "client/rank/probe/layout.h"
#include "client/rank/probe/os.h"

namespace hangdog::probe::os {
namespace {

using Path = std::array<char, PATH_MAX>;

Path shared_file;
int agent_pid = 0;
int dump_signal_number = 0;
void (*dump_handler)(int) = nullptr;

Path OwnPath(const char* run_dir, const char* suffix) {
  Path path{};
  (void)std::snprintf(path.data(), path.size(), "%s/%d-%lld%s", run_dir, ProcessId(),
                      static_cast<long long>(MonotonicNanoseconds()), suffix);  // NOLINT
  return path;
}

// Passing the limit on file sizes would raise SIGXFSZ, which ends a process.
bool WithinFileLimit(size_t size) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

// Leaves room for the job, whose own mappings die of SIGBUS if the tmpfs is full even for a moment.
// Other ranks reserve at the same time, so it looks again before each piece.
int Reserve(int fd, size_t size) {
  constexpr size_t kRoomForJob = size_t{8} << 20;
  constexpr size_t kPiece = size_t{128} << 10;
  for (size_t done = 0; done < size; done += kPiece) {
    struct statvfs disk{};
    const bool has_limit = fstatvfs(fd, &disk) == 0 && disk.f_blocks != 0;
    if (has_limit && disk.f_bavail * disk.f_frsize < size - done + kRoomForJob) return ENOSPC;
    const auto piece = static_cast<off_t>(std::min(kPiece, size - done));
    if (const int error = posix_fallocate(fd, static_cast<off_t>(done), piece)) return error;
  }
  return 0;
}

void (*HandlerOf(int signal))(int) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  return action.sa_handler;
}

// The start of a file, with a 0 after it.
Path ReadStart(const char* folder, const char* name) {
  Path path{};
  (void)std::snprintf(path.data(), path.size(), "%s/%s", folder, name);
  Path text{};
  const int fd = open(path.data(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return text;
  if (read(fd, text.data(), text.size() - 1) < 0) text[0] = 0;
  close(fd);
  return text;
}

uint64_t PidNamespaceOf(const char* process_folder) {
  Path path{};
  (void)std::snprintf(path.data(), path.size(), "%s/ns/pid", process_folder);
  struct stat info{};
  return stat(path.data(), &info) == 0 ? info.st_ino : 0;
}

}  // namespace

uint64_t PidNamespace() { return PidNamespaceOf("/proc/self"); }

int32_t ProcessId() { return getpid(); }

int32_t ParentId() { return getppid(); }

int32_t ThreadId() { return static_cast<int32_t>(syscall(SYS_gettid)); }

int64_t MonotonicNanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (now.tv_sec * 1'000'000'000) + now.tv_nsec;
}

void SleepMilliseconds(int milliseconds) { usleep(milliseconds * 1000); }

void SleepUnless(std::atomic<uint32_t>& flag, int milliseconds) {
  const timespec span = {.tv_sec = milliseconds / 1000,
                         .tv_nsec = int64_t{milliseconds % 1000} * 1'000'000};
  syscall(SYS_futex, &flag, FUTEX_WAIT_PRIVATE, 0, &span);
}

void Wake(std::atomic<uint32_t>& flag) { syscall(SYS_futex, &flag, FUTEX_WAKE_PRIVATE, INT_MAX); }

int CreateSharedFile(const char* run_dir, size_t size, size_t reserved, void** mapping) {
  if (!WithinFileLimit(size)) return EFBIG;
  shared_file = OwnPath(run_dir, ".new");
  const int fd = open(shared_file.data(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (fd < 0) return errno;
  int error = ftruncate(fd, static_cast<off_t>(size)) == 0 ? 0 : errno;
  if (error == 0) error = Reserve(fd, reserved);
  if (error == 0) {
    *mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    error = *mapping == MAP_FAILED ? errno : 0;
  }
  close(fd);
  if (error == 0) {
    madvise(*mapping, size, MADV_DONTFORK);
  } else {
    unlink(shared_file.data());
  }
  return error;
}

int PublishSharedFile(const char* run_dir) {
  const Path published = OwnPath(run_dir, kFileSuffix);
  if (rename(shared_file.data(), published.data()) != 0) return errno;
  shared_file = published;
  return 0;
}

int ReserveSharedFile(size_t size) {
  const int fd = open(shared_file.data(), O_RDWR | O_CLOEXEC);
  if (fd < 0) return errno;
  const int error = Reserve(fd, size);
  close(fd);
  return error;
}

void UnmapSharedFile(void* mapping, size_t size) { munmap(mapping, size); }

// In another PID namespace, the agent's number is that of some other process.
void FindAgent(const char* run_dir) {
  const auto pid =
      static_cast<int>(std::strtol(ReadStart(run_dir, kAgentPidFile).data(), nullptr, 10));
  std::array<char, 32> folder{};
  (void)std::snprintf(folder.data(), folder.size(), "/proc/%d", pid);
  const Path command = ReadStart(folder.data(), "cmdline");
  const bool is_agent =
      memmem(command.data(), command.size(), run_dir, std::strlen(run_dir)) != nullptr;
  agent_pid = is_agent && PidNamespaceOf(folder.data()) == PidNamespace() ? pid : 0;
}

void AdmitAgent() {
  // A child that is forked into a new namespace has no parent there, and no agent either.
  if (getppid() == 0) agent_pid = 0;
  if (agent_pid != 0) prctl(PR_SET_PTRACER, agent_pid, 0, 0, 0);
}

bool HasLibraryThatNamesTracer() {
  const auto matches = [](dl_phdr_info* library, size_t /*size*/, void* /*data*/) {
    return static_cast<int>(std::strstr(library->dlpi_name, "/libmpi") != nullptr ||
                            std::strstr(library->dlpi_name, "/libuct") != nullptr);
  };
  return dl_iterate_phdr(matches, nullptr) != 0;
}

void OnFork(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

int StartThread(void (*body)(), int dump_signal) {
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  dump_signal_number = dump_signal;
  if (dump_signal != 0) {
    dump_handler = HandlerOf(dump_signal);
    sigdelset(&blocked, dump_signal);
  }
  const auto run = [](void* function) -> void* {
    prctl(PR_SET_NAME, "hangdog", 0, 0, 0);
    reinterpret_cast<void (*)()>(function)();
    return nullptr;
  };
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  pthread_t thread{};
  const int error = pthread_create(&thread, nullptr, run, reinterpret_cast<void*>(body));
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (error == 0) pthread_detach(thread);
  return error;
}

void RaiseDumpSignal() {
  if (dump_signal_number == 0 || dump_handler == SIG_DFL) return;
  if (HandlerOf(dump_signal_number) == dump_handler) (void)raise(dump_signal_number);
}

}  // namespace hangdog::probe::os
