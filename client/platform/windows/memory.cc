#include "client/platform/memory.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/platform/windows/page_files.h"
#include "client/platform/windows/process_list.h"
#include "client/platform/windows/win32.h"

namespace hangdog::platform {
namespace {

constexpr uint64_t kMb = 1 << 20;

char DriveOf(const std::string& setting, char system_drive) {
  return setting.starts_with('?') ? system_drive : absl::ascii_toupper(setting[0]);
}

uint64_t LargestSize(const std::string& setting, const Volume& volume, uint64_t ram_bytes) {
  const std::vector<std::string> words = absl::StrSplit(setting, ' ', absl::SkipEmpty());
  uint64_t megabytes = 0;
  if (words.size() >= 3 && absl::SimpleAtoi(words.back(), &megabytes) && megabytes > 0) {
    return megabytes * kMb;
  }
  // Microsoft's rule for a file whose size Windows manages.
  return std::min(std::max(3 * ram_bytes, 4096 * kMb), volume.total_bytes / 8);
}

std::vector<std::string> ReadSettings() {
  std::wstring lines(4096, L'\0');
  DWORD size = lines.size() * sizeof(wchar_t);
  if (RegGetValueW(HKEY_LOCAL_MACHINE,
                   LR"(SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management)",
                   L"PagingFiles", RRF_RT_REG_MULTI_SZ, nullptr, lines.data(),
                   &size) != ERROR_SUCCESS) {
    return {};
  }
  lines.resize(size / sizeof(wchar_t));
  return absl::StrSplit(Narrow(lines), absl::ByChar('\0'), absl::SkipWhitespace());
}

BOOL CALLBACK NotePageFile(void* context, ENUM_PAGE_FILE_INFORMATION* file, const wchar_t* name) {
  SYSTEM_INFO system{};
  GetSystemInfo(&system);
  const char drive = absl::ascii_toupper(static_cast<char>(name[0]));
  static_cast<PageFiles*>(context)->volumes[drive].page_file_bytes =
      file->TotalSize * system.dwPageSize;
  return TRUE;
}

PageFiles ReadPageFiles() {
  PageFiles files = {.settings = ReadSettings()};
  files.system_drive = absl::ascii_toupper(GetVariable("SystemDrive").value_or("C:")[0]);
  EnumPageFilesW(NotePageFile, &files);
  for (auto& [drive, volume] : files.volumes) {
    const std::wstring root = {static_cast<wchar_t>(drive), L':', L'\\'};
    ULARGE_INTEGER total{};
    ULARGE_INTEGER free{};
    GetDiskFreeSpaceExW(root.c_str(), nullptr, &total, &free);
    volume.total_bytes = total.QuadPart;
    volume.free_bytes = free.QuadPart;
  }
  return files;
}

}  // namespace

uint64_t RoomToGrow(const PageFiles& files, uint64_t ram_bytes) {
  uint64_t room = 0;
  for (const std::string& setting : files.settings) {
    const auto found = files.volumes.find(DriveOf(setting, files.system_drive));
    // A file that has been set up but is not there yet waits for a restart.
    if (found == files.volumes.end() || found->second.page_file_bytes == 0) continue;
    const Volume& volume = found->second;
    room +=
        std::min(SubtractOrZero(LargestSize(setting, volume, ram_bytes), volume.page_file_bytes),
                 volume.free_bytes);
  }
  return room;
}

MemoryStats ReadMemoryStats(const fs::path& /*root*/) {
  MemoryStats stats;
  if (UnderWine()) {
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    if (!GlobalMemoryStatusEx(&status)) return stats;
    stats.ram = {.used_bytes = SubtractOrZero(status.ullTotalPhys, status.ullAvailPhys),
                 .limit_bytes = status.ullTotalPhys};
    return stats;
  }
  // Windows refuses to commit more than it can back, so full RAM only slows a job, and is left out.
  PERFORMANCE_INFORMATION system{};
  if (!GetPerformanceInfo(&system, sizeof system)) return stats;
  const uint64_t ram = system.PhysicalTotal * system.PageSize;
  const uint64_t limit = system.CommitLimit * system.PageSize;
  stats.commit = {.use = {.used_bytes = system.CommitTotal * system.PageSize,
                          .limit_bytes = limit,
                          .swap_bytes = SubtractOrZero(limit, ram)},
                  .reachable_limit_bytes = limit + RoomToGrow(ReadPageFiles(), ram)};
  return stats;
}

// Nothing is shared by forking here, and what counts against the limit is what is committed.
std::optional<uint64_t> ReadPrivateBytes(Pid pid) {
  const std::optional<ListedProcess> listed = FindListedProcess(pid);
  return listed ? listed->committed_bytes : std::nullopt;
}

std::optional<uint64_t> ReadAllocatedBytes(Pid pid) { return ReadPrivateBytes(pid); }

}  // namespace hangdog::platform
