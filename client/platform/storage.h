// What a process is doing with files at this moment. Windows tells only of writes and flushes. No
// function here asks a file system, so a dead mount cannot hold the caller.
#ifndef HANGDOG_CLIENT_PLATFORM_STORAGE_H_
#define HANGDOG_CLIENT_PLATFORM_STORAGE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "client/platform/process.h"

namespace hangdog::platform {

struct StorageWait {
  ThreadId thread = 0;
  // It is in a write, sync, close or rename, and not in a read or in a driver.
  bool writes = false;
};

// The threads that sleep uninterruptibly, or in a write to a file or a named pipe. One that waits
// for room in an anonymous pipe, a terminal or a socket is not among them. A write to one of
// `outputs`, which are paths, counts as no write.
std::vector<StorageWait> ListStorageWaits(Pid pid, const std::vector<std::string>& outputs);

struct WrittenFile {
  int descriptor = 0;
  std::string path;
  uint64_t position = 0;
};

// The regular files that are open for writing.
std::vector<WrittenFile> ListWrittenFiles(Pid pid);

// Where a process's stdout and stderr lead, as WrittenFile::path would have it.
std::vector<std::string> OutputPaths(Pid pid);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_STORAGE_H_
