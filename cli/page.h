// --http, for `run` and `serve`.
#ifndef HANGDOG_CLI_PAGE_H_
#define HANGDOG_CLI_PAGE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/rpc/secrets.h"
#include "server/status/source.h"
#include "server/web/page_server.h"

namespace hangdog::cli {

// What the printed link holds.
enum class LinkKey : unsigned char {
  // The token's, with which an open page outlasts a restart.
  kPageKey,
  // One that ends with this process, since a job's output is kept and passed around.
  kNew,
};

// Starts the page on `address`, and tells the user where it is. `source` must outlive it.
absl::StatusOr<std::unique_ptr<web::PageServer>> ShowPage(status::Source& source,
                                                          const std::string& address,
                                                          const rpc::SecretFiles& files,
                                                          LinkKey link_key);

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_PAGE_H_
