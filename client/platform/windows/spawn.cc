#include "client/platform/windows/spawn.h"

#include <algorithm>
#include <array>
#include <span>

#include "absl/strings/match.h"
#include "client/platform/windows/command_line.h"

namespace hangdog::platform {
namespace {

// PROC_THREAD_ATTRIBUTE_JOB_LIST, which MinGW's headers lack.
constexpr DWORD_PTR kJobListAttribute = 0x0002000D;

struct Launch {
  std::optional<fs::path> program;
  STARTUPINFOW startup{};
  DWORD flags = 0;
  HANDLE job = nullptr;
  // If there are none, every handle that can be is inherited.
  std::span<HANDLE> handles;
};

class Attributes {
 public:
  Attributes() {
    SIZE_T size = 0;
    InitializeProcThreadAttributeList(nullptr, kCapacity, 0, &size);
    storage_.resize(size);
    InitializeProcThreadAttributeList(get(), kCapacity, 0, &size);
  }
  Attributes(const Attributes&) = delete;
  Attributes& operator=(const Attributes&) = delete;
  ~Attributes() { DeleteProcThreadAttributeList(get()); }

  LPPROC_THREAD_ATTRIBUTE_LIST get() {
    return reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(storage_.data());
  }

  // `handles` must outlive this.
  bool Set(DWORD_PTR attribute, std::span<HANDLE> handles) {
    return handles.empty() ||
           UpdateProcThreadAttribute(get(), 0, attribute, static_cast<void*>(handles.data()),
                                     handles.size_bytes(), nullptr, nullptr);
  }

