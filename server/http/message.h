// A request and its answer, with no socket in sight.
#ifndef HANGDOG_SERVER_HTTP_MESSAGE_H_
#define HANGDOG_SERVER_HTTP_MESSAGE_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace hangdog::http {

struct Request {
  // HEAD arrives as GET, and the server leaves the body out.
  std::string method;
  std::string path;
  // What follows the question mark.
  std::string query;
  // The names are in lower case. The values of a repeated header are joined by commas.
  std::map<std::string, std::string> headers;
  std::string body;

  // Empty if it is absent.
  std::string Header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

struct Response {
  int status = 200;
  std::string content_type = "text/plain; charset=utf-8";
  std::string body;
  // They must hold no line break.
  std::vector<std::pair<std::string, std::string>> headers;
};

}  // namespace hangdog::http

#endif  // HANGDOG_SERVER_HTTP_MESSAGE_H_
