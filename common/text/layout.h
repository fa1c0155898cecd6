// Lays text out for a terminal. Whatever comes from a job passes through Sanitized on its way
// there.
#ifndef HANGDOG_COMMON_TEXT_LAYOUT_H_
#define HANGDOG_COMMON_TEXT_LAYOUT_H_

#include <string>
#include <string_view>
#include <vector>

namespace hangdog {

using Lines = std::vector<std::string>;

inline constexpr size_t kColumns = 100;

// `text` as one line of valid UTF-8, with no escape sequence and no control character.
std::string Sanitized(std::string_view text);

// The number of characters in valid UTF-8.
size_t Width(std::string_view text);

// `text`, or its start and "..." if it has more than `width` characters.
std::string Shortened(std::string text, size_t width);

// Sanitized lines of up to kColumns. A word or a path that is longer gets a line to itself.
Lines Wrap(std::string_view text, std::string_view first_indent, std::string_view indent);

// Indented lines, one for each row of cells, with `gap` spaces between the aligned columns. An
// empty column is left out, and a cell wider than `max_width` pushes aside only the rest of its own
// row. The cells may hold colour codes.
Lines Columns(const std::vector<std::vector<std::string>>& rows, size_t gap, size_t max_width);

void Append(Lines more, Lines& lines);

// The paragraphs that are not empty, with a blank line between them and a line break at the end.
std::string Paragraphs(const std::vector<Lines>& paragraphs);

}  // namespace hangdog

#endif  // HANGDOG_COMMON_TEXT_LAYOUT_H_
