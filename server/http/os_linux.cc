#include <fcntl.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <initializer_list>

#include "server/http/os.h"

namespace hangdog::http {

void PrepareListener(uintptr_t socket) {
  const int on = 1;
  setsockopt(static_cast<int>(socket), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
}

void KeepFromChildren(uintptr_t socket) { fcntl(static_cast<int>(socket), F_SETFD, FD_CLOEXEC); }

void TrustSystemRoots(SSL_CTX* context, const char* /*host*/) {
  SSL_CTX_set_default_verify_paths(context);
  // OpenSSL is linked in, so it knows only where the machine that built it kept its certificates.
  // Debian and its kin, Red Hat and its kin, SUSE, Alpine.
  for (const char* bundle :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (access(bundle, R_OK) == 0 && SSL_CTX_load_verify_locations(context, bundle, nullptr) == 1) {
      return;
    }
  }
}

}  // namespace hangdog::http
