// Tells the user's frames from those of torch, Python and other installed packages.
#ifndef HANGDOG_CLIENT_AGENT_EVENTS_USER_CODE_H_
#define HANGDOG_CLIENT_AGENT_EVENTS_USER_CODE_H_

#include <string>
#include <vector>

#include "hangdog/v1/incident.pb.h"

namespace hangdog::agent {

using Frames = google::protobuf::RepeatedPtrField<v1::Frame>;

// Sets Frame.user_code in a stack, innermost frame first. If the user's own program is an installed
// package, its frames count. Also drops hangdog's frames, and those that a forked child inherited.
// `library_roots` are as Note.Hello gives them: hangdog's folder comes first.
void MarkUserCode(const std::vector<std::string>& library_roots, Frames& frames);

// The same for a stack of a C or C++ program, as ReadNativeStacks has marked it: takes the mark off
// what libraries have compiled into the user's binaries.
void NarrowNativeUserCode(Frames& frames);

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_EVENTS_USER_CODE_H_
