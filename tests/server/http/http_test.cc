#include <map>
#include <memory>
#include <optional>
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

const absl::Duration kTimeout = absl::Minutes(2);

std::unique_ptr<Server> Serve(Server::Handler handler) {
  return Server::Start({.listen = {"127.0.0.1", 0}}, std::move(handler)).value();
}

Url UrlOf(const Server& server, const std::string& target = "") {
  return *ParseUrl(absl::StrCat("http://127.0.0.1:", server.port(), target));
}

TEST(Url, HasAllItsParts) {
  const Url url = *ParseUrl("HTTPS://me:p%40ss@Example.org:8443?a=b#part");
  EXPECT_TRUE(url.tls);
  EXPECT_EQ(url.credentials, "me:p@ss");
  EXPECT_EQ(url.address.text(), "example.org:8443");
  EXPECT_EQ(url.target, "/?a=b");
  for (const char* bad :
       {"example.org", "ftp://a/", "http://", "http://a/b c", "http://a/\r\nX:"}) {
    EXPECT_FALSE(ParseUrl(bad)) << bad;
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
  const Url url =
      *ParseUrl(absl::StrCat("http://me:pw@127.0.0.1:", server->port(), "/hook?a=%2F%20"));
  EXPECT_EQ(Post({.url = url, .body = body, .timeout = kTimeout}), absl::OkStatus());
  server.reset();
  EXPECT_EQ(seen.method + seen.path + seen.query, "POST/hooka=%2F%20");
  EXPECT_EQ(seen.Header("authorization"), "Basic bWU6cHc=");
  EXPECT_EQ(seen.body, body);
}

TEST(Http, TellsWhatIsWorthAnotherTry) {
  auto server =
      Serve([](const Request& request) { return Response{.status = std::stoi(request.query)}; });
  const auto post = [&](const std::string& status) {
    return Post({.url = UrlOf(*server, "/secret?" + status), .timeout = kTimeout});
  };
  EXPECT_TRUE(absl::IsUnavailable(post("503")));
  EXPECT_TRUE(absl::IsFailedPrecondition(post("404")));
  EXPECT_THAT(post("404").ToString(), Not(HasSubstr("secret")));
  EXPECT_THAT(post("the-handler-throws").ToString(), HasSubstr("status 500"));
}

TEST(Http, TellsWhenToTryAgain) {
  const auto wait = [](const std::string& value) {
    auto server = Serve([&](const Request&) {
      return Response{
          .status = 429,
          .headers = {{"retry-after", value}, {"Date", "Fri, 01 Jan 2021 23:59:50 GMT"}}};
    });
    absl::Duration retry_after;
    EXPECT_TRUE(
        absl::IsUnavailable(Post({.url = UrlOf(*server), .timeout = kTimeout}, &retry_after)));
    return absl::ToDoubleSeconds(retry_after);
  };
  EXPECT_EQ(wait("6"), 6);
  EXPECT_EQ(wait("1.5"), 1.5);
  EXPECT_EQ(wait("Sat, 02 Jan 2021 00:00:10 GMT"), 20);
  EXPECT_EQ(wait("Fri, 01 Jan 2021 00:00:00 GMT"), 0);
  EXPECT_EQ(wait("nan"), 0);
}

// The proxy's address, "direct", or the error.
std::string Route(const char* url, const std::map<std::string, std::string>& variables) {
  const auto proxy = ProxyFor(*ParseUrl(url), [&](const std::string& name) {
    return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
  });
  if (!proxy.ok()) return proxy.status().ToString();
  return *proxy ? (*proxy)->address.text() : "direct";
}

TEST(Proxy, IsTheOneForTheScheme) {
  EXPECT_EQ(Route("https://a.test", {{"HTTPS_PROXY", "p:1"}, {"http_proxy", "q:1"}}), "p:1");
  EXPECT_EQ(Route("https://a.test", {{"HTTPS_PROXY", "p:1"}, {"https_proxy", "http://q:2/"}}),
            "q:2");
  EXPECT_EQ(Route("http://a.test", {{"https_proxy", "p:1"}}), "direct");
  for (const char* url : {"http://localhost:1", "http://127.0.0.2", "http://[::1]:1"}) {
    EXPECT_EQ(Route(url, {{"http_proxy", "p:1"}}), "direct");
  }
  const std::string error = Route("http://a.test", {{"http_proxy", "socks5://me:secret@p"}});
  EXPECT_THAT(error, HasSubstr("add a.test to no_proxy"));
  EXPECT_THAT(error, Not(HasSubstr("secret")));
}

TEST(Proxy, IsLeftOutForWhatNoProxyLists) {
  const auto is_direct = [](const char* url, const char* list) {
    return Route(url, {{"https_proxy", "p:1"}, {"NO_PROXY", list}}) == "direct";
  };
  for (const char* list : {"*", "b.test", ".B.test", "*.b.test", "x, a.b.test:443"}) {
    EXPECT_TRUE(is_direct("https://a.b.test", list)) << list;
  }
  for (const char* list : {"b.test", "ab.test:80", ",", "10.0.0.0/0"}) {
    EXPECT_FALSE(is_direct("https://ab.test", list)) << list;
  }
  EXPECT_TRUE(is_direct("https://10.1.2.3", "10.0.0.0/15"));
  EXPECT_FALSE(is_direct("https://10.2.2.3", "10.0.0.0/15,10.2.2.3/99"));
  EXPECT_TRUE(is_direct("https://[fd00::1]:8", "fd00:0::1"));
}

TEST(Proxy, IsGivenTheWholeUrlAndItsPassword) {
  Request seen;
  auto server = Serve([&](const Request& request) {
    seen = request;
    return Response();
  });
  Url proxy = UrlOf(*server);
  proxy.credentials = "me:pw";
  const Url url = *ParseUrl("http://a.test/hook");
  EXPECT_EQ(Post({.url = url, .timeout = kTimeout, .proxy = proxy}), absl::OkStatus());
  server.reset();
  EXPECT_EQ(seen.path, "http://a.test/hook");
  EXPECT_EQ(seen.Header("proxy-authorization"), "Basic bWU6cHc=");
  EXPECT_EQ(seen.Header("authorization"), "");
}

TEST(Http, FollowsNoRedirect) {
  auto server = Serve([](const Request& request) {
    return Response{.status = request.path == "/" ? 307 : 200, .headers = {{"Location", "/new"}}};
  });
  EXPECT_THAT(Post({.url = UrlOf(*server), .timeout = kTimeout}).ToString(),
              HasSubstr("status 307"));
}

TEST(Http, TakesALongPathUpToTheLimit) {
  auto server = Serve([](const Request&) { return Response(); });
  const auto post = [&](size_t length) {
    return Post({.url = UrlOf(*server, "/" + std::string(length, 'a')), .timeout = kTimeout});
  };
  EXPECT_EQ(post(30000), absl::OkStatus());
  EXPECT_THAT(post(40000).ToString(), HasSubstr("status 413"));
}

TEST(Http, RefusesALargeBody) {
  auto server = Serve([](const Request&) { return Response(); });
  const absl::Status status =
      Post({.url = UrlOf(*server), .body = std::string(1 << 20, 'b'), .timeout = kTimeout});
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
