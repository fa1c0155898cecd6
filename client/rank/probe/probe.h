// The probe: how a process tells the agent what it does. It writes to a file that both have
// mapped, so the record outlives a held GIL, SIGSTOP and SIGKILL.
//
// After hangdog_probe_open, no function blocks, allocates or fails, and any thread may call them.
// In a process that has not opened the probe, a forked child included, they do nothing.
#ifndef HANGDOG_CLIENT_RANK_PROBE_PROBE_H_
#define HANGDOG_CLIENT_RANK_PROBE_PROBE_H_

// NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): a C interface.
#include <stddef.h>
#include <stdint.h>

#include "proto/util/signature.h"

extern "C" {

#pragma GCC visibility push(default)

enum HangdogEventType {
  // Sets every field.
  HANGDOG_EVENT_CALL = 1,
  // Sets `call`. For a recv from any source, the signature's peer is the source that it found.
  HANGDOG_EVENT_CALL_END = 2,
  // Sets `call`, `thread`, `site`, and `tag` to the wait's own timeout in milliseconds, or 0.
  HANGDOG_EVENT_WAIT = 3,
  // Sets `thread`.
  HANGDOG_EVENT_WAIT_END = 4,
  // What is queued on `stream` from now on runs only after `call`, an async one on a GPU.
  HANGDOG_EVENT_STREAM_WAIT = 10,
  // Comes before the CALL of an all_to_all, and sets `call`. `number` is the surplus of its Splits,
  // and the signature's elements are their checksum.
  HANGDOG_EVENT_SPLITS = 11,
  // From hangdog_probe_step. Sets `thread`, `tag` to the source, and `number` to its count.
  HANGDOG_EVENT_STEP = 12,
  // From hangdog_probe_mark. Sets `thread`, `number`, and `tag` to the mark.
  HANGDOG_EVENT_MARK = 13,

  // From inside NCCL. `group` is a communicator, a peer is one of its ranks, and `call` is unique
  // only among these events.
  // As CALL. Calls that are launched together have the same `site`, which rises with each launch.
  HANGDOG_EVENT_QUEUED = 5,
  // These two set `group` and `call`.
  HANGDOG_EVENT_STARTED = 6,
  HANGDOG_EVENT_COMPLETED = 7,
  // Sets `group` and the operation. It lasts until the communicator's next QUEUED or LAUNCHED.
  HANGDOG_EVENT_LAUNCHING = 8,
  HANGDOG_EVENT_LAUNCHED = 9,
};

enum HangdogEventFlag {
  // The call or wait was deduced, not seen.
  HANGDOG_FLAG_INFERRED = 1,
  // The thread may be waiting for another of its calls.
  HANGDOG_FLAG_GUESSED = 2,
  HANGDOG_FLAG_FAILED = 4,
  // The call's end will not be reported.
  HANGDOG_FLAG_UNTRACKED = 8,
  // The call returns once it is queued on a GPU.
  HANGDOG_FLAG_ON_DEVICE = 16,
  // For the end of a call that was refused before it was issued: its number is free again.
  HANGDOG_FLAG_RETRACTED = 32,
  // The first of the calls that DDP makes in one backward pass. It waits only after the last.
  HANGDOG_FLAG_OPENS_PASS = 64,
  // For a call on a GPU: its stream waits for it, as after a STREAM_WAIT.
  HANGDOG_FLAG_SYNCHRONOUS = 128,
  // It is launched with the call that its thread recorded last, in no order.
  HANGDOG_FLAG_BATCHED = 256,
  // It went into a CUDA graph, so it is counted and compared, but was not queued.
  HANGDOG_FLAG_CAPTURED = 512,
  // For a wait in a call on a GPU: it lasts until the peers have made the call, since that sets up
  // their communicator. Any other lasts until the GPU has completed the call.
  HANGDOG_FLAG_CONNECTS = 1024,
  // For the end of a call: it is the WAIT_END of `thread` too, which spares most calls an event.
  HANGDOG_FLAG_ENDS_WAIT = 2048,
};

enum HangdogStepSource {
  // No step, but another sign that the process has not stalled.
  HANGDOG_STEP_NONE = 0,
  HANGDOG_STEP_LOADER = 1,
  HANGDOG_STEP_OPTIMIZER = 2,
};

// The bounds of the parts of a step that are timed, but on which no verdict rests.
enum HangdogMark {
  HANGDOG_MARK_LOADING = 1,
  // With the loader's num_workers. It does not come for a loader that has run out.
  HANGDOG_MARK_LOADED = 2,
  HANGDOG_MARK_DDP_WAITS = 3,
  HANGDOG_MARK_DDP_WAITED = 4,
};

// `site` and `group` are ids that earlier notes defined; 0 is unknown.
struct HangdogEvent {
  uint8_t type = 0;
  uint16_t flags = 0;
  int32_t thread = 0;
  // Unique in the process, and rising.
  uint64_t call = 0;
  uint32_t site = 0;
  int32_t tag = 0;
  uint32_t group = 0;
  // For a call on a GPU: a number for the caller's current stream, whose work it runs after. 0 if
  // that is unknown.
  uint32_t stream = 0;
  // A collective's number in its group, from 1.
  int64_t number = 0;
  hangdog::CallSignature signature;
};
static_assert(sizeof(HangdogEvent) == 64);

// Makes this process's file in the run folder, with room for about `note_bytes` of unread notes.
// Returns 0, or an errno value. Call it from one thread only.
int hangdog_probe_open(const char* run_dir, size_t note_bytes);

// For a native adapter: opens the probe for the run that HANGDOG_RUN_DIR names, with events and the
// heartbeat, unless another adapter has. Returns 0, or an errno value: ENOENT if there is no run.
// Any thread may call it.
int hangdog_probe_open_native(void);

// What the names of this process's other files in the run folder begin with, once it has opened the
// probe. A pid would not do, since each PID namespace has its own.
const char* hangdog_probe_name(void);

// Lets the agent of the run that HANGDOG_RUN_DIR names read this process's stacks where Yama would
// forbid it. That replaces any tracer that the program has named, so call it before the program
// runs.
void hangdog_probe_admit_agent(void);

// Lets the probe be opened anew, for another run. If the heartbeat was started, the old file stays
// mapped, for the sake of any thread that is still writing to it. Otherwise none may be.
void hangdog_probe_close(void);

// Makes room for events, which only a process that trains needs. Returns 0, or an errno value.
int hangdog_probe_enable_events(void);

// Starts the thread that writes the heartbeat. When the agent asks, it raises `dump_signal` in
// itself, provided that the signal still has the handler that it has now; 0 is none.
// Returns 0, or an errno value.
int hangdog_probe_start_heartbeat(int dump_signal);

// Ends that thread at once, and withdraws the heartbeat and the tick, so that their absence is no
// sign of a hang. Returns the thread's id, since it takes a moment to go. Returns 0 if there is
// none, or if a native adapter relies on it.
int32_t hangdog_probe_stop_heartbeat(void);

// Writes a Note of note.proto, as JSON.
void hangdog_probe_note(const char* json, size_t size);

void hangdog_probe_record(const HangdogEvent* event);

// For an adapter in an interpreter, to show that the interpreter still runs. `site` is where its
// main thread is, and `progress` rises whenever that is somewhere new. Returns how many times the
// agent has asked for the interpreter's stacks.
uint64_t hangdog_probe_tick(uint32_t site, uint64_t progress);

// Counts a step of a HangdogStepSource. With no room for events, it is not timed.
void hangdog_probe_step(int source);

// Records a HangdogMark for this thread. `number` is 0, unless the mark says.
void hangdog_probe_mark(int mark, int number);

// Adds to the time that the training thread is estimated to have spent in waits that are not timed.
void hangdog_probe_add_sampled_wait(double seconds);

// For a DataLoader worker, as Process.fetching_share of job.proto.
void hangdog_probe_set_fetching(double share);

// Of all sources together.
int64_t hangdog_probe_count_steps(void);

#pragma GCC visibility pop
}
// NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size)

#endif  // HANGDOG_CLIENT_RANK_PROBE_PROBE_H_
