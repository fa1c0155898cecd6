#include <windows.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "client/native/os_relay.h"

namespace hangdog::native::os {
namespace {

using std::chrono::milliseconds;
using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;

constexpr DWORD kBusyPatienceMs = 30'000;
constexpr DWORD kRelayExitMs = 5'000;

Handle Own(HANDLE handle) {
  return {handle == INVALID_HANDLE_VALUE ? nullptr : handle, CloseHandle};
}

std::string LastError() { return "Windows error " + std::to_string(GetLastError()); }

class NamedPipe : public Pipe {
 public:
  NamedPipe(Handle pipe, Handle event) : pipe_(std::move(pipe)), event_(std::move(event)) {}

  Outcome Write(std::string_view bytes, milliseconds patience) override {
    return Transfer(bytes.size(), patience, [&](size_t done, DWORD most, OVERLAPPED* operation) {
      return WriteFile(pipe_.get(), &bytes[done], most, nullptr, operation);
    });
  }

  Outcome Read(char* bytes, size_t size, milliseconds patience) override {
    return Transfer(size, patience, [&](size_t done, DWORD most, OVERLAPPED* operation) {
      return ReadFile(pipe_.get(), bytes + done, most, nullptr, operation);
    });
  }

 private:
  template <typename Step>
  Outcome Transfer(size_t size, milliseconds patience, Step step) const {
    const bool endless = patience.count() == 0 || patience.count() >= INFINITE;
    for (size_t done = 0; done < size;) {
      OVERLAPPED operation{};
      operation.hEvent = event_.get();
      const bool pending = step(done, static_cast<DWORD>(size - done), &operation) == 0;
      if (pending && GetLastError() != ERROR_IO_PENDING) return Outcome::kBroken;
      const DWORD limit = endless ? INFINITE : static_cast<DWORD>(patience.count());
      const bool silent = pending && WaitForSingleObject(event_.get(), limit) == WAIT_TIMEOUT;
      if (silent) CancelIoEx(pipe_.get(), &operation);
      DWORD count = 0;
      if (GetOverlappedResult(pipe_.get(), &operation, &count, TRUE) == 0) {
        return silent ? Outcome::kSilent : Outcome::kBroken;
      }
      done += count;
    }
    return Outcome::kDone;
  }

  const Handle pipe_;
  const Handle event_;
};

class Child : public Relay {
 public:
  Child(Handle process, Handle input, std::string name)
      : process_(std::move(process)), input_(std::move(input)), name_(std::move(name)) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() override {
    input_.reset();
    if (WaitForSingleObject(process_.get(), kRelayExitMs) == WAIT_TIMEOUT) {
      TerminateProcess(process_.get(), 1);
    }
  }

  std::string pipe_name() const override { return name_; }

 private:
  const Handle process_;
  Handle input_;
  const std::string name_;
};

std::wstring WideVariable(const std::wstring& name) {
  std::wstring value(GetEnvironmentVariableW(name.c_str(), nullptr, 0), L'\0');
  const DWORD size = GetEnvironmentVariableW(name.c_str(), value.data(), value.size());
  value.resize(size < value.size() ? size : 0);
  return value;
}

// CreateProcess would look in the working folder too.
std::wstring FindExecutable() {
  std::wstring path(32768, L'\0');
  const DWORD size = SearchPathW(WideVariable(L"PATH").c_str(), L"hangdog.exe", nullptr,
                                 path.size(), path.data(), nullptr);
  path.resize(size < path.size() ? size : 0);
  return path;
}

// The child inherits these two handles, and none of the program's.
Handle Spawn(const std::wstring& executable, HANDLE input, HANDLE output, std::string& error) {
  HANDLE inherited[] = {input, output};
  for (HANDLE handle : inherited) {
    SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
  }
  SIZE_T size = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &size);
  std::vector<char> attributes(size);
  STARTUPINFOEXW startup{};
  startup.StartupInfo.cb = sizeof startup;
  startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
  startup.StartupInfo.hStdInput = input;
  startup.StartupInfo.hStdOutput = output;
  startup.lpAttributeList = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(attributes.data());
  InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &size);
  UpdateProcThreadAttribute(startup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                            inherited, sizeof inherited, nullptr, nullptr);
  std::wstring command = L"\"" + executable + L"\" relay";
  PROCESS_INFORMATION process{};
  const DWORD flags = EXTENDED_STARTUPINFO_PRESENT | CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP;
  if (CreateProcessW(executable.c_str(), command.data(), nullptr, nullptr, TRUE, flags, nullptr,
                     nullptr, &startup.StartupInfo, &process) == 0) {
    error = LastError();
  } else {
    CloseHandle(process.hThread);
  }
  DeleteProcThreadAttributeList(startup.lpAttributeList);
  return Own(process.hProcess);
}

std::string ReadLine(HANDLE pipe) {
  std::string line;
  char next = 0;
  for (DWORD count = 0; ReadFile(pipe, &next, 1, &count, nullptr) != 0 && next != '\n';) {
    if (count == 1 && next != '\r') line += next;
  }
  return line;
}

}  // namespace

std::string Variable(const char* name) {
  const std::wstring wide = WideVariable(ToPath(name).wstring());
  const auto size = static_cast<int>(wide.size());
  std::string text(wide.size() * 3, '\0');
  text.resize(
      WideCharToMultiByte(CP_UTF8, 0, wide.data(), size, text.data(), size * 3, nullptr, nullptr));
  return text;
}

std::filesystem::path ToPath(const std::string& text) {
  const auto size = static_cast<int>(text.size());
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

std::unique_ptr<Pipe> Pipe::Connect(const std::string& name) {
  const std::wstring wide = ToPath(name).wstring();
  // At the anonymous level the pipe's owner cannot act as this user.
  const DWORD flags = FILE_FLAG_OVERLAPPED | SECURITY_SQOS_PRESENT | SECURITY_ANONYMOUS;
  do {
    Handle pipe = Own(CreateFileW(wide.c_str(), GENERIC_READ | GENERIC_WRITE, 0, nullptr,
                                  OPEN_EXISTING, flags, nullptr));
    if (pipe == nullptr) continue;
    Handle event = Own(CreateEventW(nullptr, TRUE, FALSE, nullptr));
    return event ? std::make_unique<NamedPipe>(std::move(pipe), std::move(event)) : nullptr;
  } while (GetLastError() == ERROR_PIPE_BUSY && WaitNamedPipeW(wide.c_str(), kBusyPatienceMs) != 0);
  return nullptr;
}

std::unique_ptr<Relay> Relay::Start(const std::string& /*run_dir*/, std::string& error) {
  const std::wstring executable = FindExecutable();
  if (executable.empty()) {
    error = "there is no hangdog.exe";
    return nullptr;
  }
  HANDLE ends[4] = {};
  const bool piped = CreatePipe(&ends[0], &ends[1], nullptr, 0) != 0 &&
                     CreatePipe(&ends[2], &ends[3], nullptr, 0) != 0;
  if (!piped) error = LastError();
  Handle its_input = Own(ends[0]);
  Handle input = Own(ends[1]);
  const Handle output = Own(ends[2]);
  Handle its_output = Own(ends[3]);
  if (!piped) return nullptr;
  Handle process = Spawn(executable, its_input.get(), its_output.get(), error);
  if (process == nullptr) return nullptr;
  its_input.reset();
  its_output.reset();
  auto child =
      std::make_unique<Child>(std::move(process), std::move(input), ReadLine(output.get()));
  if (!child->pipe_name().empty()) return child;
  error = "it did not say where it listens";
  return nullptr;
}

}  // namespace hangdog::native::os
