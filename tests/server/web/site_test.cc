#include "server/web/site.h"

#include <map>
#include <string>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/render/html.h"
#include "tests/server/render/fixture.h"

namespace hangdog::web {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pair;
using Headers = std::map<std::string, std::string>;

constexpr const char* kDataPaths[] = {"/api/jobs", "/api/job", "/api/incident", "/api/report",
                                      "/metrics"};

class OneJob : public ViewSource {
 public:
  absl::StatusOr<v1::ListJobsResponse> ListJobs() override {
    v1::ListJobsResponse list;
    list.add_jobs()->set_name("private-name");
    return list;
  }
  absl::StatusOr<v1::JobView> GetJob(const std::string& job) override {
    if (job == "absent") return absl::NotFoundError("there is no such job");
    v1::JobView view;
    view.mutable_summary()->set_name(job);
    return view;
  }
  absl::StatusOr<v1::Incident> GetIncident(const std::string& /*job*/, int /*number*/) override {
    return render::Mismatch();
  }
  absl::StatusOr<v1::TakeStacksResponse> TakeStacks(const std::string& /*job*/) override {
    ++stack_takings;
    v1::TakeStacksResponse taken;
    *taken.mutable_processes() = render::Mismatch().processes();
    taken.add_silent_hosts("node7");
    return taken;
  }

  int stack_takings = 0;
};

struct Visit {
  http::Response Ask(const std::string& method, const std::string& path, Headers headers = {},
                     const std::string& query = "number=1") {
    headers.try_emplace("host", "localhost:8080");
    headers.try_emplace("authorization", "Bearer secret");
    return site.Handle({.method = method, .path = path, .query = query, .headers = headers});
  }
  int Get(const std::string& path, Headers headers) {
    return Ask("GET", path, std::move(headers)).status;
  }

  OneJob source;
  Site site{source, {"secret", "second"}};
};

TEST(Access, KeepsOtherSitesFromTheButton) {
  Visit visit;
  for (const char* origin : {"http://other.test", "null", "", "http://localhost:8081"}) {
    EXPECT_EQ(visit.Ask("POST", "/api/stacks", {{"origin", origin}}).status, 403) << origin;
  }
  EXPECT_EQ(visit.Ask("GET", "/api/stacks").status, 405);
  EXPECT_EQ(visit.source.stack_takings, 0);
  EXPECT_EQ(visit.Ask("POST", "/api/stacks", {{"origin", "http://localhost:8080"}}).status, 200);
  EXPECT_EQ(visit.source.stack_takings, 1);
}

TEST(Access, LetsOtherSitesLinkToThePageAndNoMore) {
  Visit visit;
  const Headers link = {{"sec-fetch-site", "cross-site"}, {"sec-fetch-dest", "document"}};
  EXPECT_EQ(visit.Get("/", link), 200);
  EXPECT_EQ(visit.Get("/", {{"sec-fetch-site", "same-site"}, {"sec-fetch-dest", "iframe"}}), 403);
  for (const char* path : kDataPaths) EXPECT_EQ(visit.Get(path, link), 403) << path;
  EXPECT_THAT(visit.Ask("GET", "/").headers,
              Contains(Pair("Content-Security-Policy", HasSubstr("frame-ancestors 'none'"))));
}

TEST(Access, DemandsAKeyEvenOnLoopback) {
  Visit visit;
  for (const char* path : kDataPaths) {
    for (const char* given : {"", "Bearer ", "Bearer secre", "Bearer secrets", "Beaver secret"}) {
      EXPECT_EQ(visit.Get(path, {{"authorization", given}}), 401) << path << given;
    }
    EXPECT_EQ(visit.Get(path, {{"authorization", "bearer secret"}, {"host", "node1:80"}}), 200);
  }
  const Headers none = {{"authorization", ""}};
  EXPECT_EQ(visit.Ask("GET", "/metrics", none, "key=second").status, 200);
  for (const char* query : {"key=", "key=secon", "other=second"}) {
    EXPECT_EQ(visit.Ask("GET", "/metrics", none, query).status, 401) << query;
  }
  EXPECT_EQ(visit.Ask("POST", "/api/stacks", none).status, 401);
  const http::Response sign_in = visit.Ask("GET", "/", none);
  EXPECT_EQ(sign_in.status, 401);
  EXPECT_THAT(sign_in.body, HasSubstr("Sign in"));
  EXPECT_THAT(sign_in.body, Not(HasSubstr("private-name")));
}

TEST(Site, PassesNamesAndErrorsOn) {
  Visit visit;
  EXPECT_THAT(visit.Ask("GET", "/api/job", {}, "job=a%26b+c").body, HasSubstr(R"("a&b c")"));
  EXPECT_EQ(visit.Ask("GET", "/api/job", {}, "job=absent").status, 404);
  EXPECT_EQ(visit.Ask("GET", "/api/job", {}, "job=%FF").status, 400);
  EXPECT_EQ(visit.Ask("GET", "/api/incident", {}, "number=x").status, 400);
  EXPECT_EQ(visit.Ask("GET", "/../etc").status, 404);
}

TEST(Site, MergesStacksAndNamesSilentHosts) {
  const std::string json = Visit().Ask("POST", "/api/stacks").body;
  EXPECT_THAT(json, HasSubstr(R"("who":"ranks 1-3")"));
  EXPECT_THAT(json, HasSubstr("No stacks came in time from node7."));
}

TEST(SavedPage, HoldsTheJobsTextOnlyAsText) {
  v1::Incident incident = render::Mismatch();
  const std::string markup = "</title></pre></script><!--<blink>\xFF";
  incident.set_summary(markup);
  incident.set_evidence(0, markup);
  incident.add_sources()->add_lines(markup);
  const std::string html = render::ToHtml({&incident});
  EXPECT_THAT(html, Not(HasSubstr("<blink")));
  EXPECT_THAT(html, Not(HasSubstr("<!--")));
  EXPECT_THAT(html, Not(HasSubstr("\xFF")));
  EXPECT_THAT(html, HasSubstr("&lt;blink&gt;"));
}

TEST(SavedPage, DoesNotGrowWithTheRanks) {
  v1::Incident incident = render::Mismatch();
  const size_t small = render::ToHtml({&incident}).size();
  const v1::ProcessStacks like = incident.processes(1);
  for (int rank = 4; rank < 1024; ++rank) {
    v1::ProcessStacks& process = *incident.add_processes() = like;
    process.set_rank(rank);
  }
  EXPECT_LT(render::ToHtml({&incident}).size(), small + 2000);
}

}  // namespace
}  // namespace hangdog::web
