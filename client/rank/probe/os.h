// All that the probe needs of the operating system. Functions that can fail return 0 or an errno.
#ifndef HANGDOG_CLIENT_RANK_PROBE_OS_H_
#define HANGDOG_CLIENT_RANK_PROBE_OS_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace hangdog::probe::os {

// As Header::pid_namespace.
uint64_t PidNamespace();
int32_t ProcessId();
int32_t ParentId();
int32_t ThreadId();
int64_t MonotonicNanoseconds();
void SleepMilliseconds(int milliseconds);
// As that, but may return sooner once `flag` is not 0 and Wake has been called.
void SleepUnless(std::atomic<uint32_t>& flag, int milliseconds);
void Wake(std::atomic<uint32_t>& flag);

// Maps a new file of `size` bytes that the agent cannot see yet. Space is set aside for the first
// `reserved`, since a write to a mapping on a full disk would kill the process.
int CreateSharedFile(const char* run_dir, size_t size, size_t reserved, void** mapping);

// Shows that file to the agent.
int PublishSharedFile(const char* run_dir);

// Sets space aside for the whole file.
int ReserveSharedFile(size_t size);

void UnmapSharedFile(void* mapping, size_t size);

// Learns which process is the agent, for AdmitAgent here and in forked children.
void FindAgent(const char* run_dir);

// Lets the agent read this process's stacks, in place of any other tracer that it has named.
void AdmitAgent();

// Whether MPI or UCX is loaded. They name a tracer so that ranks can read each other's memory.
bool HasLibraryThatNamesTracer();

// A forked child has neither the mapping nor the threads; `handler` is called in it.
void OnFork(void (*handler)());

// Runs `body` on a thread that takes none of the program's signals.
int StartThread(void (*body)(), int dump_signal);

// Raises the dump signal in that thread, unless the program has since changed its handler.
void RaiseDumpSignal();

}  // namespace hangdog::probe::os

#endif  // HANGDOG_CLIENT_RANK_PROBE_OS_H_
