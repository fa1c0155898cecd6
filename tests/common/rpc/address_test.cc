#include "common/rpc/address.h"

#include "gtest/gtest.h"

namespace hangdog {
namespace {

TEST(HostPort, IsANameOrEitherKindOfNumber) {
  for (const char* text :
       {"Node-1.example:80", "10.0.0.1", "[::1]", "[::]:0", "[fe80::1%eth0]:80"}) {
    EXPECT_EQ(ParseHostPort(text).value_or(HostPort()).text(), text);
  }
  EXPECT_EQ(ParseHostPort("[::1]:0")->host, "::1");
  for (const char* bad :
       {"", ":80", "a:", "a:65536", "a b:1", "::1", "[localhost]", "a:1, b:2", "a\n"}) {
    EXPECT_FALSE(ParseHostPort(bad)) << bad;
  }
}

TEST(Address, OnlyAHostAndAPortAreAnAddress) {
  EXPECT_EQ(ParseAddress("node-1.lan:80")->text(), "node-1.lan:80");
  EXPECT_EQ(ParseAddress("[::1]")->text(), "[::1]:29600");
  for (const char* text :
       {"", "29600", ":29600", "a:65536", "a:b", "http://a:1", "unix:/a", "::1"}) {
    EXPECT_FALSE(ParseAddress(text).ok()) << text;
  }
}

TEST(Address, ANameThatOnlyLooksLikeLoopbackIsNot) {
  for (const char* host : {"localhost", "127.0.0.1", "127.8.0.255", "[::1]"}) {
    EXPECT_TRUE(IsLoopback(host)) << host;
  }
  for (const char* host : {"0.0.0.0", "[::]", "127.0.0.1.example", "127.0.0.256", "localhost.a"}) {
    EXPECT_FALSE(IsLoopback(host)) << host;
  }
}

}  // namespace
}  // namespace hangdog
