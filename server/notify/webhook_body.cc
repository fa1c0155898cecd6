#include "server/notify/webhook_body.h"

#include <cstddef>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "google/protobuf/util/json_util.h"
#include "google/protobuf/wrappers.pb.h"
#include "re2/re2.h"
#include "server/notify/notification.h"
#include "server/render/json.h"
#include "server/render/layout.h"

namespace hangdog::status {
namespace {

// Discord takes least: 2,000 units of UTF-16, of which a character here makes two at most.
constexpr size_t kLongestHeadline = 700;
constexpr size_t kLongestPlace = 250;
// Teams takes 28 kB.
constexpr size_t kMostBytesBesideCard = 16000;

std::string Quoted(const std::string& text) {
  google::protobuf::StringValue value;
  value.set_value(text);
  std::string json;
  static_cast<void>(google::protobuf::util::MessageToJsonString(value, &json));
  return json;
}

std::string PlainText(const v1::Notification& news) {
  std::string text = render::Shortened(AlertText(news), kLongestHeadline);
  if (news.path().empty()) return text;
  const std::string place = render::Harmless(absl::StrCat(news.path(), " on ", news.host()));
  return absl::StrCat(text, "\nReport: ", render::Shortened(place, kLongestPlace));
}

// For services that have no escapes. A space of no width keeps a mention, a link, or a card's
// {{DATE()}} from being one.
std::string Inert(const std::string& text) {
  return absl::StrReplaceAll(text,
                             {{"@", "@\u200B"}, {"<", "<\u200B"}, {"{", "{\u200B"}, {"`", "'"}});
}

// In a code block, * and _ and [] stay what they are.
std::string CodeBlock(const v1::Notification& news) {
  return Quoted(absl::StrCat("```\n", Inert(PlainText(news)), "\n```"));
}

std::string DiscordFields(const v1::Notification& news) {
  return absl::StrCat(R"("content":)", CodeBlock(news), R"(,"allowed_mentions":{"parse":[]})");
}

// Unlike a TextBlock, a TextRun is not read as Markdown.
std::string TeamsFields(const v1::Notification& news) {
  return absl::StrCat(
      R"("type":"message","attachments":[{"contentType":"application/vnd.microsoft.card.adaptive",)"
      R"("content":{"$schema":"http://adaptivecards.io/schemas/adaptive-card.json",)"
      R"("type":"AdaptiveCard","version":"1.2","body":[)"
      R"({"type":"TextBlock","weight":"Bolder","wrap":true,"text":)",
      Quoted(absl::StrCat("hangdog: incident ", news.number(), " ", news.event())),
      R"(},{"type":"RichTextBlock","inlines":[{"type":"TextRun","text":)",
      Quoted(Inert(PlainText(news))), "}]}]}}]");
}

// For a URL that may be a chat service's, or else a program's that reads the usual fields.
std::string WithUsualFields(const std::string& fields, v1::Notification news) {
  std::string json = render::ToCompactJson(news);
  if (json.size() > kMostBytesBesideCard) {
    news.mutable_incident()->clear_rows();
    news.mutable_incident()->clear_evidence();
    json = render::ToCompactJson(news);
  }
  return absl::StrCat("{", fields, json.size() > kMostBytesBesideCard ? "}" : "," + json.substr(1));
}

}  // namespace

std::string WebhookBody(const std::string& host, const std::string& target,
                        const v1::Notification& news) {
  const std::string url = host + target.substr(0, target.find('?'));
  const auto is = [&](const char* pattern) { return RE2::FullMatch(url, pattern); };
  if (is(R"(hooks\.slack(?:-gov)?\.com/services/.*)")) {
    return absl::StrCat(R"({"text":)", Quoted(EscapedForSlack(PlainText(news))),
                        R"(,"mrkdwn":false,"unfurl_links":false,"unfurl_media":false})");
  }
  if (is(R"(chat\.googleapis\.com/.*|(?:\w+\.)?discord(?:app)?\.com/.*/slack/?)") ||
      is(".*/v1/spaces/[^/]+/messages")) {
    return absl::StrCat(R"({"text":)", CodeBlock(news), "}");
  }
  if (is(R"((?:\w+\.)?discord(?:app)?\.com/.*)")) return "{" + DiscordFields(news) + "}";
  if (is(R"((?:(?:[^/]+\.)?webhook|outlook)\.office(?:365)?\.(?:com|us)/.*)")) {
    return "{" + TeamsFields(news) + "}";
  }
  // A gateway to a service has another host, but keeps the path.
  if (is(R"(.*/api/(?:v\d+/)?webhooks/\d+/[^/]+/?)")) {
    return WithUsualFields(DiscordFields(news), news);
  }
  if (is(R"([^/]+\.(?:logic\.azure|powerplatform|powerautomate|flow\.microsoft)\.(?:com|us)/.*)") ||
      is(".*/(?:webhookb2/.*|workflows/[^/]+/triggers/[^/]+/paths/invoke)")) {
    return WithUsualFields(TeamsFields(news), news);
  }
  return render::ToCompactJson(news);
}

}  // namespace hangdog::status
