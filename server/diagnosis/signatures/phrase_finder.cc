#include "server/diagnosis/signatures/phrase_finder.h"

#include <algorithm>
#include <array>
#include <functional>
#include <iterator>

#include "absl/strings/ascii.h"

namespace hangdog::signatures {
namespace {

constexpr int kHashBits = 14;

// The first three bytes, with zeros for those that are missing.
uint32_t Start(std::string_view text) {
  std::array<uint8_t, 3> bytes = {};
  std::ranges::copy(text.substr(0, bytes.size()), bytes.begin());
  return (bytes[0] << 16) | (bytes[1] << 8) | bytes[2];
}

// The multiplier's zeros push out all but the last three bytes.
size_t Hash(uint32_t bytes) { return (bytes * 0x3779B100U) >> (32 - kHashBits); }

}  // namespace

std::string Squeezed(std::string_view text) {
  std::string squeezed;
  squeezed.reserve(text.size());
  std::ranges::remove_copy_if(text, std::back_inserter(squeezed), absl::ascii_isspace);
  return squeezed;
}

std::unique_ptr<RE2> SqueezedPattern(std::string_view pattern) {
  return std::make_unique<RE2>(Squeezed(pattern), RE2::Latin1);
}

PhraseFinder::PhraseFinder(const std::vector<Phrase>& phrases)
    : group_of_hash_(size_t{1} << kHashBits), groups_(1) {
  for (const auto& [lead, then] : phrases) {
    entries_.push_back(
        {entries_.size(), Squeezed(lead), then.empty() ? nullptr : SqueezedPattern(then)});
  }
  std::ranges::stable_sort(entries_, std::greater(),
                           [](const Entry& entry) { return entry.lead.size(); });
  for (const Entry& entry : entries_) {
    // Any byte may follow a lead of two.
    for (int next = 0; next < (entry.lead.size() == 2 ? 256 : 1); ++next) {
      uint16_t& group = group_of_hash_[Hash(Start(entry.lead) | next)];
      if (group == 0) {
        group = groups_.size();
        groups_.emplace_back();
      }
      groups_[group].push_back(&entry);
    }
  }
}

std::optional<PhraseFinder::Match> PhraseFinder::MatchAt(std::string_view squeezed, size_t begin,
                                                         size_t group) const {
  const size_t limit = std::min(squeezed.size(), begin + kMaxMatchLength);
  for (const Entry* entry : groups_[group]) {
    if (!squeezed.substr(begin).starts_with(entry->lead)) continue;
    const size_t end = begin + entry->lead.size();
    re2::StringPiece rest;
    if (entry->then == nullptr ||
        entry->then->Match(squeezed, end, limit, RE2::ANCHOR_START, &rest, 1)) {
      return Match{entry->phrase, begin, end + rest.size()};
    }
  }
  return std::nullopt;
}

std::optional<PhraseFinder::Match> PhraseFinder::Find(std::string_view squeezed, size_t from,
                                                      size_t until) const {
  until = std::min(until, squeezed.size());
  if (from >= until) return std::nullopt;
  const uint16_t* const group_of_hash = group_of_hash_.data();
  uint32_t bytes = Start(squeezed.substr(from));
  for (size_t begin = from; begin < until; ++begin) {
    if (const size_t group = group_of_hash[Hash(bytes)]; group != 0) [[unlikely]] {
      if (const std::optional<Match> match = MatchAt(squeezed, begin, group)) return match;
    }
    bytes <<= 8;
    if (begin + 3 < squeezed.size()) [[likely]] {
      bytes |= static_cast<uint8_t>(squeezed[begin + 3]);
    }
  }
  return std::nullopt;
}

}  // namespace hangdog::signatures
