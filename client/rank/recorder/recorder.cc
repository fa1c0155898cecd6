#include "client/rank/recorder/recorder.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "client/rank/recorder/callers.h"
#include "client/rank/recorder/streams.h"
#include "client/rank/recorder/tensors.h"
#include "client/rank/recorder/waits.h"

namespace hangdog::recorder {
namespace {

using py::FieldsOf;
using py::Object;
using py::ObjectOf;
using py::Ref;

// A call is overtaken once it trails a finished call of its group by this many.
constexpr int64_t kOvertakenBy = 16;
// An overtaken call is stuck in one of gloo's few threads. If there are more, their Works are of a
// kind that never says it is complete, and to hold those would hold ever more tensors.
constexpr int32_t kMaxOvertaken = 6;

thread_local int32_t thread_id;

int32_t last_group_id;
int64_t last_call_id;

int32_t GlobalRank(const Group& group, int64_t rank) {
  if (rank < 0 || rank >= py::PyTuple_Size(group.ranks)) return -1;
  return static_cast<int32_t>(py::PyLong_AsLongLong(py::PyTuple_GetItem(group.ranks, rank)));
}

bool AddPending(Call& call) {
  call.is_pending = pending.Append(call.id(), ObjectOf(call));
  return call.is_pending;
}

bool RetireOldest() {
  // They are all taken first, since retiring one lets the watcher's thread change the table.
  std::array<Ref, kOldest> oldest;
  for (size_t i = 0; i < std::min(kOldest, pending.size()); ++i) {
    oldest[i] = Ref::Share(pending[i].value);
  }
  return std::ranges::all_of(
      oldest, [](const Ref& call) { return !call || Retire(FieldsOf<Call>(*call)); });
}

// The group whose sequence the call is part of. Neither backend knows of the other's calls.
Group* SideFor(Group& group, int operation, Object* tensor) {
  if (group.cpu_side == py::none) return &group;
  std::optional on_cpu =
      operation == op::kBarrier ? hints.barrier_on_cpu : operation == op::kMonitoredBarrier;
  if (tensor != nullptr && operation != op::kBarrier)
    on_cpu = py::AsBool(py::Get(tensor, names::is_cpu));
  if (!on_cpu) return nullptr;
  return *on_cpu ? &FieldsOf<Group>(group.cpu_side) : &group;
}

// Works out how the call's end will be known.
bool Track(Call& call) {
  // A reduce_scatter's Work on gloo looks unfinished even after its wait, and so may any new kind.
  if (!call.tracked || call.operation() == op::kReduceScatter ||
      call.operation() == op::kUnspecified) {
    call.event.flags |= HANGDOG_FLAG_UNTRACKED;
    return unpolled.Put(call.event.thread, ObjectOf(call));
  }
  unpolled.Drop(call.event.thread);
  return true;
}

bool IsUnpolled(Call& call) { return unpolled.Has(call.event.thread, ObjectOf(call)); }

}  // namespace

bool Init() {
  by_work = py::PyDict_New();
  callbacks = py::PyDict_New();
  return py::PyErr_Occurred() == nullptr && InitWaits();
}

bool ReportFailure() {
  if (py::PyErr_ExceptionMatches(py::exception_class) == 0) return false;
  py::SavedError error;
  if (Callback(names::report_failure, error.Instance())) return true;
  if (py::PyErr_ExceptionMatches(py::exception_class) == 0) return false;
  py::PyErr_Clear();
  return true;
}

void ResetAfterFork() {
  thread_id = 0;
  hints = {};
  ResetStreams();
  // Destroying a Work could touch the parent's connections.
  for (Table* table : {&pending, &waiting, &waiting_unmatched, &issuing, &unpolled, &awaitable,
                       &blocks, &past_pre_hook}) {
    table->Abandon();
  }
  py::PyDict_Clear(by_work);
}

int32_t ThisThread() {
  if (thread_id == 0) thread_id = static_cast<int32_t>(py::PyThread_get_thread_native_id());
  return thread_id;
}

Ref NewGroup(Object* ranks, Object* backend, Object* cpu_backend) {
  const int32_t id = ++last_group_id;
  const auto completion = py::AsInt(py::Get(backend, names::completion));
  if (!completion || py::PyTuple_Size(ranks) < 0) return {};
  Ref cpu_side =
      cpu_backend == py::none ? Ref::Share(py::none) : NewGroup(ranks, cpu_backend, py::none);
  Ref group(cpu_side ? py::PyType_GenericAlloc(Group::type, 0) : nullptr);
  if (!group) return {};
  FieldsOf<Group>(*group) = {.ranks = Ref::Share(ranks).Release(),
                             .backend = Ref::Share(backend).Release(),
                             .cpu_side = cpu_side.Release(),
                             .id = id,
                             .completion = static_cast<Completion>(*completion),
                             .device = -1};
  return group;
}

void SetHints(bool barrier_on_cpu, int32_t barrier_gpu, bool even) {
  hints = {barrier_on_cpu, barrier_gpu, even, std::nullopt};
}

bool SetSplits(uint32_t rank, Object* sent, Object* expected) {
  Splits splits;
  for (uint32_t peer = 0; peer < py::PyList_Size(sent); ++peer) {
    const auto out = py::AsInt(Ref::Share(py::PyList_GetItem(sent, peer)));
    const auto in = out ? py::AsInt(Ref::Share(py::PyList_GetItem(expected, peer))) : std::nullopt;
    if (!in) return false;
    splits.Add(rank, peer, *out);
    splits.Add(peer, rank, -*in);
  }
  hints.splits = splits;
  return py::PyErr_Occurred() == nullptr;
}

Ref Begin(Group& group, int kind, Object* tensors, int64_t peer, int32_t tag, uint32_t reduce_op) {
  if (pending.size() > 0 && !RetireOldest()) return {};
  const int32_t thread = ThisThread();
  // No hook runs after a call that torch refuses.
  if (const Ref refused = issuing.Find(thread)) Retract(FieldsOf<Call>(*refused));
  const uint8_t operation = OperationIn(kind);
  const auto measured = Measure(tensors);
  Group* side = measured ? SideFor(group, operation, *measured->first) : nullptr;
  if (side == nullptr) return {};
  HangdogEvent event = {
      .type = HANGDOG_EVENT_CALL,
      .thread = thread,
      .tag = tag,
      .signature = {.operation = operation,
                    .peer = GlobalRank(group, peer),
                    // The shards of an all_to_all may be uneven.
                    .elements = operation == op::kAllToAll ? -1 : measured->elements,
                    .dtype = measured->dtype,
                    .reduce_op = reduce_op}};
  if (!Attribute(event, side->on_stream()) || !NoteExceptionInFlight()) return {};
  if (last_group != ObjectOf(*side)) py::Replace(last_group, Ref::Share(ObjectOf(*side)));
  if (side->on_stream()) return BeginOnStream(*side, event, kind, tensors, *measured);
  Number(*side, event);
  Ref object = NewCall(*side, event);
  if (!object || !issuing.Put(thread, *object)) return {};
  Call& call = FieldsOf<Call>(*object);
  call.from_any = operation == op::kRecv && peer < 0;
  if (!Track(call)) return {};
  Record(call);
  return object;
}

bool Issued(Call& call, Object* work) {
  issuing.Drop(ThisThread());
  if (call.group().on_stream()) return IssuedOnStream(call, work);
  if (work == py::none) {
    if (call.tracked) Finish(call, 0);
    return true;
  }
  // A send or recv ends only in its wait, and dropping its Work cancels it: never hold one.
  if (!call.tracked || call.event.number == 0 || IsUnpolled(call)) return MapWork(work, call);
  if (pending.size() >= kOldest && !MapWork(work, call)) return false;
  py::Replace(call.work, Ref::Share(work));
  return AddPending(call);
}

bool IssuedUnseen(Call& call) {
  if (call.group().on_stream() || !call.tracked) return Issued(call, py::none);
  issuing.Drop(ThisThread());
  Finish(call, HANGDOG_FLAG_UNTRACKED);
  return unpolled.Put(call.event.thread, ObjectOf(call));
}

void Retract(Call& call) {
  for (const int32_t thread : {ThisThread(), call.event.thread}) {
    if (issuing.Has(thread, ObjectOf(call))) issuing.Drop(thread);
  }
  if (call.group().on_stream()) {
    RetractOnStream(call);
  } else {
    Unnumber(call);
  }
}

bool Retire(Call& call) {
  if (call.work == nullptr || call.waiters > 0) return true;
  const Ref work = Ref::Share(call.work);
  const auto completed = py::AsBool(Callback(names::is_completed, *work));
  if (!completed) return false;
  if (*completed) Finish(call, 0);
  Group& group = call.group();
  // It has ended, here or meanwhile on another thread.
  if (call.work == nullptr || call.event.number + kOvertakenBy >= group.finished) return true;
  if (!std::exchange(call.overtaken, true)) ++group.overtaken;
  if (group.overtaken <= kMaxOvertaken) return true;
  if (!MapWork(*work, call)) return false;
  Finish(call, HANGDOG_FLAG_UNTRACKED);
  return true;
}

void End(Call& call, bool completed) { Finish(call, completed ? 0 : HANGDOG_FLAG_UNTRACKED); }

int64_t LastCallId() { return last_call_id; }

Ref InferCall(Group& group, uint8_t operation, int32_t thread, uint32_t site, uint8_t origin) {
  HangdogEvent event = {.type = HANGDOG_EVENT_CALL,
                        .flags = HANGDOG_FLAG_INFERRED,
                        .thread = thread,
                        .site = site,
                        .signature = {.operation = operation, .origin = origin}};
  if (thread == 0) event.flags |= HANGDOG_FLAG_UNTRACKED;
  if (origin == origin::kDdpBackward) CountDdpReduction(event);
  Number(group, event);
  Ref call = NewCall(group, event);
  if (!call || (thread != 0 && !AddPending(FieldsOf<Call>(*call)))) return {};
  record_event(&event);
  return call;
}

Ref NewCall(Group& group, const HangdogEvent& event) {
  Ref call(py::PyType_GenericAlloc(Call::type, 0));
  if (!call) return {};
  const bool tracked = group.completion == Completion::kWork;
  const bool is_all_to_all = event.signature.operation == op::kAllToAll;
  FieldsOf<Call>(*call) = {.event = event,
                           .splits = is_all_to_all ? hints.splits : std::nullopt,
                           .group_object = Ref::Share(ObjectOf(group)).Release(),
                           .tracked = tracked,
                           .wants_work = tracked};
  return call;
}

void Number(Group& group, HangdogEvent& event) {
  event.call = ++last_call_id;
  event.group = group.id;
  if (event.type == HANGDOG_EVENT_CALL && !event.signature.is_point_to_point()) {
    event.number = ++group.issued;
  }
}

void Record(const Call& call) {
  if (call.splits) {
    const HangdogEvent event = {
        .type = HANGDOG_EVENT_SPLITS,
        .call = call.event.call,
        .number = call.splits->surplus,
        .signature = {.elements = static_cast<int64_t>(call.splits->checksum)}};
    record_event(&event);
  }
  record_event(&call.event);
}

void Finish(Call& call, uint16_t flags, int64_t source) {
  Group& group = call.group();
  if (std::exchange(call.is_pending, false)) pending.Drop(call.id());
  const Ref work(std::exchange(call.work, nullptr));
  if (IsUnpolled(call)) unpolled.Drop(call.event.thread);
  if (std::exchange(call.overtaken, false)) --group.overtaken;
  if ((flags & ~HANGDOG_FLAG_ENDS_WAIT) == 0)
    group.finished = std::max(group.finished, call.event.number);
  const HangdogEvent event = {.type = HANGDOG_EVENT_CALL_END,
                              .flags = flags,
                              .thread = ThisThread(),
                              .call = call.event.call,
                              .signature = {.peer = GlobalRank(group, source)}};
  record_event(&event);
}

void Unnumber(Call& call) {
  if (std::exchange(call.retracted, true)) return;
  Group& group = call.group();
  const int64_t number = call.event.number;
  const bool is_last = number == 0 || number == group.issued;
  if (is_last && number != 0) --group.issued;
  Finish(call, HANGDOG_FLAG_FAILED | (is_last ? HANGDOG_FLAG_RETRACTED : 0));
}

}  // namespace hangdog::recorder
