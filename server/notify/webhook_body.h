// What is posted to a webhook. Each chat service takes only a form of its own.
#ifndef HANGDOG_SERVER_NOTIFY_WEBHOOK_BODY_H_
#define HANGDOG_SERVER_NOTIFY_WEBHOOK_BODY_H_

#include <string>

#include "hangdog/v1/view.pb.h"

namespace hangdog::status {

// JSON for Slack, Discord, Google Chat or Teams, if the URL is theirs, and else `news` as it is.
// `host` is in lower case, and `target` is the path with the query.
std::string WebhookBody(const std::string& host, const std::string& target,
                        const v1::Notification& news);

}  // namespace hangdog::status

#endif  // HANGDOG_SERVER_NOTIFY_WEBHOOK_BODY_H_
