// Writes the JSON of note.proto.
#ifndef HANGDOG_CLIENT_RANK_NATIVE_JSON_H_
#define HANGDOG_CLIENT_RANK_NATIVE_JSON_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "hangdog/hangdog.h"

namespace hangdog::native {

// An object, built field by field.
class Json {
 public:
  // Long text is cut short, and bytes that are not UTF-8 become question marks.
  Json& Text(std::string_view name, std::string_view text);
  Json& Number(std::string_view name, int64_t number);
  Json& Numbers(std::string_view name, const std::vector<int>& numbers);
  Json& Flag(std::string_view name, bool flag);
  // Left out unless it is above zero.
  Json& Seconds(std::string_view name, std::chrono::milliseconds time);
  Json& Object(std::string_view name, const Json& object);
  Json& ListOfOne(std::string_view name, const Json& object);

  std::string str() const { return "{" + fields_ + "}"; }

 private:
  Json& Add(std::string_view name, std::string_view value);

  std::string fields_;
};

Json FrameJson(const Site& site);
Json ExceptionJson(std::string_view type, std::string_view message, const Site& site);

}  // namespace hangdog::native

#endif  // HANGDOG_CLIENT_RANK_NATIVE_JSON_H_
