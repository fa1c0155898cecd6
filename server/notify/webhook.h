// Posts a notification to a chat service or a program. Each service takes only a form of its own.
#ifndef HANGDOG_SERVER_NOTIFY_WEBHOOK_H_
#define HANGDOG_SERVER_NOTIFY_WEBHOOK_H_

#include <string>

#include "absl/status/status.h"
#include "hangdog/v1/view.pb.h"
#include "server/http/url.h"

namespace hangdog::notify {

// JSON for Slack, Discord, Google Chat or Teams, if the URL is theirs, and else the notification as
// it is. `host` is in lower case, and `target` is the path with the query.
std::string WebhookBody(const std::string& host, const std::string& target,
                        const v1::Notification& notification);

// Blocks, and tries again where that may help. `variables` may name a proxy.
absl::Status PostWebhook(const http::Url& url, const http::Variables& variables,
                         const v1::Notification& notification);

}  // namespace hangdog::notify

#endif  // HANGDOG_SERVER_NOTIFY_WEBHOOK_H_
