// What the Windows side of this folder shares. Nothing outside the folder includes it.
#ifndef HANGDOG_CLIENT_PLATFORM_WINDOWS_WIN32_H_
#define HANGDOG_CLIENT_PLATFORM_WINDOWS_WIN32_H_

#include <winsock2.h>
// Many of the system's headers need these two before them, and in this order.
#include <windows.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace hangdog::platform {

// Owns a handle.
class Handle {
 public:
  Handle() = default;
  // Takes the result of any call that opens one, whichever value that call fails with.
  explicit Handle(HANDLE handle) : handle_(handle == INVALID_HANDLE_VALUE ? nullptr : handle) {}
  Handle(Handle&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Handle& operator=(Handle&& other) noexcept;
  ~Handle() { Close(); }

  HANDLE get() const { return handle_; }
  bool is_open() const { return handle_ != nullptr; }
  void Close();

 private:
  HANDLE handle_ = nullptr;
};

// Neither end is inherited.
struct Pipe {
  static absl::StatusOr<Pipe> Create();
  Handle reader;
  Handle writer;
};

// So that a file that we have open can still be written, replaced and removed by others.
inline constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

// Between UTF-8 and UTF-16. What is not valid becomes U+FFFD.
std::wstring Wide(std::string_view text);
std::string Narrow(std::wstring_view text);

// The status for an error number, whose message is `what`, a colon and the OS's own words.
absl::Status OsError(DWORD error, std::string_view what);

// A timeout as the functions that wait take it.
DWORD Milliseconds(absl::Duration timeout);

// What has arrived in a pipe, without waiting for more. Nothing at its end.
std::optional<std::string> ReadAvailable(HANDLE pipe);

bool IsConsole(HANDLE stream);

// Writes UTF-8 so that a console shows it in any code page. Files and pipes get it unchanged.
void WriteText(HANDLE stream, std::string_view text);

// For making something that only this user can open.
class OnlyThisUser {
 public:
  static absl::StatusOr<OnlyThisUser> Create();
  SECURITY_ATTRIBUTES* attributes() { return &attributes_; }

 private:
  explicit OnlyThisUser(void* descriptor);

  std::shared_ptr<void> descriptor_;
  SECURITY_ATTRIBUTES attributes_;
};

// The security identifier of the user that a process runs as: "S-1-5-21-...". Empty if unknown.
std::string UserOf(HANDLE process);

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
