#include "client/platform/subprocess.h"

#include <csignal>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/platform/windows/spawn.h"

namespace hangdog::platform {
namespace {

// In the order that cmd tries them.
constexpr const char* kRunnable[] = {".com", ".exe", ".bat", ".cmd"};

// Tells whether anything has come.
bool Collect(const Handle& stream, size_t limit, std::string& text) {
  const std::string bytes = ReadAvailable(stream.get()).value_or("");
  text.append(bytes, 0, limit - text.size());
  return !bytes.empty();
}

// Does not open the file, which cannot be done for a program from the Microsoft Store.
bool IsFile(const std::wstring& path) {
  const DWORD attributes = GetFileAttributesW(path.c_str());
  return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY) == 0;
}

std::optional<fs::path> WithExtension(const std::string& name) {
  for (const char* extension : kRunnable) {
    if (absl::EndsWithIgnoreCase(name, extension) && IsFile(Wide(name))) return Wide(name);
  }
  for (const char* extension : kRunnable) {
    if (std::wstring path = Wide(name + extension); IsFile(path)) return path;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<ProgramResult> RunProgram(const std::vector<std::string>& argv,
                                         const ProgramOptions& options) {
  absl::StatusOr<Pipe> out = Pipe::Create();
  if (!out.ok()) return out.status();
  absl::StatusOr<Pipe> err = Pipe::Create();
  if (!err.ok()) return err.status();
  // Closing it ends the program, with all that it has started.
  const absl::StatusOr<Handle> job = CreateJob();
  if (!job.ok()) return job.status();
  const absl::StatusOr<Child> child = SpawnHelper(argv, options.environment, job->get(), nullptr,
                                                  out->writer.get(), err->writer.get());
  if (!child.ok()) return child.status();

  ProgramResult result;
  const absl::Time deadline = MonotonicNow() + options.timeout;
  while (true) {
    // In this order, all that a program wrote before its exit is read.
    const std::optional<ExitStatus> exit = ExitOf(child->process.get());
    const bool more_out = Collect(out->reader, options.output_limit, result.out);
    const bool more_err = Collect(err->reader, options.output_limit, result.err);
    result.timed_out = !exit && MonotonicNow() >= deadline;
    if (exit || result.timed_out) {
      result.exit = exit.value_or(ExitStatus{.signal = SIGTERM});
      return result;
    }
    if (!more_out && !more_err) WaitForSingleObject(child->process.get(), 10);
  }
}

std::optional<fs::path> FindProgram(const std::string& name) {
  if (name.find_first_of("\\/:") != std::string::npos) return WithExtension(name);
  const std::vector<std::string> folders =
      absl::StrSplit(GetVariable("PATH").value_or(""), ';', absl::SkipEmpty());
  for (std::string folder : folders) {
    std::erase(folder, '"');
    if (auto found = WithExtension(absl::StrCat(folder, "\\", name))) return found;
  }
  return std::nullopt;
}

}  // namespace hangdog::platform
