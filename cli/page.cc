#include "cli/page.h"

#include "cli/notice.h"

namespace hangdog::cli {

absl::StatusOr<std::unique_ptr<web::PageServer>> ShowPage(view::Source& source,
                                                          const std::string& address,
                                                          const connect::SecretFiles& files) {
  const absl::StatusOr<connect::Secrets> secrets = connect::ReadSecrets(files);
  if (!secrets.ok()) return secrets.status();
  auto page = web::PageServer::Start(source, {.address = address,
                                              .token = secrets->token,
                                              .certificate = secrets->tls_cert,
                                              .key = secrets->tls_key,
                                              .client_ca = secrets->tls_ca});
  if (page.ok()) ShowNotice("the page is at " + (*page)->url());
  return page;
}

}  // namespace hangdog::cli
