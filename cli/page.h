// --http, for `run` and `serve`.
#ifndef HANGDOG_CLI_PAGE_H_
#define HANGDOG_CLI_PAGE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/connect/secrets.h"
#include "server/view/source.h"
#include "server/web/page_server.h"

namespace hangdog::cli {

// Starts the page on `address`, and tells the user where it is. `source` must outlive it.
absl::StatusOr<std::unique_ptr<web::PageServer>> ShowPage(view::Source& source,
                                                          const std::string& address,
                                                          const connect::SecretFiles& files);

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_PAGE_H_
