#include <windows.h>
// These need windows.h before them.
#include <winternl.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>

#include "client/rank/probe/layout.h"
#include "client/rank/probe/os.h"
#include "client/rank/probe/windows_contract.h"

namespace hangdog::probe::os {
namespace {

using Path = std::array<wchar_t, 2048>;

// A virus scanner may hold a new file for a moment.
constexpr int kRenameAttempts = 100;

Path shared_file;

// Empty if it is too long.
Path OwnPath(const char* run_dir, const char* suffix) {
  std::array<char, sizeof(Path)> text{};
  (void)std::snprintf(text.data(), text.size(), "%s\\%d-%lld%s", run_dir, ProcessId(),
                      MonotonicNanoseconds(), suffix);
  Path path{};
  if (MultiByteToWideChar(CP_UTF8, 0, text.data(), -1, path.data(), path.size()) == 0) path[0] = 0;
  return path;
}

int LastErrno() {
  switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
      return ENOENT;
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION:
      return EACCES;
    case ERROR_DISK_FULL:
      return ENOSPC;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_COMMITMENT_LIMIT:
      return ENOMEM;
    default:
      return EIO;
  }
}

// Python's handlers are in the Universal C Runtime, which is not the one that this links to.
void CALLBACK RaiseInterrupt(void* /*context*/, BOOLEAN /*timed_out*/) {
  HMODULE runtime = GetModuleHandleW(L"ucrtbase.dll");
  if (runtime == nullptr) return;
  auto* address = reinterpret_cast<void*>(GetProcAddress(runtime, "raise"));
  if (address != nullptr) reinterpret_cast<int (*)(int)>(address)(SIGINT);
}

// Windows can send Ctrl-C only to a whole console, so one process is asked through an event.
void AnswerInterrupts() {
  static std::atomic_flag answers;
  if (answers.test_and_set()) return;
  std::array<char, 64> name{};
  (void)std::snprintf(name.data(), name.size(), "%s%d", kInterruptEventPrefix, ProcessId());
  HANDLE event = CreateEventA(nullptr, FALSE, FALSE, name.data());
  HANDLE wait = nullptr;
  if (event == nullptr) return;
  RegisterWaitForSingleObject(&wait, event, RaiseInterrupt, nullptr, INFINITE, WT_EXECUTEDEFAULT);
}

DWORD WINAPI RunBody(void* body) {
  reinterpret_cast<void (*)()>(body)();
  return 0;
}

}  // namespace

uint64_t PidNamespace() { return 0; }

int32_t ProcessId() { return static_cast<int32_t>(GetCurrentProcessId()); }

int32_t ParentId() {
  PROCESS_BASIC_INFORMATION basics{};
  NtQueryInformationProcess(GetCurrentProcess(), ProcessBasicInformation, &basics, sizeof basics,
                            nullptr);
  return static_cast<int32_t>(basics.InheritedFromUniqueProcessId);
}

int32_t ThreadId() { return static_cast<int32_t>(GetCurrentThreadId()); }

int64_t MonotonicNanoseconds() {
  LARGE_INTEGER count{};
  LARGE_INTEGER rate{};
  QueryPerformanceCounter(&count);
  QueryPerformanceFrequency(&rate);
  return Nanoseconds(count.QuadPart, rate.QuadPart);
}

void SleepMilliseconds(int milliseconds) { Sleep(milliseconds); }

void SleepUnless(std::atomic<uint32_t>& /*flag*/, int milliseconds) {
  SleepMilliseconds(milliseconds);
}

void Wake(std::atomic<uint32_t>& /*flag*/) {}

int CreateSharedFile(const char* run_dir, size_t size, size_t /*reserved*/, void** mapping) {
  shared_file = OwnPath(run_dir, ".new");
  HANDLE file = CreateFileW(shared_file.data(), GENERIC_READ | GENERIC_WRITE,
                            FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                            CREATE_NEW, FILE_ATTRIBUTE_TEMPORARY, nullptr);
  if (file == INVALID_HANDLE_VALUE) return LastErrno();
  HANDLE section =
      CreateFileMappingW(file, nullptr, PAGE_READWRITE, 0, static_cast<DWORD>(size), nullptr);
  *mapping = section == nullptr ? nullptr : MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, size);
  const int error = *mapping == nullptr ? LastErrno() : 0;
  if (section != nullptr) CloseHandle(section);
  CloseHandle(file);
  if (error != 0) DeleteFileW(shared_file.data());
  return error;
}

int PublishSharedFile(const char* run_dir) {
  const Path published = OwnPath(run_dir, kFileSuffix);
  for (int attempt = 1; MoveFileExW(shared_file.data(), published.data(), 0) == FALSE; ++attempt) {
    if (GetLastError() != ERROR_SHARING_VIOLATION || attempt == kRenameAttempts) return LastErrno();
    Sleep(10);
  }
  shared_file = published;
  return 0;
}

// A mapping gives its file all of its space at once.
int ReserveSharedFile(size_t /*size*/) { return 0; }

void UnmapSharedFile(void* mapping, size_t /*size*/) { UnmapViewOfFile(mapping); }

// A user's processes may read each other already.
void FindAgent(const char* /*run_dir*/) {}
void AdmitAgent() {}
bool HasLibraryThatNamesTracer() { return false; }

void OnFork(void (* /*handler*/)()) {}

int StartThread(void (*body)(), int /*dump_signal*/) {
  // The thread must never outlive its code.
  HMODULE self = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     shared_file.data(), &self);
  HANDLE thread = CreateThread(nullptr, 0, RunBody, reinterpret_cast<void*>(body), 0, nullptr);
  if (thread == nullptr) return LastErrno();
  CloseHandle(thread);
  AnswerInterrupts();
  return 0;
}

// Python cannot tie a dump to a signal here.
void RaiseDumpSignal() {}

}  // namespace hangdog::probe::os
