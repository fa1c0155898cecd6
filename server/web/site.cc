#include "server/web/site.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/text/words.h"
#include "server/http/url.h"
#include "server/render/html.h"
#include "server/render/json.h"
#include "server/render/layout.h"
#include "server/render/page/document.h"
#include "server/render/stack_tree.h"
#include "server/status/metrics.h"
#include "server/web/guard.h"

namespace hangdog::web {
namespace {

using http::Response;

constexpr char kHtml[] = "text/html; charset=utf-8";
// Each holds one of the server's four threads for seconds.
constexpr int kMostStackTakings = 2;

Response Refusal(int status, const std::string& why) {
  return {.status = status, .body = Capitalized(render::Harmless(why)) + ".\n"};
}

Response Failure(const absl::Status& error) {
  const int status = absl::IsNotFound(error)             ? 404
                     : absl::IsInvalidArgument(error)    ? 400
                     : absl::IsFailedPrecondition(error) ? 409
                                                         : 503;
  return Refusal(status, std::string(error.message()));
}

Response Json(const google::protobuf::Message& message) {
  return {.content_type = "application/json", .body = render::ToCompactJson(message)};
}

template <typename Message>
Response Json(const absl::StatusOr<Message>& result) {
  return result.ok() ? Json(*result) : Failure(result.status());
}

absl::StatusOr<v1::Incident> FindIncident(status::Source& source, const http::Request& request) {
  int number = 0;
  if (!absl::SimpleAtoi(http::QueryValue(request.query, "number"), &number)) {
    return absl::InvalidArgumentError("name the incident, as in ?job=NAME&number=1");
  }
  return source.GetIncident(http::QueryValue(request.query, "job"), number);
}

Response Download(const v1::Incident& incident) {
  return {.content_type = kHtml,
          .body = render::ToHtml({&incident}),
          .headers = {{"Content-Disposition", "attachment; filename=incident.html"}}};
}

}  // namespace

Site::Site(status::Source& source, std::vector<std::string> keys)
    : source_(source),
      keys_(std::move(keys)),
      document_(page::LiveDocument()),
      policy_(page::LivePolicy()) {}

Response Site::Answer(const http::Request& request) {
  Response response = Admit(request);
  response.headers.insert(response.headers.end(), {{"Content-Security-Policy", policy_},
                                                   {"X-Frame-Options", "DENY"},
                                                   {"X-Content-Type-Options", "nosniff"},
                                                   {"Cross-Origin-Resource-Policy", "same-origin"},
                                                   {"Referrer-Policy", "same-origin"},
                                                   {"Cache-Control", "no-store"}});
  return response;
}

Response Site::Admit(const http::Request& request) {
  switch (CheckEntry(request, keys_)) {
    case Entry::kAllowed:
      return Route(request);
    case Entry::kForeignSite:
      return Refusal(403, "another web site may not use this page");
    case Entry::kNoKey:
      break;
  }
  // The document holds nothing of any job, and its script asks for the key.
  Response response = request.path == "/"
                          ? Response{.status = 401, .content_type = kHtml, .body = document_}
                          : Refusal(401,
                                    "send the page key, as the header Authorization: Bearer KEY; "
                                    "hangdog token --page-key FILE writes it");
  response.headers.emplace_back("WWW-Authenticate", "Bearer realm=\"hangdog\"");
  return response;
}

Response Site::Route(const http::Request& request) {
  const std::string& path = request.path;
  const std::string method = path == "/api/stacks" ? "POST" : "GET";
  if (request.method != method) {
    Response response = Refusal(405, "use " + method);
    response.headers.emplace_back("Allow", method);
    return response;
  }
  const std::string job = http::QueryValue(request.query, "job");
  if (job != ValidUtf8(job)) return Refusal(400, "a job's name must be UTF-8");
  if (path == "/") return {.content_type = kHtml, .body = document_};
  if (path == "/api/jobs") return Json(source_.ListJobs());
  if (path == "/api/job") return Json(source_.GetJob(job));
  if (path == "/api/stacks") return Stacks(job);
  if (path == "/api/incident" || path == "/api/report") {
    const absl::StatusOr<v1::Incident> incident = FindIncident(source_, request);
    if (!incident.ok()) return Failure(incident.status());
    return path == "/api/report" ? Download(*incident) : Json(render::ToPage(*incident));
  }
  if (path == "/metrics") {
    absl::StatusOr<std::string> text = status::Metrics(source_);
    if (!text.ok()) return Failure(text.status());
    return {.content_type = status::kMetricsContentType, .body = *std::move(text)};
  }
  return Refusal(404, "there is nothing here; try / or /metrics");
}

Response Site::Stacks(const std::string& job) {
  const absl::Cleanup leave = [this] { --taking_stacks_; };
  if (++taking_stacks_ > kMostStackTakings) {
    return Refusal(429, "others are taking stacks; try again in a few seconds");
  }
  absl::StatusOr<v1::TakeStacksResponse> taken = source_.TakeStacks(job);
  if (!taken.ok()) return Failure(taken.status());
  v1::Incident whole;
  whole.mutable_processes()->Swap(taken->mutable_processes());
  whole.mutable_sources()->Swap(taken->mutable_sources());
  v1::StackForest forest = render::MergeStacks(whole);
  if (const int silent = taken->silent_hosts_size(); silent > 0) {
    const std::string others = silent == 1 ? "" : absl::StrCat(" and ", silent - 1, " more");
    forest.add_notes(
        absl::StrCat("No stacks came in time from ", taken->silent_hosts(0), others, "."));
  }
  return Json(forest);
}

}  // namespace hangdog::web
