#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/platform/linux/posix.h"
#include "client/platform/linux/procfs.h"
#include "client/platform/linux/tcp_table.h"
#include "client/platform/process.h"

namespace hangdog::platform {
namespace {

using MaybeWait = std::optional<ThreadWait>;

// A thread that polls more than this many descriptors is an event loop.
constexpr size_t kMaxPolled = 16;

ThreadWait ChildWait(const std::string& lead, Pid child) {
  const auto stat = procfs::ReadStat(child);
  return {.what = absl::StrCat(lead, "its child ", stat ? stat->name : "process"), .pid = child};
}

// `awaited` is the process's own number for the child, which in another namespace is not ours.
ThreadWait AnyChildWait(Pid pid, Pid awaited = 0) {
  const std::vector<Pid> children = ListChildren(pid);
  if (std::ranges::count(children, awaited) > 0) return ChildWait("", awaited);
  return children.size() == 1 ? ChildWait("", children[0]) : ThreadWait{"one of its children"};
}

// In /proc/locks a held lock, "1: FLOCK ADVISORY WRITE 812 08:01:77 0 EOF", is followed by the
// requests that wait for it, which have "->" as their second word.
struct LockRequest {
  Pid waiter = 0;
  Pid holder = 0;
  uint64_t inode = 0;
};

std::vector<LockRequest> ListLockRequests() {
  std::vector<LockRequest> requests;
  const std::string table = ReadFile("/proc/locks").value_or("");
  Pid holder = 0;
  for (const absl::string_view line : absl::StrSplit(table, '\n')) {
    const std::vector<absl::string_view> words =
        absl::StrSplit(line, absl::ByAnyChar(" :"), absl::SkipEmpty());
    if (words.size() < 10) continue;
    const size_t shift = words[1] == "->" ? 1 : 0;
    Pid pid = 0;
    uint64_t inode = 0;
    if (!absl::SimpleAtoi(words[4 + shift], &pid) || !absl::SimpleAtoi(words[7 + shift], &inode)) {
      continue;
    }
    if (shift == 0) {
      // A lock on an open file description has -1, as it belongs to no one process.
      holder = std::max(pid, 0);
    } else {
      requests.push_back({.waiter = pid, .holder = holder, .inode = inode});
    }
  }
  return requests;
}

ThreadWait LockWait(Pid pid, int fd) {
  ThreadWait wait{"a lock on " + procfs::DescriptorTarget(pid, fd)};
  const uint64_t inode = procfs::DescriptorFile(pid, fd).inode;
  for (const LockRequest& request : ListLockRequests()) {
    if (request.inode == inode && (request.waiter == pid || request.waiter < 0)) {
      wait.pid = request.holder;
    }
  }
  return wait;
}

ThreadWait AnyLockWait(Pid pid) {
  for (const LockRequest& request : ListLockRequests()) {
    if (request.waiter != pid) continue;
    for (const int fd : procfs::ListNumbers(procfs::Path(pid, "fd"))) {
      if (procfs::DescriptorFile(pid, fd).inode == request.inode) return LockWait(pid, fd);
    }
  }
  return {"a lock on a file"};
}

ThreadWait PipeWait(Pid pid, const std::string& pipe, bool reading) {
  for (const Pid child : ListChildren(pid)) {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
      if (reading == (stream != STDIN_FILENO) && procfs::DescriptorTarget(child, stream) == pipe) {
        return ChildWait(reading ? "output from " : "room in the pipe to ", child);
      }
    }
  }
  return {reading ? "data from a pipe" : "room in a full pipe"};
}

ThreadWait SocketWait(uint64_t inode, bool reading) {
  for (const TcpSocket& socket : ListTcpSockets(TcpRole::kConnected)) {
    if (socket.inode != inode) continue;
    return {absl::StrCat(reading ? "data from " : "the connection to ", socket.remote_host, ":",
                         socket.remote_port)};
  }
  for (const TcpSocket& socket : ListTcpSockets(TcpRole::kListening)) {
    if (socket.inode == inode) return {absl::StrCat("a connection on port ", socket.local_port)};
  }
  return {reading ? "data from a socket" : "room in a full socket"};
}

MaybeWait DescriptorWait(Pid pid, int fd, bool reading) {
  const std::string target = procfs::DescriptorTarget(pid, fd);
  if (reading && fd == STDIN_FILENO) return ThreadWait{"input on stdin"};
  if (!reading && (fd == STDOUT_FILENO || fd == STDERR_FILENO) &&
      procfs::DescriptorFile(pid, fd).type != S_IFREG) {
    return ThreadWait{
        absl::StrCat("the reader of its ", fd == STDOUT_FILENO ? "stdout" : "stderr")};
  }
  if (absl::StartsWith(target, "pipe:")) return PipeWait(pid, target, reading);
  if (const auto inode = procfs::SocketInode(target)) return SocketWait(*inode, reading);
  if (!absl::StartsWith(target, "/")) return std::nullopt;
  return ThreadWait{absl::StrCat(reading ? "data from " : "a write to ", target)};
}

// The one description that fits all the descriptors of a poll or select, if there is one.
MaybeWait PolledWait(Pid pid, const std::vector<pollfd>& polled) {
  if (polled.size() > kMaxPolled) return std::nullopt;
  MaybeWait common;
  for (const pollfd& entry : polled) {
    const MaybeWait wait = DescriptorWait(pid, entry.fd, (entry.events & POLLOUT) == 0);
    if (!wait || (common && common->what != wait->what)) return std::nullopt;
    common = wait;
  }
  return common;
}

std::vector<pollfd> ReadPollSet(Pid pid, uint64_t address, uint32_t count) {
  const std::string bytes =
      procfs::ReadMemory(pid, address, std::min<size_t>(count, kMaxPolled + 1) * sizeof(pollfd));
  std::vector<pollfd> polled(bytes.size() / sizeof(pollfd));
  if (!polled.empty()) std::memcpy(polled.data(), bytes.data(), polled.size() * sizeof(pollfd));
  return polled;
}

std::vector<pollfd> ReadSelectSet(Pid pid, uint64_t address, int count) {
  const std::string bits = procfs::ReadMemory(pid, address, sizeof(fd_set));
  std::vector<pollfd> polled;
  for (int fd = 0; fd < count && static_cast<size_t>(fd / 8) < bits.size(); ++fd) {
    if ((bits[fd / 8] >> (fd % 8) & 1) != 0) polled.push_back({.fd = fd, .events = POLLIN});
  }
  return polled;
}

// The file is not touched: on a dead network mount that would hang this thread too.
MaybeWait PathWait(Pid pid, int folder, uint64_t address, const std::string& wchan) {
  std::string path = procfs::ReadMemory(pid, address, PATH_MAX);
  path.resize(std::strlen(path.c_str()));
  if (path.empty()) return std::nullopt;
  const fs::path base =
      folder == AT_FDCWD ? WorkingFolderOf(pid) : fs::path(procfs::DescriptorTarget(pid, folder));
  const bool named_pipe = wchan == "wait_for_partner" || wchan == "fifo_open";
  return ThreadWait{absl::StrCat(named_pipe ? "the other end of the named pipe " : "access to ",
                                 (base / path).lexically_normal().string())};
}

MaybeWait CallWait(Pid pid, const procfs::BlockedCall& call, const std::string& wchan) {
  const auto first = static_cast<int>(call.arguments[0]);
  const auto second = static_cast<int>(call.arguments[1]);
  switch (call.number) {
    case SYS_flock:
      return LockWait(pid, first);
    case SYS_fcntl:
      if (second != F_SETLKW && second != F_OFD_SETLKW) return std::nullopt;
      return LockWait(pid, first);
    case SYS_wait4:
      return AnyChildWait(pid, first);
    case SYS_waitid:
      return AnyChildWait(pid, first == P_PID ? second : 0);
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_getdents64:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_accept:
    case SYS_accept4:
      return DescriptorWait(pid, first, true);
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_connect:
      return DescriptorWait(pid, first, false);
#ifdef SYS_poll
    case SYS_poll:
#endif
    case SYS_ppoll:
      return PolledWait(pid, ReadPollSet(pid, call.arguments[0], second));
#ifdef SYS_select
    case SYS_select:
#endif
    case SYS_pselect6:
      return PolledWait(pid, ReadSelectSet(pid, call.arguments[1], first));
#ifdef SYS_open
    case SYS_open:
    case SYS_stat:
    case SYS_lstat:
    case SYS_access:
    case SYS_mkdir:
    case SYS_rename:
    case SYS_unlink:
      return PathWait(pid, AT_FDCWD, call.arguments[0], wchan);
#endif
    case SYS_openat:
    case SYS_newfstatat:
    case SYS_statx:
    case SYS_faccessat:
    case SYS_mkdirat:
    case SYS_renameat:
    case SYS_unlinkat:
      return PathWait(pid, first, call.arguments[1], wchan);
    default:
      return std::nullopt;
  }
}

// The kernel function that a thread sleeps in can be read even where attaching is refused.
MaybeWait WchanWait(Pid pid, const std::string& wchan) {
  if (wchan == "do_wait") return AnyChildWait(pid);
  if (wchan == "wait_for_partner") return ThreadWait{"the other end of a named pipe"};
  if (absl::EndsWith(wchan, "pipe_read")) return ThreadWait{"data from a pipe"};
  if (absl::EndsWith(wchan, "pipe_write")) return ThreadWait{"room in a full pipe"};
  if (absl::StrContains(wchan, "lock_inode_wait") || absl::StrContains(wchan, "setlk") ||
      absl::StartsWith(wchan, "do_lock_file_wait")) {
    return AnyLockWait(pid);
  }
  return std::nullopt;
}

}  // namespace

std::optional<ThreadWait> DescribeThreadWait(Pid pid, ThreadId thread) {
  thread = LocateThread(pid, thread).value_or(thread);
  const std::string wchan = ReadFile(procfs::Path(pid, thread, "wchan")).value_or("");
  const std::optional<procfs::BlockedCall> call = procfs::ReadBlockedCall(pid, thread);
  return call ? CallWait(pid, *call, wchan) : WchanWait(pid, wchan);
}

}  // namespace hangdog::platform
