#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

#include "client/platform/process.h"
#include "client/platform/windows/process_list.h"
#include "client/platform/windows/win32.h"

namespace hangdog::platform {
namespace {

// ThreadLastSystemCall and its structure, which MinGW's headers lack. Wine does not have it.
constexpr ULONG kLastSystemCall = 21;
struct SystemCall {
  HANDLE first_argument = nullptr;
  USHORT number = 0;
};

// The numbers differ between releases. Each function of ntdll begins by loading its own.
std::optional<USHORT> NumberOf(const char* function) {
  static constexpr std::array<uint8_t, 4> kLoad = {0x4C, 0x8B, 0xD1, 0xB8};
  const auto* code = reinterpret_cast<const uint8_t*>(FindFunction<void()>(L"ntdll.dll", function));
  if (code == nullptr || std::memcmp(code, kLoad.data(), kLoad.size()) != 0) return std::nullopt;
  USHORT number = 0;
  std::memcpy(&number, code + kLoad.size(), sizeof number);
  return number;
}

// Windows answers only for a thread that waits.
std::optional<SystemCall> CallOf(ThreadId id) {
  static auto* const kQuery = FindFunction<LONG(HANDLE, ULONG, void*, ULONG, ULONG*)>(
      L"ntdll.dll", "NtQueryInformationThread");
  const Handle thread(OpenThread(THREAD_GET_CONTEXT, FALSE, id));
  SystemCall call;
  if (kQuery(thread.get(), kLastSystemCall, &call, sizeof call, nullptr) != 0) return std::nullopt;
  return call;
}

bool IsDiskFile(Pid pid, HANDLE theirs) {
  const Handle process(OpenProcess(PROCESS_DUP_HANDLE, FALSE, pid));
  HANDLE copy = nullptr;
  if (!DuplicateHandle(process.get(), theirs, GetCurrentProcess(), &copy, 0, FALSE, 0))
    return false;
  return GetFileType(Handle(copy).get()) == FILE_TYPE_DISK;
}

}  // namespace

std::vector<StorageWait> ListStorageWaits(Pid pid, const std::vector<std::string>& /*outputs*/) {
  static const std::array kWrites = {NumberOf("NtWriteFile"), NumberOf("NtFlushBuffersFile"),
                                     NumberOf("NtFlushBuffersFileEx")};
  std::vector<StorageWait> waits;
  const ListedProcess process = FindListedProcess(pid).value_or(ListedProcess());
  for (const ListedThread& thread : process.threads) {
    const std::optional<SystemCall> call = CallOf(thread.id);
    if (call && std::ranges::count(kWrites, std::optional(call->number)) > 0 &&
        IsDiskFile(pid, call->first_argument)) {
      waits.push_back({.thread = thread.id, .writes = true});
    }
  }
  return waits;
}

std::vector<WrittenFile> ListWrittenFiles(Pid /*pid*/) { return {}; }

std::vector<std::string> OutputPaths(Pid /*pid*/) { return {}; }

}  // namespace hangdog::platform
