// What the Windows side of this folder shares.
#ifndef HANGDOG_CLIENT_PLATFORM_WINDOWS_WIN32_H_
#define HANGDOG_CLIENT_PLATFORM_WINDOWS_WIN32_H_

// clang-format off: the system's headers need this order.
#include <winsock2.h>
#include <windows.h>
#include <ws2tcpip.h>
#include <iphlpapi.h>
#include <psapi.h>
#include <dbghelp.h>
#include <winternl.h>
// clang-format on

#include <optional>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "client/platform/internal.h"
#include "client/platform/system.h"

namespace hangdog::platform {

// So that a file that we have open can still be written, replaced and removed by others.
inline constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

// Between UTF-8 and UTF-16. What is not valid becomes U+FFFD.
std::wstring Wide(std::string_view text);
std::string Narrow(std::wstring_view text);

// A timeout as the functions that wait take it.
DWORD Milliseconds(absl::Duration timeout);

// What has arrived in a pipe, without waiting for more. Nothing at its end.
std::optional<std::string> ReadAvailable(HANDLE pipe);

bool IsConsole(HANDLE stream);

// Writes UTF-8 so that a console shows it in any code page. Files and pipes get it unchanged.
void WriteText(HANDLE stream, std::string_view text);

// Null unless the library is loaded and has the function.
template <typename Function>
Function* FindFunction(const wchar_t* library, const char* name) {
  HMODULE module = GetModuleHandleW(library);
  if (module == nullptr) return nullptr;
  auto* address = reinterpret_cast<void*>(GetProcAddress(module, name));
  return reinterpret_cast<Function*>(address);
}

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_WINDOWS_WIN32_H_
