#include "client/platform/subprocess.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/platform/linux/posix.h"

namespace hangdog::platform {
namespace {

// Reads what is ready, and closes `stream` at its end.
void Collect(Handle& stream, size_t limit, std::string& text) {
  std::array<char, 65536> buffer;
  const ssize_t size = read(stream.get(), buffer.data(), buffer.size());
  if (size > 0) {
    text.append(buffer.data(), std::min(static_cast<size_t>(size), limit - text.size()));
  } else if (size == 0 || errno != EINTR) {
    stream.Close();
  }
}

// Has the kernel kill `pid` once either end of the pipe is closed, as when this process dies.
// PR_SET_PDEATHSIG would need a step between fork and exec, and posix_spawn has none.
void KillOnClose(const Pipe& death_pipe, Pid pid) {
  for (const int end : {death_pipe.reader.get(), death_pipe.writer.get()}) {
    fcntl(end, F_SETOWN, pid);
    fcntl(end, F_SETSIG, SIGKILL);
    fcntl(end, F_SETFL, O_ASYNC);
  }
}

bool IsExecutableFile(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0;
}

}  // namespace

absl::StatusOr<ProgramResult> RunProgram(const std::vector<std::string>& argv,
                                         const ProgramOptions& options) {
  absl::StatusOr<Pipe> out = Pipe::Create();
  if (!out.ok()) return out.status();
  absl::StatusOr<Pipe> err = Pipe::Create();
  if (!err.ok()) return err.status();
  const absl::StatusOr<Pipe> death_pipe = Pipe::Create();
  if (!death_pipe.ok()) return death_pipe.status();
  const absl::StatusOr<Pid> pid =
      Spawn(argv, options.environment, -1, out->writer.get(), err->writer.get());
  if (!pid.ok()) return pid.status();
  // Without this process, nobody would enforce the timeout.
  if (options.dies_with_caller) KillOnClose(*death_pipe, *pid);
  out->writer.Close();
  err->writer.Close();

  ProgramResult result;
  const auto collect_for = [&](absl::Duration timeout) {
    std::array<pollfd, 2> fds{
        {{.fd = out->reader.get(), .events = POLLIN}, {.fd = err->reader.get(), .events = POLLIN}}};
    if (!Poll(fds, timeout)) return false;
    if (fds[0].revents != 0) Collect(out->reader, options.output_limit, result.out);
    if (fds[1].revents != 0) Collect(err->reader, options.output_limit, result.err);
    return true;
  };

  // The end of the output is no sign of the end of the program, nor the other way round: a child
  // of the program may hold the pipes.
  const absl::Time deadline = MonotonicNow() + options.timeout;
  int status = 0;
  pid_t reaped = 0;
  while ((reaped = waitpid(*pid, &status, WNOHANG)) == 0) {
    if (MonotonicNow() >= deadline) {
      KillTree(*pid);
      ReapInBackground(*pid);
      result.timed_out = true;
      result.exit.signal = SIGKILL;
      return result;
    }
    const bool has_output = out->reader.is_open() || err->reader.is_open();
    collect_for(absl::Milliseconds(has_output ? 20 : 1));
  }
  if (reaped < 0) return OsError(errno, absl::StrCat("cannot wait for ", argv[0]));
  result.exit = DecodeWaitStatus(status);
  while (collect_for(absl::ZeroDuration()) && MonotonicNow() < deadline) {
  }
  return result;
}

std::optional<fs::path> FindProgram(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    return IsExecutableFile(name) ? std::optional<fs::path>(name) : std::nullopt;
  }
  const std::vector<std::string> folders =
      absl::StrSplit(GetVariable("PATH").value_or("/usr/bin:/bin"), ':');
  for (const std::string& folder : folders) {
    fs::path path = fs::path(folder.empty() ? "." : folder) / name;
    if (IsExecutableFile(path)) return path;
  }
  return std::nullopt;
}

}  // namespace hangdog::platform
