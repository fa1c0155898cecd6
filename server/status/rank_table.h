// A picture's sets of ranks as a table for the terminal.
#ifndef HANGDOG_SERVER_STATUS_RANK_TABLE_H_
#define HANGDOG_SERVER_STATUS_RANK_TABLE_H_

#include <string>

#include "hangdog/v1/picture.pb.h"
#include "server/render/layout.h"

namespace hangdog::status {

// With a line of headings. A column that would be empty is left out.
render::Lines RankTable(const v1::Picture& picture, bool colour);

// `text` in the colour of a rank's or a job's state, if there is to be colour.
std::string Painted(const std::string& text, const std::string& state, bool colour);

}  // namespace hangdog::status

#endif  // HANGDOG_SERVER_STATUS_RANK_TABLE_H_
