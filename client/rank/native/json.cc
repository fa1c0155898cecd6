#include "client/rank/native/json.h"

namespace hangdog::native {
namespace {

constexpr size_t kLongestText = 4000;

// The length of the UTF-8 character that `text` starts with, or 0 if it starts with none.
size_t CharacterLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) return 0;
  uint32_t point = lead & (0x7FU >> length);
  for (const unsigned char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    point = (point << 6) | (next & 0x3F);
  }
  const bool overlong = (length == 3 && point < 0x800) || (length == 4 && point < 0x10000);
  const bool surrogate = point >= 0xD800 && point < 0xE000;
  return overlong || surrogate || point > 0x10FFFF ? 0 : length;
}

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const size_t length = CharacterLength(text);
    const auto first = static_cast<unsigned char>(text[0]);
    if (length == 0) {
      quoted += '?';
    } else if (first < ' ' || first == '"' || first == '\\') {
      constexpr std::string_view kDigits = "0123456789abcdef";
      quoted += {'\\', 'u', '0', '0', kDigits[first >> 4], kDigits[first & 15]};
    } else {
      quoted += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return quoted + '"';
}

}  // namespace

Json& Json::Add(std::string_view name, std::string_view value) {
  fields_.append(fields_.empty() ? "\"" : ",\"").append(name).append("\":").append(value);
  return *this;
}

Json& Json::Text(std::string_view name, std::string_view text) {
  return Add(name, Quoted(text.substr(0, kLongestText)));
}

Json& Json::Number(std::string_view name, int64_t number) {
  return Add(name, std::to_string(number));
}

Json& Json::Numbers(std::string_view name, const std::vector<int>& numbers) {
  std::string list;
  for (const int number : numbers) list += (list.empty() ? "" : ",") + std::to_string(number);
  return Add(name, "[" + list + "]");
}

Json& Json::Flag(std::string_view name, bool flag) { return Add(name, flag ? "true" : "false"); }

Json& Json::Seconds(std::string_view name, std::chrono::milliseconds time) {
  // A decimal point would follow the program's locale.
  return time.count() > 0 ? Add(name, std::to_string(time.count()) + "e-3") : *this;
}

Json& Json::Object(std::string_view name, const Json& object) { return Add(name, object.str()); }

Json& Json::ListOfOne(std::string_view name, const Json& object) {
  return Add(name, "[" + object.str() + "]");
}

Json FrameJson(const Site& site) {
  return Json().Text("file", site.file).Number("line", site.line).Text("function", site.function);
}

Json ExceptionJson(std::string_view type, std::string_view message, const Site& site) {
  Json exception = Json().Text("type", type).Text("message", message);
  return site.line > 0 ? exception.ListOfOne("frames", FrameJson(site)) : exception;
}

}  // namespace hangdog::native
