#include "client/platform/windows/win32.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace hangdog::platform {
namespace {

constexpr DWORD kPipeBytes = 64 << 10;

absl::StatusCode CodeOf(DWORD error) {
  switch (error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_NAME:
      return absl::StatusCode::kNotFound;
    case ERROR_ACCESS_DENIED:
    case WSAEACCES:
      return absl::StatusCode::kPermissionDenied;
    case ERROR_ALREADY_EXISTS:
    case ERROR_FILE_EXISTS:
    case WSAEADDRINUSE:
      return absl::StatusCode::kAlreadyExists;
    default:
      return absl::StatusCode::kUnknown;
  }
}

std::string ErrorWords(DWORD error) {
  std::array<wchar_t, 512> buffer{};
  const DWORD size = FormatMessageW(
      FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK,
      nullptr, error, 0, buffer.data(), buffer.size(), nullptr);
  if (size == 0) return absl::StrCat("Windows error ", error);
  const std::string words = absl::StrReplaceAll(Narrow({buffer.data(), size}), {{"%1", "it"}});
  return std::string(absl::StripSuffix(absl::StripAsciiWhitespace(words), "."));
}

}  // namespace

Handle::Handle(HANDLE raw) : raw_(raw == INVALID_HANDLE_VALUE ? kNoHandle : raw) {}

void Handle::Close() {
  if (is_open()) CloseHandle(std::exchange(raw_, kNoHandle));
}

absl::StatusOr<Pipe> Pipe::Create() {
  HANDLE reader = nullptr;
  HANDLE writer = nullptr;
  if (!CreatePipe(&reader, &writer, nullptr, kPipeBytes)) {
    return OsError(GetLastError(), "cannot make a pipe");
  }
  return Pipe{.reader = Handle(reader), .writer = Handle(writer)};
}

std::wstring Wide(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), static_cast<int>(text.size()),
                                  wide.data(), static_cast<int>(wide.size())));
  return wide;
}

std::string Narrow(std::wstring_view text) {
  std::string narrow(3 * text.size(), '\0');
  narrow.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()),
                                    narrow.data(), static_cast<int>(narrow.size()), nullptr,
                                    nullptr));
  return narrow;
}

absl::Status OsError(int error, std::string_view what) {
  return {CodeOf(error), std::string(what) + ": " + ErrorWords(error)};
}

DWORD Milliseconds(absl::Duration timeout) {
  const int64_t count = absl::ToInt64Milliseconds(absl::Ceil(timeout, absl::Milliseconds(1)));
  return static_cast<DWORD>(std::clamp<int64_t>(count, 0, INFINITE));
}

std::optional<std::string> ReadAvailable(HANDLE pipe) {
  DWORD size = 0;
  if (!PeekNamedPipe(pipe, nullptr, 0, nullptr, &size, nullptr)) return std::nullopt;
  std::string bytes(size, '\0');
  if (size > 0 && !::ReadFile(pipe, bytes.data(), size, &size, nullptr)) return std::nullopt;
  bytes.resize(size);
  return bytes;
}

bool IsConsole(HANDLE stream) {
  DWORD mode = 0;
  return GetConsoleMode(stream, &mode);
}

void WriteText(HANDLE stream, std::string_view text) {
  DWORD written = 0;
  if (!IsConsole(stream)) {
    WriteFile(stream, text.data(), text.size(), &written, nullptr);
    return;
  }
  // The job may have set the console to take a line feed for no more than that.
  const std::wstring wide = Wide(absl::StrReplaceAll(std::string(text), {{"\n", "\r\n"}}));
  WriteConsoleW(stream, wide.data(), wide.size(), &written, nullptr);
}

}  // namespace hangdog::platform
