// Notes how the process ends, so that one that dies of a peer's death is not blamed.
#ifndef HANGDOG_CLIENT_RANK_NATIVE_ENDINGS_H_
#define HANGDOG_CLIENT_RANK_NATIVE_ENDINGS_H_

namespace hangdog::native {

// Adds an exit handler, and a terminate handler that goes on to the present one. Only the first
// call does anything.
void WatchEndings();

}  // namespace hangdog::native

#endif  // HANGDOG_CLIENT_RANK_NATIVE_ENDINGS_H_
