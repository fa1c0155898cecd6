// Finds any of many phrases in one pass. White space counts for nothing, in a phrase or in the
// text, so that a message is found however its lines were broken or joined.
#ifndef HANGDOG_SERVER_DIAGNOSIS_SIGNATURES_PHRASE_FINDER_H_
#define HANGDOG_SERVER_DIAGNOSIS_SIGNATURES_PHRASE_FINDER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "re2/re2.h"

namespace hangdog::signatures {

struct Phrase {
  // Literal bytes, of which at least two are not white space.
  std::string_view lead;
  // A regular expression for what must come right after them.
  std::string_view then;
};

// `text` without its white space.
std::string Squeezed(std::string_view text);

// A regular expression, over bytes, for squeezed text. Spaces in `pattern` are for the reader.
std::unique_ptr<re2::RE2> SqueezedPattern(std::string_view pattern);

// Thread-safe.
class PhraseFinder {
 public:
  // No match is longer than this.
  static constexpr size_t kMaxMatchLength = 512;

  struct Match {
    // The phrase's place in the list.
    size_t phrase;
    size_t begin;
    size_t end;
  };

  explicit PhraseFinder(const std::vector<Phrase>& phrases);

  // The first match that begins in [from, until). Of several there, the one with the longest lead
  // wins, and then the first in the list.
  std::optional<Match> Find(std::string_view squeezed, size_t from, size_t until) const;

 private:
  struct Entry {
    size_t phrase;
    std::string lead;
    std::unique_ptr<re2::RE2> then;
  };

  std::optional<Match> MatchAt(std::string_view squeezed, size_t begin, size_t group) const;

  // Longest lead first.
  std::vector<Entry> entries_;
  // For each hash of three bytes, the entries whose lead may begin with them, as a place in
  // groups_. Most have the first, which is empty. RE2 would cost more for each match.
  std::vector<uint16_t> group_of_hash_;
  std::vector<std::vector<const Entry*>> groups_;
};

}  // namespace hangdog::signatures

#endif  // HANGDOG_SERVER_DIAGNOSIS_SIGNATURES_PHRASE_FINDER_H_
