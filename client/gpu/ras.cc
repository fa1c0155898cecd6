#include "client/gpu/ras.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/platform/network.h"
#include "common/text/format.h"

namespace hangdog::gpu {
namespace {

using platform::LoopbackClient;

constexpr size_t kMaxReportBytes = 64 << 10;
constexpr size_t kMaxLineBytes = 200;

std::optional<int> LoopbackPort(absl::string_view address) {
  int port = 0;
  const bool valid = absl::ConsumePrefix(&address, "127.0.0.1:") &&
                     std::ranges::all_of(address, absl::ascii_isdigit) &&
                     absl::SimpleAtoi(address, &port) && port >= 1 && port <= 65535;
  return valid ? std::optional(port) : std::nullopt;
}

std::string FirstLine(const std::string& text) {
  return text.substr(0, std::min(text.find_first_of("\r\n"), kMaxLineBytes));
}

absl::Status RasError(const std::string& answer) {
  return absl::FailedPreconditionError("NCCL answered: " + FirstLine(answer));
}

// Sends a command that is answered by one line.
absl::StatusOr<std::string> Ask(LoopbackClient& ras, const std::string& command) {
  if (absl::Status sent = ras.Send(command + "\n"); !sent.ok()) return sent;
  std::string answer;
  while (answer.find('\n') == std::string::npos && answer.size() < kMaxLineBytes) {
    const absl::StatusOr<std::string> more = ras.Receive();
    if (!more.ok()) return more.status();
    if (more->empty()) return absl::UnavailableError("it was closed");
    answer += *more;
  }
  return answer;
}

// Leaves in `report` as much as came, even if it fails.
absl::Status Fetch(int port, absl::Duration timeout, std::string& report) {
  const auto connection = LoopbackClient::Connect(port, timeout);
  if (!connection.ok()) return connection.status();
  LoopbackClient& ras = **connection;

  const absl::StatusOr<std::string> greeting = Ask(ras, "CLIENT PROTOCOL 2");
  if (!greeting.ok()) return greeting.status();
  if (greeting->starts_with("ERROR")) return RasError(*greeting);
  if (!greeting->starts_with("SERVER PROTOCOL")) {
    return absl::FailedPreconditionError(
        absl::StrCat("a program other than NCCL listens on port ", port));
  }
  // NCCL must give up on a silent rank, and name it, before we give up on NCCL.
  const int64_t seconds = std::clamp<int64_t>(absl::ToInt64Seconds(timeout / 2), 1, 5);
  if (const auto set = Ask(ras, absl::StrCat("TIMEOUT ", seconds)); !set.ok()) return set.status();

  if (absl::Status sent = ras.Send("STATUS\n"); !sent.ok()) return sent;
  while (report.size() <= kMaxReportBytes) {
    const absl::StatusOr<std::string> more = ras.Receive();
    if (more.ok()) report += *more;
    const bool ended = !more.ok() || more->empty();
    if (report.starts_with("ERROR") && (ended || report.find('\n') != std::string::npos)) {
      return RasError(std::exchange(report, ""));
    }
    if (!more.ok()) return more.status();
    if (ended) return report.empty() ? absl::UnavailableError("it was closed") : absl::OkStatus();
  }
  report.resize(kMaxReportBytes);
  return absl::FailedPreconditionError("the report is longer than " + BytesText(kMaxReportBytes));
}

std::string Reason(const absl::Status& failure, int port, absl::Duration timeout) {
  switch (failure.code()) {
    case absl::StatusCode::kFailedPrecondition:
      return std::string(failure.message());
    case absl::StatusCode::kNotFound:
      return absl::StrCat("nothing listens on port ", port,
                          "; that takes NCCL 2.24 or later (torch 2.7), a live rank that has set "
                          "up a communicator, and no NCCL_RAS_ENABLE=0");
    case absl::StatusCode::kDeadlineExceeded:
      return "NCCL did not answer within " + SecondsText(absl::ToDoubleSeconds(timeout));
    default:
      return absl::StrCat("the connection to NCCL failed (", failure.message(), ")");
  }
}

}  // namespace

v1::Attachment QueryRas(const std::string& address, absl::Duration timeout) {
  v1::Attachment attachment;
  attachment.set_title("NCCL's RAS report");
  const std::optional<int> port = LoopbackPort(address);
  if (!port) {
    attachment.set_missing(
        address.empty()
            ? "the job has no RAS port of its own, and another job might answer on the shared one"
            : ValidUtf8("NCCL_RAS_ADDR is " + FirstLine(address) +
                        ", and hangdog asks only at 127.0.0.1:PORT"));
    return attachment;
  }
  std::string report;
  const absl::Status status = Fetch(*port, timeout, report);
  if (status.ok()) {
    attachment.set_text(ValidUtf8(report));
  } else if (report.empty()) {
    attachment.set_missing(ValidUtf8(Reason(status, *port, timeout)));
  } else {
    attachment.set_text(
        ValidUtf8(absl::StrCat(report, report.ends_with('\n') ? "" : "\n",
                               "(cut short: ", Reason(status, *port, timeout), ")\n")));
  }
  return attachment;
}

}  // namespace hangdog::gpu
