#include "server/web/site.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/rpc/token.h"
#include "common/text/format.h"
#include "common/text/layout.h"
#include "server/http/url.h"
#include "server/render/html.h"
#include "server/render/json.h"
#include "server/render/page/document.h"
#include "server/render/stack_tree.h"
#include "server/status/metrics.h"

namespace hangdog::web {
namespace {

using http::Response;

constexpr char kHtml[] = "text/html; charset=utf-8";
// Each holds one of the server's four handlers for seconds.
constexpr int kMaxStackRequests = 2;

Response ErrorResponse(int status, const std::string& why) {
  return {.status = status, .body = Capitalized(Sanitized(why)) + ".\n"};
}

Response ErrorResponse(const absl::Status& error) {
  const int status = absl::IsNotFound(error)             ? 404
                     : absl::IsInvalidArgument(error)    ? 400
                     : absl::IsFailedPrecondition(error) ? 409
                                                         : 503;
  return ErrorResponse(status, std::string(error.message()));
}

Response Json(const google::protobuf::Message& message) {
  return {.content_type = "application/json", .body = render::ToCompactJson(message)};
}

template <typename Message>
Response Json(const absl::StatusOr<Message>& result) {
  return result.ok() ? Json(*result) : ErrorResponse(result.status());
}

absl::StatusOr<v1::Incident> FindIncident(ViewSource& source, const http::Request& request) {
  int number = 0;
  if (!absl::SimpleAtoi(http::QueryValue(request.query, "number"), &number)) {
    return absl::InvalidArgumentError("name the incident, as in ?job=NAME&number=1");
  }
  return source.GetIncident(http::QueryValue(request.query, "job"), number);
}

bool FromAnotherSite(const http::Request& request) {
  const std::string origin = request.Header("origin");
  const std::string host = request.Header("host");
  // Either scheme, since a proxy in front may be the one that speaks TLS.
  if (request.headers.contains("origin") && !absl::EqualsIgnoreCase(origin, "http://" + host) &&
      !absl::EqualsIgnoreCase(origin, "https://" + host)) {
    return true;
  }
  // A browser sends no Origin for an image or a script, but it does send this.
  const std::string site = request.Header("sec-fetch-site");
  if (site.empty() || site == "same-origin" || site == "none") return false;
  const bool follows_link = request.method == "GET" && request.path == "/" &&
                            request.Header("sec-fetch-dest") == "document";
  return !follows_link;
}

// A browser sends neither a bearer token nor a query by itself, so a site that points a name of its
// own at this machine gains nothing.
bool CarriesKey(const http::Request& request, const std::string& key) {
  // The server undoes each %XX in a header, even where that is a part of the token.
  return CarriesToken(request.Header("authorization"), http::Unescaped(key)) ||
         CarriesToken(AuthorizationWith(http::QueryValue(request.query, "key")), key);
}

Response Download(const v1::Incident& incident) {
  return {.content_type = kHtml,
          .body = render::ToHtml({&incident}),
          .headers = {{"Content-Disposition", "attachment; filename=incident.html"}}};
}

}  // namespace

Site::Site(ViewSource& source, std::vector<std::string> keys)
    : source_(source),
      keys_(std::move(keys)),
      document_(page::LiveDocument()),
      policy_(page::LivePolicy()) {}

Response Site::Handle(const http::Request& request) {
  Response response = Authorize(request);
  response.headers.insert(response.headers.end(), {{"Content-Security-Policy", policy_},
                                                   {"X-Frame-Options", "DENY"},
                                                   {"X-Content-Type-Options", "nosniff"},
                                                   {"Cross-Origin-Resource-Policy", "same-origin"},
                                                   {"Referrer-Policy", "same-origin"},
                                                   {"Cache-Control", "no-store"}});
  return response;
}

Response Site::Authorize(const http::Request& request) {
  if (FromAnotherSite(request)) return ErrorResponse(403, "another web site may not use this page");
  if (std::ranges::any_of(keys_, std::bind_front(CarriesKey, request))) return Route(request);
  // The document holds nothing of any job, and its script asks for the key.
  Response response =
      request.path == "/"
          ? Response{.status = 401, .content_type = kHtml, .body = document_}
          : ErrorResponse(401,
                          "send the page key, as the header Authorization: Bearer KEY; "
                          "hangdog token --page-key FILE writes it");
  response.headers.emplace_back("WWW-Authenticate", "Bearer realm=\"hangdog\"");
  return response;
}

Response Site::Route(const http::Request& request) {
  const std::string& path = request.path;
  const std::string method = path == "/api/stacks" ? "POST" : "GET";
  if (request.method != method) {
    Response response = ErrorResponse(405, "use " + method);
    response.headers.emplace_back("Allow", method);
    return response;
  }
  const std::string job = http::QueryValue(request.query, "job");
  if (job != ValidUtf8(job)) return ErrorResponse(400, "a job's name must be UTF-8");
  if (path == "/") return {.content_type = kHtml, .body = document_};
  if (path == "/api/jobs") return Json(source_.ListJobs());
  if (path == "/api/job") return Json(source_.GetJob(job));
  if (path == "/api/stacks") return Stacks(job);
  if (path == "/api/incident" || path == "/api/report") {
    const absl::StatusOr<v1::Incident> incident = FindIncident(source_, request);
    if (!incident.ok()) return ErrorResponse(incident.status());
    return path == "/api/report" ? Download(*incident) : Json(render::ToPage(*incident));
  }
  if (path == "/metrics") {
    absl::StatusOr<std::string> text = status::Metrics(source_);
    if (!text.ok()) return ErrorResponse(text.status());
    return {.content_type = status::kMetricsContentType, .body = *std::move(text)};
  }
  return ErrorResponse(404, "there is nothing here; try / or /metrics");
}

Response Site::Stacks(const std::string& job) {
  const absl::Cleanup leave = [this] { --stack_requests_; };
  if (++stack_requests_ > kMaxStackRequests) {
    return ErrorResponse(429, "others are taking stacks; try again in a few seconds");
  }
  absl::StatusOr<v1::TakeStacksResponse> taken = source_.TakeStacks(job);
  if (!taken.ok()) return ErrorResponse(taken.status());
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
