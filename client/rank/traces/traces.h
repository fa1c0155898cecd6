// Has Python's stacks written to a file from a signal handler, for the adapter's traces.py.
//
// faulthandler does the writing, but is not left to itself. It would keep a descriptor that the
// program may close and use again, and it puts back old handlers over those of other runtimes.
#ifndef HANGDOG_CLIENT_RANK_TRACES_TRACES_H_
#define HANGDOG_CLIENT_RANK_TRACES_TRACES_H_

#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming): the C interface.
#pragma GCC visibility push(default)
extern "C" {

// Names this process's file; an empty path is none. It is open only during a dump, as `descriptor`.
// If the program has that number then, there is no dump.
void hangdog_traces_set_file(const char* path, int descriptor);

// The address of a signal's handler; 0 is the default action.
uintptr_t hangdog_traces_handler(int signal);

// Remembers the signal's action and this thread's alternate stack, for one of the next two.
void hangdog_traces_save(int signal);
// Follows faulthandler.register: from now on the signal dumps to the file.
void hangdog_traces_adopt(int signal);
// Follows faulthandler.unregister: gives the signal back to its owner.
void hangdog_traces_restore(int signal);

// Has `signal` dump as the adopted `dump_signal` does, and then take its present course, which must
// be one that ends the process.
void hangdog_traces_catch(int signal, int dump_signal);
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

#endif  // HANGDOG_CLIENT_RANK_TRACES_TRACES_H_
