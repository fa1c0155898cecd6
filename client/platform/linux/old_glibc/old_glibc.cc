// What the executable takes from glibc 2.36 and glibc 2.28 lacks. Only the release wheel has this
// file; see cmake/old_glibc.cmake. The names and contracts are glibc's.

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/single_threaded.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <span>

namespace {

struct Search {
  uintptr_t address;
  dl_find_object* result;
};

void* Pointer(uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// Returns 1, which ends the search, if `object` holds the address.
int SearchObject(dl_phdr_info* object, size_t /*size*/, void* data) {
  const Search& search = *static_cast<Search*>(data);
  dl_find_object found{};
  for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_GNU_EH_FRAME) found.dlfo_eh_frame = Pointer(start);
    if (segment.p_type == PT_LOAD && search.address - start < segment.p_memsz) {
      found.dlfo_map_start = Pointer(start);
      found.dlfo_map_end = Pointer(start + segment.p_memsz);
    }
  }
  if (found.dlfo_map_end == nullptr) return 0;
  *search.result = found;
  return 1;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

// libstdc++ counts references without atomics while this is set. Zero is always right.
char __libc_single_threaded = 0;

// libgcc's unwinder calls this to throw an exception, and reads only dlfo_eh_frame.
int _dl_find_object(void* address, dl_find_object* result) noexcept {
  Search search{.address = reinterpret_cast<uintptr_t>(address), .result = result};
  return dl_iterate_phdr(SearchObject, &search) == 1 ? 0 : -1;
}

// One of std::random_device's sources. glibc's too asks the kernel, and aborts if it cannot.
uint32_t arc4random() noexcept {
  uint32_t value = 0;
  if (getentropy(&value, sizeof value) != 0) std::abort();
  return value;
}

const char* sigabbrev_np(int signal) noexcept {
  static constexpr std::array<const char*, 32> kNames = {
      nullptr, "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1",
      "SEGV",  "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN",
      "TTOU",  "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "POLL", "PWR",  "SYS"};
  return static_cast<size_t>(signal) < kNames.size() ? kNames[signal] : nullptr;
}

// For the timed waits of std::condition_variable, which only unused parts of cpp-httplib make. So
// it does not matter that a jump of the system's clock during one changes its length.
int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const timespec* deadline) {
  constexpr int64_t kSecond = 1'000'000'000;
  timespec now{};
  timespec wall{};
  if (clock_gettime(clock, &now) != 0 || clock_gettime(CLOCK_REALTIME, &wall) != 0) return EINVAL;
  const int64_t nanoseconds = wall.tv_nsec + deadline->tv_nsec - now.tv_nsec + kSecond;
  wall.tv_sec += deadline->tv_sec - now.tv_sec + (nanoseconds / kSecond) - 1;
  wall.tv_nsec = nanoseconds % kSecond;
  return pthread_cond_timedwait(condition, mutex, &wall);
}

// This lists the descriptors now, where glibc's does so in the child. That covers those that
// hangdog has inherited, and the ones that it opens itself close on exec.
int posix_spawn_file_actions_addclosefrom_np(posix_spawn_file_actions_t* actions,
                                             int first) noexcept {
  DIR* folder = opendir("/proc/self/fd");
  if (folder == nullptr) return errno;
  int error = 0;
  while (const dirent* entry = readdir(folder)) {
    char* end = nullptr;
    const auto fd = static_cast<int>(std::strtol(entry->d_name, &end, 10));
    if (*end != '\0' || fd < first || fd == dirfd(folder)) continue;
    if (const int failed = posix_spawn_file_actions_addclose(actions, fd)) error = failed;
  }
  closedir(folder);
  return error;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
