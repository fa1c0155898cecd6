#include <cxxabi.h>
#include <dirent.h>
#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <memory>

#include "client/rank/native/os.h"

namespace hangdog::native::os {
namespace {

template <typename Function>
bool Find(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

}  // namespace

std::optional<Probe> OpenProbe(std::string& error) {
  // A setuid program must not load what its caller names.
  const std::string run_dir = Variable("HANGDOG_RUN_DIR");
  // The variable can outlive its run.
  if (access(run_dir.c_str(), F_OK) != 0) return std::nullopt;
  void* library = dlopen((run_dir + "/libhangdog_probe.so").c_str(), RTLD_NOW);
  Probe probe{};
  decltype(&hangdog_probe_open_native) open = nullptr;
  if (library == nullptr || !Find(library, "hangdog_probe_open_native", open) ||
      !Find(library, "hangdog_probe_note", probe.note) ||
      !Find(library, "hangdog_probe_record", probe.record)) {
    const char* reason = dlerror();
    error = reason == nullptr ? "the probe cannot be loaded" : reason;
    return std::nullopt;
  }
  if (const int code = open(); code != 0) {
    error = "cannot write in " + run_dir + ": " + std::strerror(code);
    return std::nullopt;
  }
  return probe;
}

std::string Variable(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

int ProcessId() { return getpid(); }

int ParentId() { return getppid(); }

int ThreadId() { return static_cast<int>(syscall(SYS_gettid)); }

std::vector<int> ListThreads() {
  std::vector<int> threads;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc/self/task"), closedir);
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    const auto id = static_cast<int>(std::strtol(entry->d_name, nullptr, 10));
    if (id > 0) threads.push_back(id);
  }
  return threads;
}

bool HasPythonInterpreter() {
  int (*is_initialized)() = nullptr;
  return Find(RTLD_DEFAULT, "Py_IsInitialized", is_initialized) && is_initialized() != 0;
}

void OnExit(void (*handler)(int)) {
  if (Dl_info own{}; dladdr(reinterpret_cast<void*>(handler), &own) != 0) {
    // This fails for an executable, which needs no keeping.
    if (dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr) dlerror();
  }
  on_exit([](int status, void* function) { reinterpret_cast<void (*)(int)>(function)(status); },
          reinterpret_cast<void*>(handler));
}

std::string Demangle(const char* name) {
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(name, nullptr, nullptr, nullptr), std::free);
  return demangled ? demangled.get() : name;
}

}  // namespace hangdog::native::os
