// What cpp-httplib leaves to each operating system, or gets wrong there.
#ifndef HANGDOG_SERVER_HTTP_OS_H_
#define HANGDOG_SERVER_HTTP_OS_H_

#include <openssl/types.h>

#include <cstdint>

namespace hangdog::http {

// Lets a restart have the port at once, but never two programs together. Call it before bind.
void PrepareListener(uintptr_t socket);

// A command that outlives hangdog must not hold its sockets open.
void KeepFromChildren(uintptr_t socket);

// Trusts what the system does, and the certificates in SSL_CERT_FILE. `host` is the server's name
// or address, and must outlive `context`.
void TrustSystemRoots(SSL_CTX* context, const char* host);

}  // namespace hangdog::http

#endif  // HANGDOG_SERVER_HTTP_OS_H_
