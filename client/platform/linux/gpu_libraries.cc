#include "client/platform/gpu_libraries.h"

#include <dlfcn.h>

#include <string>

namespace hangdog::platform {

void* FindGpuFunction(GpuLibrary library, const char* name) {
  // The names without a version may be the toolkit's stubs.
  const char* file = library == GpuLibrary::kCudaDriver ? "libcuda.so.1" : "libnvidia-ml.so.1";
  for (const std::string folder : {"", "/usr/lib/wsl/lib/"}) {
    if (void* handle = dlopen((folder + file).c_str(), RTLD_LAZY | RTLD_LOCAL)) {
      return dlsym(handle, name);
    }
  }
  return nullptr;
}

}  // namespace hangdog::platform
