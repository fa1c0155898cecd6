// The frames that ranks and their relay exchange. They are this plain, and this header is C++17 and
// needs no library, so that a rank loads no Protobuf. Python's copy is in _rendezvous/channel.py.
//
// A frame is a length, and then fields; a field is a length, and then that many bytes. A length has
// 32 bits, the lowest first. client/relay/messages.h says what the fields hold.
#ifndef HANGDOG_CLIENT_RANK_FRAMING_FRAMING_H_
#define HANGDOG_CLIENT_RANK_FRAMING_FRAMING_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hangdog::framing {

using Fields = std::vector<std::string>;

inline constexpr size_t kLengthBytes = 4;
// Without the frame's own length.
inline constexpr size_t kMaxBodyBytes = 32 << 20;
// In a run's folder, this holds the name of the channel on which its relay listens.
inline constexpr char kRelayFile[] = "relay";

// From the first kLengthBytes of `bytes`.
inline size_t DecodeLength(std::string_view bytes) {
  size_t length = 0;
  for (size_t i = 0; i < kLengthBytes; ++i) {
    length |= size_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  }
  return length;
}

// From a frame without its own length. Nothing if it is malformed.
inline std::optional<Fields> DecodeFields(std::string_view body) {
  Fields fields;
  while (!body.empty()) {
    if (body.size() < kLengthBytes || DecodeLength(body) > body.size() - kLengthBytes) {
      return std::nullopt;
    }
    fields.emplace_back(body, kLengthBytes, DecodeLength(body));
    body.remove_prefix(kLengthBytes + fields.back().size());
  }
  return fields;
}

// Takes strings, or views of them.
template <typename Strings = Fields>
std::string EncodeFrame(const Strings& fields) {
  std::string frame;
  const auto append_length = [&](size_t length) {
    for (size_t i = 0; i < kLengthBytes; ++i) frame += static_cast<char>(length >> (8 * i));
  };
  size_t size = 0;
  for (const std::string_view field : fields) size += kLengthBytes + field.size();
  frame.reserve(kLengthBytes + size);
  append_length(size);
  for (const std::string_view field : fields) {
    append_length(field.size());
    frame += field;
  }
  return frame;
}

}  // namespace hangdog::framing

#endif  // HANGDOG_CLIENT_RANK_FRAMING_FRAMING_H_
