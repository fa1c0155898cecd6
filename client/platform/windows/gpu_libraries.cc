#include "client/platform/gpu_libraries.h"

#include <string>

#include "client/platform/subprocess.h"
#include "client/platform/windows/win32.h"

namespace hangdog::platform {

void* FindGpuFunction(GpuLibrary library, const char* name) {
  // Takes the current folder out of the search, which leaves the system's folders and PATH.
  SetDllDirectoryW(L"");
  HMODULE module = LoadLibraryW(library == GpuLibrary::kCudaDriver ? L"nvcuda.dll" : L"nvml.dll");
  const std::optional<std::string> programs = GetVariable("ProgramFiles");
  if (module == nullptr && library == GpuLibrary::kNvml && programs) {
    // Where older drivers keep it.
    module = LoadLibraryW(Wide(*programs + R"(\NVIDIA Corporation\NVSMI\nvml.dll)").c_str());
  }
  return module == nullptr ? nullptr : reinterpret_cast<void*>(GetProcAddress(module, name));
}

}  // namespace hangdog::platform
