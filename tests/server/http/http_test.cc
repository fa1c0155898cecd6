#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/http/post.h"
#include "server/http/server.h"
#include "server/http/url.h"

namespace hangdog::http {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

const absl::Duration kPatience = absl::Minutes(2);

std::unique_ptr<Server> Serve(Server::Handler handler) {
  return Server::Start({.listen = {"127.0.0.1", 0}}, std::move(handler)).value();
}

std::string UrlOf(const Server& server) { return absl::StrCat("http://127.0.0.1:", server.port()); }

TEST(Url, HasAllItsParts) {
  const Url url = *ParseUrl("HTTPS://me:p%40ss@Example.org:8443?a=b#part");
  EXPECT_TRUE(url.tls);
  EXPECT_EQ(url.credentials, "me:p@ss");
  EXPECT_EQ(url.address.text(), "example.org:8443");
  EXPECT_EQ(url.target, "/?a=b");
  for (const char* bad :
       {"example.org", "ftp://a/", "http://", "http://a/b c", "http://a/\r\nX:"}) {
    EXPECT_FALSE(CheckUrl(bad).ok()) << bad;
  }
}

TEST(Url, HasAQuery) {
  EXPECT_EQ(QueryValue("x=1&job=a+b%26c%3d%2B", "job"), "a b&c=+");
  EXPECT_EQ(QueryValue("job=100%", "job"), "100%");
  EXPECT_EQ(QueryValue("jobs=1", "job"), "");
}

#ifdef _WIN32
// Under Wine 8, a server may never stop once a client has hung up on a long answer.
constexpr size_t kAnswerBytes = 100;
#else
constexpr size_t kAnswerBytes = 1 << 20;
#endif

TEST(Http, CarriesARequest) {
  Request seen;
  auto server = Serve([&](const Request& request) {
    seen = request;
    return Response{.body = std::string(kAnswerBytes, 'x')};
  });
  const std::string body(10000, 'b');
  const std::string url = absl::StrCat("http://me:pw@127.0.0.1:", server->port(), "/hook?a=1");
  EXPECT_EQ(Post({.url = url, .body = body, .timeout = kPatience}), absl::OkStatus());
  server.reset();
  EXPECT_EQ(seen.method + seen.path + seen.query, "POST/hooka=1");
  EXPECT_EQ(seen.Header("authorization"), "Basic bWU6cHc=");
  EXPECT_EQ(seen.body, body);
}

TEST(Http, TellsWhatIsWorthAnotherTry) {
  auto server =
      Serve([](const Request& request) { return Response{.status = std::stoi(request.query)}; });
  const std::string url = UrlOf(*server) + "/secret?";
  const auto post = [&](const char* status) {
    return Post({.url = url + status, .timeout = kPatience});
  };
  EXPECT_TRUE(absl::IsUnavailable(post("503")));
  EXPECT_TRUE(absl::IsFailedPrecondition(post("404")));
  EXPECT_THAT(post("404").ToString(), Not(HasSubstr("secret")));
  EXPECT_THAT(post("the-handler-throws").ToString(), HasSubstr("status 500"));
}

TEST(Http, RefusesALargeBody) {
  auto server = Serve([](const Request&) { return Response(); });
  const absl::Status status =
      Post({.url = UrlOf(*server), .body = std::string(1 << 20, 'b'), .timeout = kPatience});
  EXPECT_THAT(status.ToString(), HasSubstr("status 413"));
}

TEST(Http, GivesUpOnASilentServer) {
  absl::Notification over;
  auto server = Serve([&](const Request&) {
    over.WaitForNotification();
    return Response();
  });
  EXPECT_TRUE(absl::IsUnavailable(Post({.url = UrlOf(*server), .timeout = absl::Milliseconds(1)})));
  over.Notify();
}

TEST(Http, SaysWhyItCannotListen) {
  auto first = Serve({});
  EXPECT_TRUE(
      absl::IsUnavailable(Server::Start({.listen = {"127.0.0.1", first->port()}}, {}).status()));
  EXPECT_TRUE(absl::IsPermissionDenied(Server::Start({.listen = {"0.0.0.0", 0}}, {}).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(
      Server::Start({.listen = {"127.0.0.1", 0}, .certificate = "x", .key = "y"}, {}).status()));
}

}  // namespace
}  // namespace hangdog::http
