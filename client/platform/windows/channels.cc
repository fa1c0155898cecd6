#include "client/platform/channels.h"

#include <algorithm>
#include <random>

#include "absl/strings/str_format.h"
#include "client/platform/windows/spawn.h"
#include "common/os/user_only_windows.h"

namespace hangdog::platform {
namespace {

// There is no waiting on a plain pipe with a timeout.
constexpr absl::Duration kPollPeriod = absl::Milliseconds(25);
// A pipe that does not block takes nothing of a write that is larger than the room in it.
constexpr size_t kMaxWriteBytes = 2048;
constexpr DWORD kBufferBytes = 64 << 10;

// Each client takes one instance of the pipe. One that comes before the next instance is there
// gets ERROR_PIPE_BUSY, and is to wait with WaitNamedPipe.
Handle NewPipeInstance(const std::string& name, DWORD flags) {
  os::UserOnly user;
  if (!user.ok()) return {};
  return Handle(CreateNamedPipeW(Wide(name).c_str(), PIPE_ACCESS_DUPLEX | flags,
                                 PIPE_REJECT_REMOTE_CLIENTS, PIPE_UNLIMITED_INSTANCES, kBufferBytes,
                                 kBufferBytes, 0, user.attributes()));
}

}  // namespace

bool LineStream::Receive(absl::Duration timeout) {
  const std::optional<std::string> bytes = ReadAvailable(input_);
  closed_ = !bytes;
  if (closed_) return false;
  if (bytes->empty() && timeout > absl::ZeroDuration()) {
    Sleep(Milliseconds(std::min(timeout, kPollPeriod)));
  }
  received_ += *bytes;
  return !bytes->empty();
}

std::optional<size_t> LineStream::Send(std::string_view bytes) const {
  DWORD mode = PIPE_NOWAIT;
  SetNamedPipeHandleState(output_, &mode, nullptr, nullptr);
  DWORD written = 0;
  if (!WriteFile(output_, bytes.data(), std::min(bytes.size(), kMaxWriteBytes), &written,
                 nullptr)) {
    return std::nullopt;
  }
  return written;
}

ParentChannel::ParentChannel()
    : LineStream(GetStdHandle(STD_INPUT_HANDLE), GetStdHandle(STD_OUTPUT_HANDLE)) {}

absl::StatusOr<std::unique_ptr<ChildChannel>> ChildChannel::Start(
    const std::vector<std::string>& argv) {
  absl::StatusOr<Handle> job = CreateJob();
  if (!job.ok()) return job.status();
  auto channel = Connect([&](HANDLE in, HANDLE out) {
    return SpawnHelper(argv, {}, job->get(), in, out, nullptr).status();
  });
  if (!channel.ok()) return channel;
  // Closing the job kills the child.
  (*channel)->kill_ = [job = std::make_shared<Handle>(*std::move(job))] { job->Close(); };
  return channel;
}

bool LocalConnection::Read(std::span<char> bytes) {
  for (DWORD count = 0; !bytes.empty(); bytes = bytes.subspan(count)) {
    if (!::ReadFile(handle_.get(), bytes.data(), bytes.size(), &count, nullptr)) return false;
  }
  return true;
}

bool LocalConnection::Write(std::string_view bytes) {
  for (DWORD count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
    if (!WriteFile(handle_.get(), bytes.data(), bytes.size(), &count, nullptr)) return false;
  }
  return true;
}

bool LocalConnection::PeerHasGone() const {
  DWORD available = 0;
  return !PeekNamedPipe(handle_.get(), nullptr, 0, nullptr, &available, nullptr);
}

absl::StatusOr<std::unique_ptr<LocalListener>> LocalListener::Create(const fs::path& /*folder*/) {
  std::random_device random;
  const std::string name = absl::StrFormat(R"(\\.\pipe\hangdog-%08x%08x)", random(), random());
  // The flag makes it fail if somebody else has a pipe of this name.
  Handle pipe = NewPipeInstance(name, FILE_FLAG_FIRST_PIPE_INSTANCE);
  if (!pipe.is_open()) return OsError(GetLastError(), "cannot make a named pipe");
  return std::unique_ptr<LocalListener>(new LocalListener(name, std::move(pipe)));
}

std::unique_ptr<LocalConnection> LocalListener::Accept() {
  // The errors are for a client that has come already, and for one that has left again too.
  const bool connected = ConnectNamedPipe(handle_.get(), nullptr) ||
                         GetLastError() == ERROR_PIPE_CONNECTED || GetLastError() == ERROR_NO_DATA;
  // With no instance left, the name would be free for another user to take.
  Handle next = NewPipeInstance(name_, 0);
  if (!next.is_open()) {
    DisconnectNamedPipe(handle_.get());
    return nullptr;
  }
  Handle taken = std::exchange(handle_, std::move(next));
  return connected ? std::make_unique<LocalConnection>(std::move(taken)) : nullptr;
}

}  // namespace hangdog::platform
