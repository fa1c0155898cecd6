#include "cli/page.h"

#include "cli/notice.h"

namespace hangdog::cli {

absl::StatusOr<std::unique_ptr<web::PageServer>> ShowPage(status::Source& source,
                                                          const std::string& address,
                                                          const rpc::SecretFiles& files,
                                                          LinkKey link_key) {
  const absl::StatusOr<rpc::Secrets> secrets = rpc::ReadSecretsOrOwnToken(files);
  if (!secrets.ok()) return secrets.status();
  const absl::StatusOr<std::string> key = link_key == LinkKey::kNew ? rpc::RandomHex(16) : "";
  if (!key.ok()) return key.status();
  auto page = web::PageServer::Start(source, {.address = address,
                                              .loopback_only = files.token.empty(),
                                              .token = secrets->token,
                                              .link_key = *key,
                                              .certificate = secrets->tls_cert,
                                              .key = secrets->tls_key,
                                              .client_ca = secrets->tls_ca});
  if (page.ok()) ShowNotice("the page is at " + (*page)->url());
  return page;
}

}  // namespace hangdog::cli
