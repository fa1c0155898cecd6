// How a call carries a coordinator's token: in the header "authorization", in gRPC and HTTP alike.
#ifndef HANGDOG_COMMON_RPC_TOKEN_H_
#define HANGDOG_COMMON_RPC_TOKEN_H_

#include <string>

namespace hangdog {

// The header's value.
std::string AuthorizationWith(const std::string& token);

// In constant time, so that the delay tells nothing of the token.
bool CarriesToken(const std::string& authorization, const std::string& token);

}  // namespace hangdog

#endif  // HANGDOG_COMMON_RPC_TOKEN_H_
