// A picture's sets of ranks as a table for the terminal.
#ifndef HANGDOG_SERVER_VIEW_RANK_TABLE_H_
#define HANGDOG_SERVER_VIEW_RANK_TABLE_H_

#include <string>

#include "hangdog/v1/picture.pb.h"
#include "server/report/layout.h"

namespace hangdog::view {

// With a line of headings. A column that would be empty is left out.
report::Lines RankTable(const v1::Picture& picture, bool colour);

// `text` in the colour of a rank's or a job's state, if there is to be colour.
std::string Painted(const std::string& text, const std::string& state, bool colour);

}  // namespace hangdog::view

#endif  // HANGDOG_SERVER_VIEW_RANK_TABLE_H_
