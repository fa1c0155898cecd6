#include "common/rpc/token_keys.h"

#include <openssl/pem.h>
#include <openssl/x509_vfy.h>

#include <ctime>
#include <memory>
#include <string>

#include "absl/strings/escaping.h"
#include "gtest/gtest.h"

namespace hangdog {
namespace {

constexpr char kRandom[] = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";
constexpr char kTyped[] = "correct-horse-battery";

std::shared_ptr<X509> Parse(const std::string& pem) {
  const std::shared_ptr<BIO> in(BIO_new_mem_buf(pem.c_str(), -1), BIO_free);
  return {PEM_read_bio_X509(in.get(), nullptr, nullptr, nullptr), X509_free};
}

std::string PublicKeyOf(const std::string& token) {
  const std::shared_ptr<X509> certificate = Parse(KeysOf(token)->ca_certificate);
  const ASN1_BIT_STRING* key = X509_get0_pubkey_bitstr(certificate.get());
  return absl::BytesToHexString(std::string(key->data, key->data + key->length));
}

bool Trusts(const std::string& client_token, const std::string& server_token, time_t now) {
  const std::shared_ptr<X509> server = Parse(NewServerIdentity(server_token)->certificate);
  const std::shared_ptr<X509_STORE> roots(X509_STORE_new(), X509_STORE_free);
  X509_STORE_add_cert(roots.get(), Parse(KeysOf(client_token)->ca_certificate).get());
  const std::shared_ptr<X509_STORE_CTX> check(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  X509_STORE_CTX_init(check.get(), roots.get(), server.get(), nullptr);
  X509_STORE_CTX_set_flags(check.get(), X509_V_FLAG_X509_STRICT);
  X509_STORE_CTX_set_time(check.get(), 0, now);
  return X509_verify_cert(check.get()) == 1;
}

// These were worked out apart from hangdog, with Python's hashlib and `openssl ec`.
TEST(TokenKeys, AreTheSameInEveryRelease) {
  EXPECT_EQ(KeysOf(kRandom)->page_key, "8b37489995663681cd7d822021c68d44");
  EXPECT_EQ(KeysOf(kTyped)->page_key, "76ac99a1a838a88eaa26d3b047cc6655");
  EXPECT_EQ(PublicKeyOf(kRandom),
            "0477c8093db3763bba7193139e79b439c4a0a003c08f55124aad2e32aff473be0e"
            "90a090456c6da89dce28921cedd7a220e2c9df2e26d1e348deaf1f2ec1de31e9");
  EXPECT_EQ(PublicKeyOf(kTyped),
            "04ccf70c8e41ea59379d0d94031b8cbe8919cdb677a52be181244ac80ecafe694d"
            "48fa65c00fb6801798fd9b79df28c581d6337a226df2d53b85129f44adde88a4");
}

TEST(TokenKeys, TrustOnlyAServerWithTheSameTokenWhateverTheClockSays) {
  // The last is in the year 2920. Windows' C library has no dates after 3000.
  for (const time_t now : {time_t{0}, time_t{1'800'000'000}, time_t{30'000'000'000}}) {
    EXPECT_TRUE(Trusts(kRandom, kRandom, now)) << now;
    EXPECT_TRUE(Trusts(kTyped, kTyped, now)) << now;
    EXPECT_FALSE(Trusts(kRandom, kTyped, now)) << now;
  }
}

}  // namespace
}  // namespace hangdog
