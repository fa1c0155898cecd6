#include "server/explain/log_window.h"

#include <algorithm>
#include <array>
#include <set>

#include "common/text/words.h"
#include "server/explain/decoder.h"
#include "server/explain/prefixes.h"

namespace hangdog::explain {
namespace {

constexpr size_t kLongestPrefixes = 256;

constexpr std::array<bool, 256> kStops = [] {
  std::array<bool, 256> stops = {};
  stops['\n'] = stops['\r'] = stops['['] = true;
  return stops;
}();

// Text that is not UTF-8 is in some code page, most often one that is close to Latin-1.
std::string AsUtf8(const std::string& text) {
  if (ValidUtf8(text) == text) return text;
  std::string utf8(2 * text.size(), '\0');
  char* out = utf8.data();
  for (const char c : text) out = PutUtf8(static_cast<uint8_t>(c), out);
  utf8.resize(out - utf8.data());
  return utf8;
}

}  // namespace

void LogWindow::Append(std::string_view plain, bool last) {
  held_.append(plain);
  const std::string_view all = held_;
  const size_t stop = last ? all.size() : all.size() - std::min(all.size(), kLongestPrefixes);
  size_t size = text_.size();
  text_.resize(size + all.size());
  gaps_.resize(size + all.size());
  char* const text = text_.data();
  char* const gaps = gaps_.data();
  char gap = gap_;
  size_t at = 0;
  while (at < stop) {
    const size_t first = at;
    const char c = all[at];
    Label label;
    if (c == '\n' || c == '\r') {
      ++at;
      if (c == '\n') ++line_;
      if (width_ > 0) width_before_ = width_;
      width_ = 0;
      gap |= kBreak;
      at_line_start_ = true;
      continue;
    }
    if (at_line_start_) {
      at += ReadPrefixes(all.substr(at, kLongestPrefixes), label);
      StartPiece(begin_ + static_cast<Position>(size), label);
      at_line_start_ = false;
    } else if (const size_t length = c == '[' ? ReadTorchLabel(all.substr(at), label) : 0) {
      at += length;
      StartPiece(begin_ + static_cast<Position>(size), label);
      gap |= kBreak;
    } else {
      // Spaces come at random, so this has no branch on them.
      do {
        const bool space = static_cast<uint8_t>(all[at]) <= ' ';
        text[size] = all[at];
        gaps[size] = gap;
        size += static_cast<size_t>(!space);
        gap = static_cast<char>((gap | kSpace) & -static_cast<int>(space));
        ++at;
      } while (at < stop && !kStops[static_cast<uint8_t>(all[at])]);
    }
    width_ += at - first;
  }
  gap_ = gap;
  text_.resize(size);
  gaps_.resize(size);
  held_.erase(0, at);
}

void LogWindow::StartPiece(Position start, Label label) {
  if (pieces_.back().start != start) pieces_.emplace_back();
  pieces_.back() = {start, line_, label, width_before_};
  if (label.task == kNoRank) return;
  if (first_task_ == kNoRank) first_task_ = label.task;
  many_tasks_ = many_tasks_ || label.task != first_task_;
}

void LogWindow::ForgetBefore(Position position) {
  if (position <= begin_) return;
  pieces_.erase(pieces_.begin(), pieces_.begin() + (&PieceAt(position) - pieces_.data()));
  text_.erase(0, position - begin_);
  gaps_.erase(0, position - begin_);
  begin_ = position;
}

std::string_view LogWindow::Text(Position from, Position to) const {
  from = std::clamp(from, begin_, end());
  to = std::clamp(to, from, end());
  return std::string_view(text_).substr(from - begin_, to - from);
}

const LogWindow::Piece& LogWindow::PieceAt(Position position) const {
  for (size_t i = last_piece_; i < last_piece_ + 2 && i + 1 < pieces_.size(); ++i) {
    if (pieces_[i].start <= position && position < pieces_[i + 1].start) {
      return pieces_[last_piece_ = i];
    }
  }
  const auto after = std::ranges::upper_bound(pieces_, position, {}, &Piece::start);
  last_piece_ = after == pieces_.begin() ? 0 : after - pieces_.begin() - 1;
  return pieces_[last_piece_];
}

std::pair<Position, Position> LogWindow::LineAround(Position position) const {
  const Piece& piece = PieceAt(position);
  return {piece.start, &piece == &pieces_.back() ? end() : (&piece + 1)->start};
}

Label LogWindow::LabelAt(Position position) const {
  // Where line breaks are lost, nothing else ends a label's reach.
  constexpr int64_t kReach = 400;
  const Piece& piece = PieceAt(position);
  return position - piece.start < kReach ? piece.label : Label();
}

// In wrapped text many different lines have the same width, and none is wider.
bool LogWindow::IsWrap(Position position) const {
  constexpr size_t kNarrowest = 40;
  constexpr ptrdiff_t kLinesAround = 40;
  const Piece& piece = PieceAt(position);
  if (piece.start != position || piece.width_before < kNarrowest) return false;
  const ptrdiff_t index = &piece - pieces_.data();
  std::set<std::string_view> endings;
  for (ptrdiff_t i = std::max<ptrdiff_t>(0, index - kLinesAround);
       i < std::min(index + kLinesAround, std::ssize(pieces_)); ++i) {
    // Widths are in bytes, so a progress bar's is too large.
    const bool is_ascii =
        i == 0 || std::ranges::all_of(Text(pieces_[i - 1].start, pieces_[i].start),
                                      [](char c) { return (c & 0x80) == 0; });
    if (pieces_[i].width_before > piece.width_before && is_ascii) return false;
    if (pieces_[i].width_before == piece.width_before) endings.insert(Before(pieces_[i].start, 8));
  }
  return endings.size() >= 3;
}

std::string LogWindow::Restored(Position from, Position to, std::string_view line_break) const {
  std::string text;
  for (Position at = std::max(from, begin_); at < std::min(to, end()); ++at) {
    if (!text.empty() && (Gap(at) & kSpace) != 0) {
      text += ' ';
    } else if (!text.empty() && StartsLine(at) && !IsWrap(at)) {
      text += line_break;
    }
    text += At(at);
  }
  return AsUtf8(text);
}

}  // namespace hangdog::explain