 private:
  static constexpr DWORD kCapacity = 2;
  std::vector<std::byte> storage_;
};

std::wstring EnvironmentBlock(const EnvironmentChanges& changes) {
  std::vector<std::wstring> entries;
  for (const std::string& entry : EnvironmentWith(changes)) entries.push_back(Wide(entry));
  // Windows expects them in the order of their names. One of those may begin with "=".
  std::ranges::stable_sort(entries, [](const std::wstring& a, const std::wstring& b) {
    return CompareStringOrdinal(a.data(), static_cast<int>(a.find(L'=', 1)), b.data(),
                                static_cast<int>(b.find(L'=', 1)), TRUE) == CSTR_LESS_THAN;
  });
  std::wstring block;
  for (const std::wstring& entry : entries) block.append(entry).push_back(L'\0');
  return block + L'\0';
}

bool IsBatchFile(const fs::path& program) {
  const std::string extension = Narrow(program.extension().native());
  return absl::EqualsIgnoreCase(extension, ".bat") || absl::EqualsIgnoreCase(extension, ".cmd");
}

fs::path CommandInterpreter() {
  std::wstring folder(MAX_PATH, L'\0');
  folder.resize(GetSystemDirectoryW(folder.data(), folder.size()));
  return fs::path(folder) / L"cmd.exe";
}

absl::StatusOr<Child> Start(std::vector<std::string> argv, EnvironmentChanges environment,
                            Launch launch) {
  const std::string failure = "cannot start " + argv[0];
  if (!launch.program) {
    std::error_code ignored;
    const bool exists = fs::exists(Wide(argv[0]), ignored);
    return OsError(exists ? ERROR_BAD_EXE_FORMAT : ERROR_FILE_NOT_FOUND, failure);
  }
  // This also drops the dots and spaces at the end of a name, which could hide a batch file.
  std::error_code error;
  fs::path program = fs::absolute(*launch.program, error).lexically_normal();
  if (error) return OsError(ERROR_INVALID_NAME, failure);
  argv[0] = Narrow(program.native());
  const bool is_cmd = absl::EqualsIgnoreCase(Narrow(program.filename().native()), "cmd.exe");
  absl::StatusOr<std::string> line = is_cmd ? JoinLineForCmd(argv) : JoinCommandLine(argv);
  if (IsBatchFile(program)) {
    line = JoinBatchCommandLine(argv);
    if (!line.ok()) {
      return absl::InvalidArgumentError(failure + ": " + std::string(line.status().message()));
    }
    if (absl::StrContains(*line, '%')) environment[kPercentVariable] = "%";
    program = CommandInterpreter();
  }

  // Being born in the job leaves no moment at which the child could be lost.
  Attributes attributes;
  STARTUPINFOEXW startup = {.StartupInfo = launch.startup, .lpAttributeList = attributes.get()};
  startup.StartupInfo.cb = sizeof startup;
  std::wstring wide_line = Wide(*line);
  std::wstring block = EnvironmentBlock(environment);
  PROCESS_INFORMATION started{};
  if (!attributes.Set(kJobListAttribute, {&launch.job, launch.job == nullptr ? 0U : 1U}) ||
      !attributes.Set(PROC_THREAD_ATTRIBUTE_HANDLE_LIST, launch.handles) ||
      !CreateProcessW(program.c_str(), wide_line.data(), nullptr, nullptr, TRUE,
                      launch.flags | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT,
                      block.data(), nullptr, &startup.StartupInfo, &started)) {
    return OsError(GetLastError(), failure);
  }
  CloseHandle(started.hThread);
  return Child{.pid = static_cast<Pid>(started.dwProcessId), .process = Handle(started.hProcess)};
}

Handle InheritableCopy(HANDLE stream) {
  HANDLE self = GetCurrentProcess();
  HANDLE copy = nullptr;
  if (stream != nullptr && stream != INVALID_HANDLE_VALUE &&
      DuplicateHandle(self, stream, self, &copy, 0, TRUE, DUPLICATE_SAME_ACCESS)) {
    return Handle(copy);
  }
  SECURITY_ATTRIBUTES inherit = {.nLength = sizeof inherit, .bInheritHandle = TRUE};
  return Handle(CreateFileW(L"NUL", GENERIC_READ | GENERIC_WRITE, kShareAll, &inherit,
                            OPEN_EXISTING, 0, nullptr));
}

void SetStreams(const std::array<HANDLE, 3>& streams, STARTUPINFOW& startup) {
  startup.dwFlags |= STARTF_USESTDHANDLES;
  startup.hStdInput = streams[0];
  startup.hStdOutput = streams[1];
  startup.hStdError = streams[2];
}

bool SetJobLimits(HANDLE job, DWORD flags) {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = flags | JOB_OBJECT_LIMIT_BREAKAWAY_OK;
  return SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
}

}  // namespace

std::optional<ExitStatus> ExitOf(HANDLE process) {
  DWORD code = 0;
  if (WaitForSingleObject(process, 0) != WAIT_OBJECT_0 || !GetExitCodeProcess(process, &code)) {
    return std::nullopt;
  }
  return FromExitCode(static_cast<int>(code));
}

absl::StatusOr<Handle> CreateJob(const std::wstring& name) {
  Handle job(CreateJobObjectW(nullptr, name.empty() ? nullptr : name.c_str()));
  if (!job.is_open() || (!name.empty() && GetLastError() == ERROR_ALREADY_EXISTS) ||
      !SetJobLimits(job.get(), JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)) {
    return OsError(GetLastError(), "cannot make a Job Object");
  }
  return job;
}

void KeepJobOnClose(HANDLE job) { SetJobLimits(job, 0); }

std::wstring JobName(Pid supervisor) {
  return L"Local\\hangdog-job-" + std::to_wstring(supervisor);
}

std::vector<Pid> ListJobMembers(HANDLE job) {
  // Two counts take up the first word.
  std::vector<ULONG_PTR> words(256);
  const auto list = [&] {
    return reinterpret_cast<JOBOBJECT_BASIC_PROCESS_ID_LIST*>(words.data());
  };
  while (!QueryInformationJobObject(job, JobObjectBasicProcessIdList, list(),
                                    words.size() * sizeof(ULONG_PTR), nullptr)) {
    if (GetLastError() != ERROR_MORE_DATA) return {};
    words.resize(4 * words.size());
  }
  return {words.begin() + 1, words.begin() + 1 + list()->NumberOfProcessIdsInList};
}

absl::StatusOr<Child> SpawnHelper(const std::vector<std::string>& argv,
                                  const EnvironmentChanges& environment, HANDLE job, HANDLE in,
                                  HANDLE out, HANDLE err) {
  const std::array<Handle, 3> copies = {InheritableCopy(in), InheritableCopy(out),
                                        InheritableCopy(err)};
  std::array<HANDLE, 3> streams = {copies[0].get(), copies[1].get(), copies[2].get()};
  Launch launch = {.program = FindProgram(argv[0]),
                   .flags = CREATE_NEW_PROCESS_GROUP,
                   .job = job,
                   .handles = streams};
  // The child of a process without a console would open a window for one. A hidden console serves
  // its own children too, but is a process, which only a job is sure to end.
  if (GetConsoleCP() == 0) launch.flags |= job != nullptr ? CREATE_NO_WINDOW : DETACHED_PROCESS;
  SetStreams(streams, launch.startup);
  return Start(argv, environment, launch);
}

absl::StatusOr<Child> SpawnCommand(const std::vector<std::string>& argv,
                                   const EnvironmentChanges& environment, HANDLE job) {
  Launch launch = {.job = job};
  const bool bare = argv[0].find_first_of("\\/:") == std::string::npos;
  if (bare && NeedCurrentDirectoryForExePathW(Wide(argv[0]).c_str())) {
    launch.program = FindProgram(".\\" + argv[0]);
  }
  if (!launch.program) launch.program = FindProgram(argv[0]);
  // This carries the C runtime's descriptors too.
  GetStartupInfoW(&launch.startup);
  launch.startup.lpReserved = nullptr;
  const std::array<HANDLE, 3> streams = {GetStdHandle(STD_INPUT_HANDLE),
                                         GetStdHandle(STD_OUTPUT_HANDLE),
                                         GetStdHandle(STD_ERROR_HANDLE)};
  for (HANDLE stream : streams) {
    SetHandleInformation(stream, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
  }
  SetStreams(streams, launch.startup);
  return Start(argv, environment, launch);
}

}  // namespace hangdog::platform
