// clang-format off: OpenSSL must come last, to undo macros of Windows that clash with its types.
#include <winsock2.h>
#include <windows.h>
#include <wincrypt.h>
#include <openssl/ssl.h>
#include <openssl/x509.h>
// clang-format on

#include "server/http/os.h"

namespace hangdog::http {

void PrepareListener(uintptr_t socket) {
  const BOOL on = TRUE;
  setsockopt(socket, SOL_SOCKET, SO_EXCLUSIVEADDRUSE, reinterpret_cast<const char*>(&on),
             sizeof on);
}

void KeepFromChildren(uintptr_t socket) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a socket is a handle.
  SetHandleInformation(reinterpret_cast<HANDLE>(socket), HANDLE_FLAG_INHERIT, 0);
}

void TrustSystemRoots(SSL_CTX* context) {
  HCERTSTORE store = CertOpenSystemStoreW(0, L"ROOT");
  if (store == nullptr) return;
  for (PCCERT_CONTEXT entry = CertEnumCertificatesInStore(store, nullptr); entry != nullptr;
       entry = CertEnumCertificatesInStore(store, entry)) {
    const unsigned char* bytes = entry->pbCertEncoded;
    X509* certificate = d2i_X509(nullptr, &bytes, entry->cbCertEncoded);
    if (certificate != nullptr) X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate);
    X509_free(certificate);
  }
  CertCloseStore(store, 0);
}

}  // namespace hangdog::http
