#include "client/platform/system.h"

#include <fcntl.h>
#include <io.h>

#include <chrono>
#include <cstdio>
#include <future>
#include <iostream>
#include <streambuf>

#include "absl/synchronization/mutex.h"
#include "client/platform/timeout.h"
#include "client/platform/windows/command_line.h"
#include "client/platform/windows/win32.h"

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

}  // namespace hangdog::platform
