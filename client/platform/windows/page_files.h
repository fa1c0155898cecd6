// How far Windows can grow its page files.
#ifndef HANGDOG_CLIENT_PLATFORM_WINDOWS_PAGE_FILES_H_
#define HANGDOG_CLIENT_PLATFORM_WINDOWS_PAGE_FILES_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace hangdog::platform {

struct Volume {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
  // The present size of its page file.
  uint64_t page_file_bytes = 0;
};

struct PageFiles {
  // The lines of the registry's PagingFiles: "c:\pagefile.sys 1024 4096", in megabytes. With sizes
  // of 0 or none Windows chooses them, and with "?" for a drive it chooses that too.
  std::vector<std::string> settings;
  // By drive letter, in upper case.
  std::map<char, Volume> volumes;
  char system_drive = 'C';
};

// By how much the commit limit can still rise.
uint64_t RoomToGrow(const PageFiles& files, uint64_t ram_bytes);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_WINDOWS_PAGE_FILES_H_
