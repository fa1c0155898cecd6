#ifndef HANGDOG_CLIENT_RANK_RECORDER_RECORDER_H_
#define HANGDOG_CLIENT_RANK_RECORDER_RECORDER_H_

// The ledger of a rank's calls and waits, whichever way they were seen. It writes their events to
// the probe. This is the adapter's work on every collective, which is why it is not in Python.
// ledger.py declares what Python sees of it.

#include <cstdint>
#include <optional>

#include "client/rank/recorder/python.h"
#include "proto/util/signature.h"

namespace hangdog::recorder {

using namespace operation;  // NOLINT(google-build-using-namespace)
inline constexpr int kUnknown = operation::kUnspecified;

// The fields of a `GroupCounts`.
struct Group {
  int64_t issued;
  int64_t finished;
  int32_t id;
  // How many pending calls are marked as overtaken.
  int32_t overtaken;
  // Whether a Work tells of its call's end.
  bool on_host;
  // Calls on the CPU go to another backend, and are numbered apart.
  bool has_cpu_side;
  // The backend sends nothing for a collective with no elements.
  bool drops_empty_calls;
  bool has_messages;
  bool knows_device;
};

// The fields of a `Call`.
struct Call {
  py::Object* group;
  // `id`, as a key of `pending`.
  py::Object* key;
  // Null unless the call is pending and can be polled.
  py::Object* work;
  int64_t id;
  int64_t number;
  int32_t thread;
  uint32_t site;
  int32_t origin;
  // How many threads are in its wait().
  int32_t waiters;
  // Of its latest wait.
  uint32_t wait_site;
  int32_t timeout_ms;
  uint8_t operation;
  bool tracked;
  bool from_any;
  bool overtaken;
};

inline py::Object* group_type;
inline py::Object* call_type;

// Dictionaries, which ledger.py describes.
inline py::Object* pending;
inline py::Object* waiting;
inline py::Object* waiting_unmatched;
inline py::Object* issuing;
inline py::Object* unpolled;
inline py::Object* by_work;

bool InitLedger();
void DestroyCall(py::Object* call);

// The present thread's native id.
int32_t ThisThread();
// As a key of the dictionaries.
py::Ref ThreadKey(int32_t thread = ThisThread());
// For the only thread of a forked child.
void ForgetThread();

struct Arguments {
  int operation = 0;
  // Those whose elements all ranks must agree on: null, a tensor, or lists of them to any depth.
  py::Object* tensors = nullptr;
  // A rank of the group.
  int64_t peer = -1;
  int32_t tag = 0;
  uint32_t reduce_op = 0;
};

// Makes a call, and records nothing.
py::Ref NewCall(py::Object* group, int64_t number, int32_t thread, uint32_t site, int origin);
// The id of the newest call.
int64_t LastCallId();
// The group of the newest call, or None.
py::Ref LastGroup();

// Records a call that this thread is about to issue. None if the backend will drop it.
py::Ref Begin(py::Object* group, Arguments arguments);
// Ties a call to the Work that torch has returned for it, which may be None.
bool Issued(py::Object* call, py::Object* work);
// For a call that torch has refused, as for a wrong argument. The peers never see it.
bool Retract(py::Object* call);
bool End(py::Object* call, int flags, int64_t source = -1);
// Ends a pending call if it is complete, and no thread waits for it.
bool Retire(py::Object* call);

// Has a wait on `work` count as one for `call`.
bool Tie(py::Object* work, py::Object* call);
// None if it is no call's.
py::Ref CallOf(py::Object* work);
// `timeout_ms` is the wait's own, or 0. `work` may be None.
bool BeginWait(py::Object* call, int32_t timeout_ms);
bool EndWait(py::Object* call, py::Object* work, int32_t timeout_ms, bool failed);
// Records a wait that was deduced.
void RecordWait(py::Object* call, int32_t thread, uint32_t site, int flags);
// Records the present waits again, in case the agent has lost their events.
void RepeatWaits();

// A collective in a `finally` or `except` block can hang with the real error unprinted.
bool NoteExceptionInFlight();

}  // namespace hangdog::recorder

#endif  // HANGDOG_CLIENT_RANK_RECORDER_RECORDER_H_
