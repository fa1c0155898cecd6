// Records a rank's calls and waits, however they were seen, and writes their events to the probe.
// It is native because it runs on every collective. recorder.py declares the same for Python.
//
// Ownership: all state below is written by this library alone. Python sees the fields that
// module.cc lists, and the tables, as read-only, and changes them through the functions. The one
// thing that Python writes, and this library only reads, is `callbacks`.
//
// Locking: every entry from Python holds the GIL, or a py::CriticalSection where there is none.
// Errors: as in python.h.
#ifndef HANGDOG_CLIENT_RANK_RECORDER_RECORDER_H_
#define HANGDOG_CLIENT_RANK_RECORDER_RECORDER_H_

#include <cstdint>

#include "client/rank/probe/probe.h"
#include "client/rank/recorder/python.h"

namespace hangdog::recorder {

namespace op = operation;

// Completion of capabilities.py.
enum class Completion : uint8_t { kUnknown, kWork, kStream };

// The calls that one backend of a process group gets. It holds no reference to torch's group, which
// must close its sockets when it is destroyed.
struct Group {
  static inline py::Object* type;

  // A tuple of global ranks.
  py::Object* ranks;
  // A row of capabilities.py, from which `completion` and `drops_empty_calls` are copied.
  py::Object* backend;
  // The Group of the calls on the CPU, if another backend gets them and numbers them; or None.
  py::Object* cpu_side;
  int64_t issued;
  int64_t finished;
  int32_t id;
  // How many pending calls are marked as overtaken.
  int32_t overtaken;
  Completion completion;
  bool drops_empty_calls;
  // These two are kept only on a stream.
  bool has_messages;
  bool knows_device;
};

struct Call {
  static inline py::Object* type;
  Group& group() const { return py::FieldsOf<Group>(group_object); }

  py::Object* group_object;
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
  // Its backend's Works tell when a call has ended.
  bool tracked;
  bool from_any;
  bool overtaken;
};

// The tables, which are dictionaries of Calls. A thread is its native id.
// By id: the collectives that are not known to have ended, oldest first.
inline py::Object* pending;
// By thread: the call whose wait() it is in.
inline py::Object* waiting;
// By thread, with None: it is in the wait() of a Work that is no known call's.
inline py::Object* waiting_unmatched;
// By thread: the call that torch has not returned from yet, or has refused.
inline py::Object* issuing;
// By thread: its last call, if that is off a stream and its Work cannot be polled.
inline py::Object* unpolled;

// The Python functions that do what is rare, by name: ddp_caller, define_site, is_completed,
// name_id, note_device, note_exception, note_unknown, reduce_op_id, report_failure, role_of and
// timeout_ms.
inline py::Object* callbacks;
// The probe's hangdog_probe_record.
inline void (*record_event)(const HangdogEvent*);

template <typename... Arguments>
py::Ref Callback(py::Object* name, Arguments*... arguments) {
  const py::Ref function = py::Find(callbacks, name);
  return py::Invoke(function ? *function : py::none, arguments...);
}

bool Init();
// For a forked child, whose calls and threads are the parent's.
bool ResetAfterFork();
// The present thread, as a key of the tables.
py::Ref ThreadKey();

// `cpu_backend` is None unless the calls on the CPU go to another backend.
py::Ref NewGroup(py::Object* ranks, py::Object* backend, py::Object* cpu_backend);
// A barrier has no tensor that would tell which side of its group it is for.
void SetBarrierOnCpu(bool on_cpu);

// Records a call that this thread is about to issue. None if the backend will drop it. `tensors`
// are those whose elements all ranks must agree on. `peer` is a rank of the group, or -1.
py::Ref Begin(Group& group, uint8_t operation, py::Object* tensors, int64_t peer, int32_t tag,
              uint32_t reduce_op);
// Gives a call the Work that torch has returned for it, which may be None.
bool Issued(Call& call, py::Object* work);
// For a call that torch has refused, as for a wrong argument. The peers never see it.
void Retract(Call& call);
// Ends a pending call if it is complete, and no thread waits for it.
bool Retire(Call& call);
// `completed` is false if the call is only no longer followed.
void End(Call& call, bool completed);
int64_t LastCallId();

// Has a wait on `work` count as one for `call`.
bool MapWork(py::Object* work, Call& call);
// None if it is no call's.
py::Ref CallOf(py::Object* work);
// `timeout_ms` is the wait's own, or 0. `work` may be None.
bool BeginWait(Call& call, int32_t timeout_ms);
bool EndWait(Call& call, py::Object* work, int32_t timeout_ms, bool failed);
// Records the present waits again, in case the agent has lost their events.
void RepeatWaits();

// What Python has deduced, and nothing has seen.
// A collective, which stays pending until End. With no `thread`, its end is never known.
py::Ref InferCall(Group& group, uint8_t operation, int32_t thread, uint32_t site, uint8_t origin);
// `spins` says that the thread does nothing but poll the call, so that the wait is certain.
void InferWait(Call& call, int32_t thread, uint32_t site, bool spins, bool guessed);
void EndInferredWait(int32_t thread, bool spins);
// Stands for an unknown call of the latest group. None if there is none, or if that is on a stream,
// where the agent reads waits from the counts.
py::Ref UnmatchedCall();

// For each forward pass of DDP that expects a backward pass.
void BeginDdpPass();
// How many all_reduces DDP has made since.
int64_t DdpReductions();

// A collective in a `finally` or `except` block can hang with the real error unprinted.
bool NoteExceptionInFlight();
// Has it noted again, for when the probe is opened anew.
void ClearExceptionInFlight();

}  // namespace hangdog::recorder

#endif  // HANGDOG_CLIENT_RANK_RECORDER_RECORDER_H_
