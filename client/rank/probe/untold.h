#ifndef HANGDOG_CLIENT_RANK_PROBE_UNTOLD_H_
#define HANGDOG_CLIENT_RANK_PROBE_UNTOLD_H_

namespace hangdog::probe {

// An empty file that is made with the run folder. Of the processes that can have no ring, the one
// that removes it tells the user. Unlike making a file, that works on a full disk.
inline constexpr char kUntoldFile[] = "untold";

}  // namespace hangdog::probe

#endif  // HANGDOG_CLIENT_RANK_PROBE_UNTOLD_H_
