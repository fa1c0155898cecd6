#include "client/rank/native/channel.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>
#include <utility>

#include "hangdog/store.h"

namespace hangdog::native {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;
using Kind = StoreError::Kind;
using Outcome = os::Pipe::Outcome;

constexpr size_t kMaxIdleConnections = 8;
constexpr int kMaxTries = 4;
// A relay answers soon after the call's timeout, unless it is frozen.
constexpr milliseconds kRelayGrace = std::chrono::seconds(30);
// The agent starts at the same time as the command.
constexpr milliseconds kAgentStart = std::chrono::seconds(3);
// A longer timeout is as good as none, and would overflow.
constexpr milliseconds kMaxTimeout = std::chrono::hours(24 * 365);

std::string Encode(const std::vector<std::string_view>& fields) {
  std::string frame = framing::EncodeFrame(fields);
  const size_t size = frame.size() - framing::kLengthBytes;
  if (size <= framing::kMaxBodyBytes) return frame;
  throw StoreError(Kind::kRefused,
                   "a call of " + std::to_string(size) + " bytes is too large; send it in parts");
}

// Nothing if the connection has broken.
std::optional<Fields> Exchange(os::Pipe& pipe, const std::string& request, milliseconds timeout) {
  std::string bytes(framing::kLengthBytes, '\0');
  Outcome outcome = pipe.Write(request, timeout);
  if (outcome == Outcome::kDone) outcome = pipe.Read(bytes.data(), bytes.size(), timeout);
  if (outcome == Outcome::kDone) {
    bytes.resize(framing::DecodeLength(bytes));
    outcome = pipe.Read(bytes.data(), bytes.size(), timeout);
  }
  if (outcome == Outcome::kTimedOut) {
    throw StoreError(Kind::kFailed, "hangdog's relay on this host does not answer");
  }
  return outcome == Outcome::kDone ? framing::DecodeFields(bytes) : std::nullopt;
}

Fields Unwrap(Fields answer) {
  const std::string outcome = answer.at(0);
  answer.erase(answer.begin());
  if (outcome == "ok") return answer;
  const Kind kind = outcome == "timed_out" ? Kind::kTimedOut
                    : outcome == "refused" ? Kind::kRefused
                    : outcome == "closed"  ? Kind::kClosed
                                           : Kind::kFailed;
  throw StoreError(kind, answer.at(0));
}

// Not by printf, whose decimal point is the locale's.
std::string Seconds(milliseconds time) {
  if (time.count() == 0) return "";
  const std::string thousandths = std::to_string(1000 + time.count() % 1000).substr(1);
  return std::to_string(time.count() / 1000) + "." + thousandths;
}

std::string AgentsPipeName(const std::string& run_dir) {
  const std::filesystem::path folder = run_dir;
  const auto deadline = steady_clock::now() + kAgentStart;
  std::error_code ignored;
  while (std::filesystem::is_directory(folder, ignored) && steady_clock::now() < deadline) {
    std::ifstream file(folder / framing::kRelayFile);
    if (std::string name; std::getline(file, name) && !name.empty()) return name;
    std::this_thread::sleep_for(milliseconds(20));
  }
  return "";
}

}  // namespace

std::string NewId() {
  std::random_device source;
  std::string id;
  for (int i = 0; i < 4; ++i) id += std::to_string(source());
  return id;
}

Channel::Channel(std::string address, std::string job)
    : address_(std::move(address)), job_(std::move(job)) {
  for (const char* name :
       {"HANGDOG_TOKEN_FILE", "HANGDOG_TLS_CA", "HANGDOG_TLS_CERT", "HANGDOG_TLS_KEY"}) {
    const std::string path = os::Variable(name);
    std::error_code ignored;
    credentials_.push_back(path.empty() ? "" : std::filesystem::absolute(path, ignored).string());
  }
}

Fields Channel::Call(const Request& request) {
  if (pid_ != os::ProcessId()) {
    throw StoreError(Kind::kRefused, "this Store is the parent's: make one after the fork");
  }
  if (request.timeout.count() < 0) throw StoreError(Kind::kRefused, "a timeout cannot be negative");
  const bool endless = request.timeout.count() == 0 || request.timeout > kMaxTimeout;
  const auto start = steady_clock::now();
  Connection connection = Borrow();
  ++connection.sequence;
  // The same client and sequence make a write that has arrived already count once.
  for (int i = 0; i < kMaxTries; ++i) {
    const auto spent = std::chrono::duration_cast<milliseconds>(steady_clock::now() - start);
    const milliseconds left = std::max(request.timeout - spent, milliseconds(1));
    if (std::optional<Fields> answer = Try(connection, request, endless ? milliseconds() : left)) {
      GiveBack(std::move(connection));
      return Unwrap(*std::move(answer));
    }
    connection.pipe = nullptr;
  }
  throw StoreError(Kind::kFailed, "hangdog's relay on this host keeps closing the connection");
}

std::optional<Fields> Channel::Try(Connection& connection, const Request& request,
                                   milliseconds timeout) {
  const milliseconds limit = timeout.count() == 0 ? timeout : timeout + kRelayGrace;
  const Fields head = {std::string(request.verb), std::to_string(connection.sequence),
                       std::to_string(request.attempt),
                       request.rank < 0 ? "" : std::to_string(request.rank), Seconds(timeout)};
  std::vector<std::string_view> fields(head.begin(), head.end());
  fields.insert(fields.end(), request.arguments.begin(), request.arguments.end());
  const std::string frame = Encode(fields);
  if (connection.pipe == nullptr) {
    connection.pipe = ConnectToRelay();
    if (connection.pipe == nullptr) return std::nullopt;
    fields = {"open", address_, job_, connection.client};
    fields.insert(fields.end(), credentials_.begin(), credentials_.end());
    std::optional<Fields> opened = Exchange(*connection.pipe, Encode(fields), limit);
    if (!opened) return std::nullopt;
    Unwrap(*std::move(opened));
  }
  return Exchange(*connection.pipe, frame, limit);
}

Channel::Connection Channel::Borrow() {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) return {};
  Connection connection = std::move(idle_.back());
  idle_.pop_back();
  return connection;
}

void Channel::GiveBack(Connection connection) {
  const std::scoped_lock lock(mutex_);
  if (idle_.size() < kMaxIdleConnections) idle_.push_back(std::move(connection));
}

std::unique_ptr<os::Pipe> Channel::ConnectToRelay() {
  const std::scoped_lock lock(mutex_);
  const std::string run_dir = os::Variable("HANGDOG_RUN_DIR");
  const std::string name = own_relay_ ? own_relay_->pipe_name() : AgentsPipeName(run_dir);
  if (std::unique_ptr<os::Pipe> pipe = os::Pipe::Connect(name)) return pipe;
  std::string error;
  own_relay_ = os::Relay::Start(run_dir, error);
  if (own_relay_ == nullptr) {
    throw StoreError(Kind::kFailed, "cannot start `hangdog relay` (" + error +
                                        "): put hangdog on PATH, or use `hangdog run`");
  }
  return os::Pipe::Connect(own_relay_->pipe_name());
}

}  // namespace hangdog::native
