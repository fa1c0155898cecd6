// The fixed words of overview.proto and view.proto.
#ifndef HANGDOG_SERVER_STATUS_STATES_H_
#define HANGDOG_SERVER_STATUS_STATES_H_

#include <array>

namespace hangdog::status {

namespace rank_state {
inline constexpr char kStarting[] = "starting";
inline constexpr char kWorking[] = "working";
inline constexpr char kWaiting[] = "waiting";
inline constexpr char kIdle[] = "idle";
inline constexpr char kFrozen[] = "frozen";
inline constexpr char kFinished[] = "finished";
inline constexpr char kFailed[] = "failed";
inline constexpr char kMissing[] = "missing";
inline constexpr char kLost[] = "lost";
inline constexpr std::array kAll = {kStarting, kWorking, kWaiting, kIdle, kFrozen,
                                    kFinished, kFailed,  kMissing, kLost};
}  // namespace rank_state

namespace job_state {
inline constexpr char kStarting[] = "starting";
inline constexpr char kRunning[] = "running";
inline constexpr char kWarning[] = "warning";
inline constexpr char kFatal[] = "fatal";
inline constexpr char kEnded[] = "ended";
inline constexpr std::array kAll = {kStarting, kRunning, kWarning, kFatal, kEnded};
}  // namespace job_state

}  // namespace hangdog::status

#endif  // HANGDOG_SERVER_STATUS_STATES_H_
