// clang-format off: OpenSSL must come last, to undo macros of Windows that clash with its types.
#include <winsock2.h>
#include <windows.h>
#include <wincrypt.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
// clang-format on

#include <cstdlib>
#include <string>

#include "server/http/os.h"

namespace hangdog::http {
namespace {

// Returns the store's copy, or null.
PCCERT_CONTEXT AddTo(HCERTSTORE store, X509* certificate) {
  unsigned char* bytes = nullptr;
  const int size = i2d_X509(certificate, &bytes);
  PCCERT_CONTEXT added = nullptr;
  if (size > 0) {
    CertAddEncodedCertificateToStore(store, X509_ASN_ENCODING, bytes, size,
                                     CERT_STORE_ADD_USE_EXISTING, &added);
  }
  OPENSSL_free(bytes);
  return added;
}

// Windows fetches a root only when a chain needs it, so a list of its store would lack most.
bool WindowsTrusts(X509* server, STACK_OF(X509) * others) {
  HCERTSTORE store = CertOpenStore(CERT_STORE_PROV_MEMORY, 0, 0, 0, nullptr);
  if (store == nullptr) return false;
  for (int i = 0; i < sk_X509_num(others); ++i) {
    CertFreeCertificateContext(AddTo(store, sk_X509_value(others, i)));
  }
  PCCERT_CONTEXT certificate = AddTo(store, server);
  std::string use = szOID_PKIX_KP_SERVER_AUTH;
  LPSTR uses = use.data();
  CERT_CHAIN_PARA wanted{.cbSize = sizeof wanted,
                         .RequestedUsage = {USAGE_MATCH_TYPE_AND, {1, &uses}}};
  PCCERT_CHAIN_CONTEXT chain = nullptr;
  bool trusted = false;
  if (certificate != nullptr &&
      CertGetCertificateChain(nullptr, certificate, nullptr, store, &wanted, 0, nullptr, &chain)) {
    SSL_EXTRA_CERT_CHAIN_POLICY_PARA tls{};
    tls.cbSize = sizeof tls;
    tls.dwAuthType = AUTHTYPE_SERVER;
    CERT_CHAIN_POLICY_PARA policy{.cbSize = sizeof policy, .pvExtraPolicyPara = &tls};
    CERT_CHAIN_POLICY_STATUS status{.cbSize = sizeof status};
    // Wine's policy passes a chain that reaches no root.
    trusted = chain->TrustStatus.dwErrorStatus == CERT_TRUST_NO_ERROR &&
              CertVerifyCertificateChainPolicy(CERT_CHAIN_POLICY_SSL, chain, &policy, &status) &&
              status.dwError == 0;
    CertFreeCertificateChain(chain);
  }
  CertFreeCertificateContext(certificate);
  CertCloseStore(store, 0);
  return trusted;
}

int Verify(X509_STORE_CTX* check, void* host) {
  // OpenSSL has only the certificates in SSL_CERT_FILE.
  if (X509_verify_cert(check) == 1) return 1;
  X509* server = X509_STORE_CTX_get0_cert(check);
  if (!WindowsTrusts(server, X509_STORE_CTX_get0_untrusted(check))) return 0;
  const char* name = static_cast<const char*>(host);
  const bool is_host =
      X509_check_ip_asc(server, name, 0) == 1 || X509_check_host(server, name, 0, 0, nullptr) == 1;
  X509_STORE_CTX_set_error(check, is_host ? X509_V_OK : X509_V_ERR_HOSTNAME_MISMATCH);
  return is_host ? 1 : 0;
}

}  // namespace

void PrepareListener(uintptr_t socket) {
  const BOOL on = TRUE;
  setsockopt(socket, SOL_SOCKET, SO_EXCLUSIVEADDRUSE, reinterpret_cast<const char*>(&on),
             sizeof on);
}

void KeepFromChildren(uintptr_t socket) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a socket is a handle.
  SetHandleInformation(reinterpret_cast<HANDLE>(socket), HANDLE_FLAG_INHERIT, 0);
}

// OpenSSL's default paths are left out: on Windows, any user may be able to make such a folder.
void TrustSystemRoots(SSL_CTX* context, const char* host) {
  if (const char* file = std::getenv("SSL_CERT_FILE")) SSL_CTX_load_verify_file(context, file);
  SSL_CTX_set_cert_verify_callback(context, Verify, const_cast<char*>(host));
}

}  // namespace hangdog::http
