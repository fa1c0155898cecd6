#include "client/platform/system.h"

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <iostream>
#include <streambuf>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "client/platform/windows/command_line.h"
#include "client/platform/windows/win32.h"
#include "client/rank/probe/windows_contract.h"
#include "common/base/detached.h"

namespace hangdog::platform {
namespace {

// How many bytes at the end of `text` begin a character without ending it.
size_t UnfinishedBytes(std::string_view text) {
  for (size_t back = 1; back <= 3 && back <= text.size(); ++back) {
    const auto byte = static_cast<unsigned char>(text[text.size() - back]);
    if (byte < 0x80) return 0;
    const size_t length = byte >= 0xF0 ? 4 : byte >= 0xE0 ? 3 : 2;
    if (byte >= 0xC0) return length > back ? back : 0;
  }
  return 0;
}

// A console reads bytes in its own code page, which the job shares and so must not be changed.
class ConsoleBuffer final : public std::streambuf {
 public:
  explicit ConsoleBuffer(DWORD stream) : stream_(stream) {}

 protected:
  std::streamsize xsputn(const char* bytes, std::streamsize size) override {
    const absl::MutexLock lock(&mutex_);
    pending_.append(bytes, size);
    const size_t whole = pending_.size() - UnfinishedBytes(pending_);
    Write(pending_.substr(0, whole));
    pending_.erase(0, whole);
    return size;
  }

  int_type overflow(int_type character) override {
    const char byte = traits_type::to_char_type(character);
    if (character != traits_type::eof()) xsputn(&byte, 1);
    return traits_type::not_eof(character);
  }

 private:
  // A console takes nothing while the user has text selected in it, and the agent must go on.
  void Write(std::string text) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const bool held_up = last_write_.valid() &&
                         last_write_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
    last_write_ =
        StartDetached([stream = stream_, text = std::move(text), before = last_write_]() mutable {
          if (before.valid()) std::exchange(before, {}).wait();
          WriteText(GetStdHandle(stream), text);
        });
    if (stream_ == STD_OUTPUT_HANDLE) last_write_.wait();
    if (!held_up) last_write_.wait_for(std::chrono::seconds(1));
  }

  const DWORD stream_;
  std::shared_future<void> last_write_ ABSL_GUARDED_BY(mutex_);
  absl::Mutex mutex_;
  std::string pending_ ABSL_GUARDED_BY(mutex_);
};

std::atomic<bool> has_stop_signal = false;
std::atomic<bool> is_server = false;

BOOL WINAPI NoteStopSignal(DWORD event) {
  // A service is told when any user logs off.
  if (event == CTRL_LOGOFF_EVENT) return TRUE;
  has_stop_signal = true;
  // A process is ended as soon as it returns from these. The job still has a few seconds, and a
  // server has yet to save its state.
  if (event == CTRL_CLOSE_EVENT || (is_server && event == CTRL_SHUTDOWN_EVENT)) Sleep(INFINITE);
  return TRUE;
}

}  // namespace

bool UnderWine() {
  static const bool kFound = FindFunction<void()>(L"ntdll.dll", "wine_get_version") != nullptr;
  return kFound;
}

std::vector<std::string> BeginProgram(int /*argc*/, char** /*argv*/) {
  // Text mode would end the input at a Ctrl-Z, and spoil a log in UTF-16.
  for (FILE* stream : {stdin, stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
  // Never freed, since the streams are flushed after main.
  if (IsConsole(GetStdHandle(STD_OUTPUT_HANDLE))) {
    std::cout.rdbuf(new ConsoleBuffer(STD_OUTPUT_HANDLE));
  }
  if (IsConsole(GetStdHandle(STD_ERROR_HANDLE))) {
    std::cerr.rdbuf(new ConsoleBuffer(STD_ERROR_HANDLE));
  }
  const std::vector<std::string> words = SplitCommandLine(Narrow(GetCommandLineW()));
  return {words.begin() + 1, words.end()};
}

absl::Time MonotonicNow() {
  LARGE_INTEGER count{};
  LARGE_INTEGER rate{};
  QueryPerformanceCounter(&count);
  QueryPerformanceFrequency(&rate);
  return absl::FromUnixNanos(probe::Nanoseconds(count.QuadPart, rate.QuadPart));
}

std::vector<std::string> EnvironmentWith(const EnvironmentChanges& changes) {
  std::vector<std::string> entries;
  wchar_t* block = GetEnvironmentStringsW();
  for (const wchar_t* entry = block; *entry != L'\0'; entry += wcslen(entry) + 1) {
    std::string text = Narrow(entry);
    const auto replaces = [&](const auto& change) {
      return absl::StartsWithIgnoreCase(text, change.first + "=");
    };
    if (std::ranges::none_of(changes, replaces)) entries.push_back(std::move(text));
  }
  FreeEnvironmentStringsW(block);
  for (const auto& [name, value] : changes) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

std::optional<std::string> GetVariable(const std::string& name) {
  const std::wstring wide = Wide(name);
  std::wstring value(GetEnvironmentVariableW(wide.c_str(), nullptr, 0), L'\0');
  if (value.size() <= 1) return std::nullopt;
  value.resize(GetEnvironmentVariableW(wide.c_str(), value.data(), value.size()));
  return Narrow(value);
}

void SetVariable(const std::string& name, const std::string& value) {
  // This sets the process's too.
  _wputenv(Wide(name + "=" + value).c_str());
}

void UnsetVariable(const std::string& name) {
  // The C runtime keeps a copy of its own.
  _putenv((name + "=").c_str());
  SetEnvironmentVariableW(Wide(name).c_str(), nullptr);
}

bool InContainer() {
  return RegGetValueW(HKEY_LOCAL_MACHINE, LR"(SYSTEM\CurrentControlSet\Control)", L"ContainerType",
                      RRF_RT_ANY, nullptr, nullptr, nullptr) == ERROR_SUCCESS;
}

std::optional<OpenFilesLimit> ReadOpenFilesLimit() { return std::nullopt; }

void* LoadFunction(const std::vector<std::string>& files, const char* name) {
  // Takes the current folder out of the search, which leaves the system's folders and PATH.
  SetDllDirectoryW(L"");
  for (const std::string& file : files) {
    if (HMODULE library = LoadLibraryW(Wide(file).c_str())) {
      return reinterpret_cast<void*>(GetProcAddress(library, name));
    }
  }
  return nullptr;
}

bool PrepareStdoutForEscapes() {
  HANDLE out = GetStdHandle(STD_OUTPUT_HANDLE);
  DWORD mode = 0;
  return GetConsoleMode(out, &mode) != 0 &&
         SetConsoleMode(out, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

void BecomeBackgroundService() {
  SetConsoleCtrlHandler(NoteStopSignal, TRUE);
  // Nobody is there to close a dialog about a crash or a missing library.
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
}

void BecomeServer() {
  is_server = true;
  BecomeBackgroundService();
}

bool TakeStopSignal() { return has_stop_signal.exchange(false); }

}  // namespace hangdog::platform
