#include <random>
#include <utility>

#include "absl/strings/str_format.h"
#include "client/platform/channels.h"
#include "client/platform/windows/win32.h"

namespace hangdog::platform {
namespace {

constexpr DWORD kBufferBytes = 64 << 10;

class PipeConnection final : public LocalConnection {
 public:
  explicit PipeConnection(Handle pipe) : pipe_(std::move(pipe)) {}

  bool Read(std::span<char> bytes) override {
    for (DWORD count = 0; !bytes.empty(); bytes = bytes.subspan(count)) {
      if (!::ReadFile(pipe_.get(), bytes.data(), bytes.size(), &count, nullptr)) return false;
    }
    return true;
  }

  bool Write(std::string_view bytes) override {
    for (DWORD count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
      if (!WriteFile(pipe_.get(), bytes.data(), bytes.size(), &count, nullptr)) return false;
    }
    return true;
  }

  bool PeerHasGone() override {
    DWORD available = 0;
    return !PeekNamedPipe(pipe_.get(), nullptr, 0, nullptr, &available, nullptr);
  }

 private:
  const Handle pipe_;
};

// Each client takes one instance of the pipe. One that comes before the next instance is there
// gets ERROR_PIPE_BUSY, and is to wait with WaitNamedPipe.
class PipeListener final : public LocalListener {
 public:
  PipeListener(std::string name, OnlyThisUser access)
      : name_(std::move(name)), access_(std::move(access)) {}

  // Fails if somebody else has a pipe of this name.
  bool Listen() {
    waiting_ = NewInstance(FILE_FLAG_FIRST_PIPE_INSTANCE);
    return waiting_.is_open();
  }

  const std::string& name() const override { return name_; }

  std::unique_ptr<LocalConnection> Accept() override {
    // The errors are for a client that has come already, and for one that has left again too.
    const bool connected = ConnectNamedPipe(waiting_.get(), nullptr) ||
                           GetLastError() == ERROR_PIPE_CONNECTED ||
                           GetLastError() == ERROR_NO_DATA;
    // With no instance left, the name would be free for another user to take.
    Handle next = NewInstance(0);
    if (!next.is_open()) {
      DisconnectNamedPipe(waiting_.get());
      return nullptr;
    }
    Handle taken = std::exchange(waiting_, std::move(next));
    return connected ? std::make_unique<PipeConnection>(std::move(taken)) : nullptr;
  }

 private:
  Handle NewInstance(DWORD flags) {
    return Handle(CreateNamedPipeW(Wide(name_).c_str(), PIPE_ACCESS_DUPLEX | flags,
                                   PIPE_REJECT_REMOTE_CLIENTS, PIPE_UNLIMITED_INSTANCES,
                                   kBufferBytes, kBufferBytes, 0, access_.attributes()));
  }

  const std::string name_;
  OnlyThisUser access_;
  Handle waiting_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LocalListener>> LocalListener::Create(
    const std::filesystem::path& /*folder*/) {
  absl::StatusOr<OnlyThisUser> access = OnlyThisUser::Create();
  if (!access.ok()) return access.status();
  std::random_device random;
  const std::string name = absl::StrFormat(R"(\\.\pipe\hangdog-%08x%08x)", random(), random());
  auto listener = std::make_unique<PipeListener>(name, *std::move(access));
  if (!listener->Listen()) return OsError(GetLastError(), "cannot make a named pipe");
  return listener;
}

}  // namespace hangdog::platform
