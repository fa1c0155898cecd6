#include "client/rank/recorder/recorder.h"

#include <algorithm>
#include <array>
#include <utility>

#include "client/rank/recorder/callers.h"
#include "client/rank/recorder/links.h"
#include "client/rank/recorder/tensors.h"

namespace hangdog::recorder {
namespace {

using py::FieldsOf;
using py::Object;
using py::Ref;

// A call is overtaken once it trails a finished call of its group by this many.
constexpr int64_t kOvertakenBy = 16;
// An overtaken call is stuck in one of gloo's few threads. If there are more, their Works are of a
// kind that never says it is complete, and to hold those would hold ever more tensors.
constexpr int32_t kMostOvertaken = 6;
// Of the pending calls, so many of the oldest are polled at each new call, and searched for a Work.
constexpr py::Size kOldest = 8;

thread_local int32_t thread_id;
// Only compared, never followed.
thread_local const Object* exception_in_flight;

int64_t last_call_id;
// Owned, or null.
Object* last_group;
// by_work.pop, for the weak references that are its keys.
Object* untie;

std::optional<int64_t> GlobalRank(Object* group, int64_t rank) {
  if (rank < 0) return -1;
  return py::AsInt(py::InvokeMethod(group, names::global_rank, *py::Int(rank)));
}

bool RetireOldest() {
  // They are all taken first, since retiring one lets the watcher's thread change the table.
  std::array<Ref, kOldest> oldest;
  py::Size position = 0;
  for (Ref& place : oldest) {
    Object* call = nullptr;
    if (py::PyDict_Next(pending, &position, nullptr, &call) == 0) break;
    place = Ref::Share(call);
  }
  return std::ranges::all_of(oldest, [](const Ref& call) { return !call || Retire(*call); });
}

// Sets the event's thread, site and origin.
bool Attribute(HangdogEvent& event) {
  std::optional<Caller> caller = FindUser(py::PyEval_GetFrame());
  if (!caller) return false;
  if (event.signature.operation == kAllReduce && (!caller->frame || caller->origin == kBackward)) {
    const auto armed = py::AsBool(py::Get(links::ddp_state, names::armed));
    if (!armed) return false;
    if (*armed && !caller->frame) {
      // On a GPU, backward runs on a thread of its own, with no Python.
      const Ref found = py::Invoke(links::ddp_caller);
      Object* frame = nullptr;
      if (!found || py::PyArg_ParseTuple(*found, "iO", &event.thread, &frame) == 0) return false;
      caller = FindUser(frame);
      if (!caller) return false;
    }
    if (*armed && caller->origin == kBackward) {
      caller->origin = kDdpBackward;
      const auto before = py::AsInt(py::Get(links::ddp_state, names::reductions));
      const Ref after = before ? py::Int(*before + 1) : Ref();
      if (!after || py::PyObject_SetAttr(links::ddp_state, names::reductions, *after) != 0) {
        return false;
      }
      if (*before == 0) event.flags |= HANGDOG_FLAG_OPENS_PASS;
    }
  }
  const auto site = SiteOf(*caller->frame);
  event.site = site.value_or(0);
  event.signature.origin = caller->origin;
  return site.has_value();
}

// The group whose sequence the call is part of.
Ref SideFor(Object* group, int operation, Object* tensor) {
  if (!FieldsOf<Group>(group).has_cpu_side) return Ref::Share(group);
  return py::InvokeMethod(group, names::side_for, *py::Int(operation),
                          tensor != nullptr ? tensor : py::none);
}

// Works out how the call's end will be known.
bool Track(Object* call_object, Object* tensor, HangdogEvent& event) {
  Call& call = FieldsOf<Call>(call_object);
  auto& group = FieldsOf<Group>(call.group);
  // With any backend but gloo, a Work says nothing of the device, and polling it can hang.
  call.tracked = group.on_host;
  // A reduce_scatter's Work on gloo looks unfinished even after its wait, and so may any new kind.
  if (call.tracked &&
      (event.signature.operation == kReduceScatter || event.signature.operation == kUnknown)) {
    event.flags |= HANGDOG_FLAG_UNTRACKED;
    return py::Put(unpolled, *ThreadKey(call.thread), call_object);
  }
  if (py::PyDict_Size(unpolled) > 0) py::Drop(unpolled, *ThreadKey(call.thread));
  if (call.tracked) return true;
  event.flags |= HANGDOG_FLAG_UNTRACKED | HANGDOG_FLAG_ON_DEVICE;
  event.tag = 0;  // NCCL ignores tags.
  group.has_messages = group.has_messages || call.number == 0;
  return group.knows_device || tensor == nullptr ||
         py::InvokeMethod(call.group, names::note_device, tensor);
}

bool IsUnpolled(Object* call) {
  return py::PyDict_Size(unpolled) > 0 &&
         *py::Find(unpolled, *ThreadKey(FieldsOf<Call>(call).thread)) == call;
}

// It names the call in full, since the agent may have lost that or let go of it.
HangdogEvent WaitEvent(const Call& call, int32_t thread) {
  return {.type = HANGDOG_EVENT_WAIT,
          .thread = thread,
          .call = static_cast<uint64_t>(call.id),
          .site = call.wait_site,
          .tag = call.timeout_ms,
          .group = static_cast<uint32_t>(FieldsOf<Group>(call.group).id),
          .number = call.number,
          .signature = {.operation = call.operation}};
}

}  // namespace

bool InitLedger() {
  for (Object** table : {&pending, &waiting, &waiting_unmatched, &issuing, &unpolled, &by_work}) {
    *table = py::PyDict_New();
    if (*table == nullptr) return false;
  }
  py::Turn::lock = py::PyDict_New();
  untie = py::Get(by_work, names::pop).Release();
  return py::Turn::lock != nullptr && untie != nullptr;
}

void DestroyCall(Object* call) {
  const Call& fields = FieldsOf<Call>(call);
  const std::array owned = {Ref(call_type), Ref(fields.group), Ref(fields.key), Ref(fields.work)};
  py::PyObject_Free(call);
}

int32_t ThisThread() {
  if (thread_id == 0) thread_id = static_cast<int32_t>(py::PyThread_get_thread_native_id());
  return thread_id;
}

Ref ThreadKey(int32_t thread) {
  // Most calls come from one thread.
  static int32_t last_thread;
  static Object* last_key;
  if (last_key == nullptr || thread != last_thread) {
    last_thread = thread;
    const Ref replaced(std::exchange(last_key, py::Int(thread).Release()));
  }
  return Ref::Share(last_key);
}

void ForgetThread() {
  thread_id = 0;
  exception_in_flight = nullptr;
}

Ref NewCall(Object* group, int64_t number, int32_t thread, uint32_t site, int origin) {
  const int64_t id = ++last_call_id;
  Ref key = py::Int(id);
  Ref call(key ? py::PyType_GenericAlloc(call_type, 0) : nullptr);
  if (!call) return {};
  FieldsOf<Call>(*call) = {.group = Ref::Share(group).Release(),
                           .key = key.Release(),
                           .id = id,
                           .number = number,
                           .thread = thread,
                           .site = site,
                           .origin = origin,
                           .tracked = true};
  return call;
}

int64_t LastCallId() { return last_call_id; }

Ref LastGroup() { return Ref::Share(last_group != nullptr ? last_group : py::none); }

Ref Begin(Object* group, Arguments arguments) {
  if (py::PyDict_Size(pending) > 0 && !RetireOldest()) return {};
  HangdogEvent event = {.type = HANGDOG_EVENT_CALL,
                        .thread = ThisThread(),
                        .tag = arguments.tag,
                        .signature = {.operation = static_cast<uint8_t>(arguments.operation),
                                      .reduce_op = arguments.reduce_op}};
  const Ref thread = ThreadKey();
  // No hook runs after a call that torch refuses.
  if (const Ref refused = py::Find(issuing, *thread); refused && !Retract(*refused)) return {};
  // The shards of an all_to_all may be uneven.
  const auto tensors = Measure(arguments.tensors, arguments.operation != kAllToAll);
  const Ref side = tensors ? SideFor(group, arguments.operation, *tensors->first) : Ref();
  if (!side) return {};
  auto& counts = FieldsOf<Group>(*side);
  const bool is_collective = arguments.operation != kUnknown && arguments.operation < kSend;
  if (counts.drops_empty_calls && is_collective && tensors->elements == 0) {
    return Ref::Share(py::none);
  }
  if (!Attribute(event) || !NoteExceptionInFlight()) return {};
  const auto peer = GlobalRank(group, arguments.peer);
  if (!peer) return {};

  const Ref previous_group(std::exchange(last_group, Ref::Share(*side).Release()));
  event.number = arguments.operation < kSend ? ++counts.issued : 0;
  Ref call = NewCall(*side, event.number, event.thread, event.site, event.signature.origin);
  if (!call || !py::Put(issuing, *thread, *call) || !Track(*call, *tensors->first, event))
    return {};
  FieldsOf<Call>(*call).operation = event.signature.operation;
  FieldsOf<Call>(*call).from_any = arguments.operation == kRecv && arguments.peer < 0;
  event.call = FieldsOf<Call>(*call).id;
  event.signature.peer = static_cast<int32_t>(*peer);
  event.group = counts.id;
  event.signature.elements = tensors->elements;
  event.signature.dtype = tensors->dtype;
  record_event(&event);
  return call;
}

bool Issued(Object* call_object, Object* work) {
  Call& call = FieldsOf<Call>(call_object);
  py::Drop(issuing, *ThreadKey());
  if (!call.tracked) return true;
  if (work == py::none) return End(call_object, 0);
  // A send or recv ends only in its wait, and dropping its Work cancels it: never hold one.
  if (call.number == 0 || IsUnpolled(call_object)) return Tie(work, call_object);
  if (py::PyDict_Size(pending) >= kOldest && !Tie(work, call_object)) return false;
  const Ref replaced(std::exchange(call.work, Ref::Share(work).Release()));
  return py::Put(pending, call.key, call_object);
}

bool Retract(Object* call_object) {
  const Call& call = FieldsOf<Call>(call_object);
  auto& group = FieldsOf<Group>(call.group);
  py::Drop(issuing, *ThreadKey());
  const bool is_last = call.number == 0 || call.number == group.issued;
  if (is_last && call.number != 0) --group.issued;
  return End(call_object, HANGDOG_FLAG_FAILED | (is_last ? HANGDOG_FLAG_RETRACTED : 0));
}

bool End(Object* call_object, int flags, int64_t source) {
  Call& call = FieldsOf<Call>(call_object);
  auto& group = FieldsOf<Group>(call.group);
  py::Drop(pending, call.key);
  const Ref work(std::exchange(call.work, nullptr));
  if (IsUnpolled(call_object)) py::Drop(unpolled, *ThreadKey(call.thread));
  if (std::exchange(call.overtaken, false)) --group.overtaken;
  if (flags == 0) group.finished = std::max(group.finished, call.number);
  const auto peer = GlobalRank(call.group, source);
  if (!peer) return false;
  const HangdogEvent event = {.type = HANGDOG_EVENT_CALL_END,
                              .flags = static_cast<uint8_t>(flags),
                              .call = static_cast<uint64_t>(call.id),
                              .signature = {.peer = static_cast<int32_t>(*peer)}};
  record_event(&event);
  return true;
}

bool Retire(Object* call_object) {
  Call& call = FieldsOf<Call>(call_object);
  if (call.work == nullptr || call.waiters > 0) return true;
  const Ref work = Ref::Share(call.work);
  const auto completed = py::AsBool(py::Invoke(links::is_completed, *work));
  if (!completed) return false;
  if (*completed) return End(call_object, 0);
  auto& group = FieldsOf<Group>(call.group);
  // Another thread may have ended it meanwhile.
  if (call.work == nullptr || call.number + kOvertakenBy >= group.finished) return true;
  if (!std::exchange(call.overtaken, true)) ++group.overtaken;
  return group.overtaken <= kMostOvertaken ||
         (Tie(*work, call_object) && End(call_object, HANGDOG_FLAG_UNTRACKED));
}

bool Tie(Object* work, Object* call) {
  return py::Put(by_work, *Ref(py::PyWeakref_NewRef(work, untie)), call);
}

Ref CallOf(Object* work) {
  py::Size position = 0;
  Object* old = nullptr;
  for (int i = 0; i < kOldest && py::PyDict_Next(pending, &position, nullptr, &old) != 0; ++i) {
    if (FieldsOf<Call>(old).work == work) return Ref::Share(old);
  }
  if (py::PyDict_Size(by_work) == 0) return Ref::Share(py::none);
  const Ref key(py::PyWeakref_NewRef(work, nullptr));
  if (!key) return {};
  Ref call = py::Find(by_work, *key);
  return call ? std::move(call) : Ref::Share(py::none);
}

bool BeginWait(Object* call_object, int32_t timeout_ms) {
  Call& call = FieldsOf<Call>(call_object);
  const auto caller = FindUser(py::PyEval_GetFrame());
  const auto site = caller ? SiteOf(*caller->frame) : std::nullopt;
  if (!site) return false;
  const Ref thread = ThreadKey();
  if (!py::Put(waiting, *thread, call_object)) return false;
  ++call.waiters;
  if (*py::Find(issuing, *thread) == call_object) py::Drop(issuing, *thread);
  call.wait_site = *site;
  call.timeout_ms = timeout_ms;
  const HangdogEvent event = WaitEvent(call, ThisThread());
  record_event(&event);
  return true;
}

void RecordWait(Object* call, int32_t thread, uint32_t site, int flags) {
  HangdogEvent event = WaitEvent(FieldsOf<Call>(call), thread);
  event.flags = static_cast<uint8_t>(flags);
  event.site = site;
  event.tag = 0;
  record_event(&event);
}

void RepeatWaits() {
  // Nothing here lets another thread run, so no wait is recorded after its end.
  py::Size position = 0;
  Object* thread = nullptr;
  Object* call = nullptr;
  while (py::PyDict_Next(waiting, &position, &thread, &call) != 0) {
    if (call == py::none) continue;
    const HangdogEvent event =
        WaitEvent(FieldsOf<Call>(call), static_cast<int32_t>(py::PyLong_AsLongLong(thread)));
    record_event(&event);
  }
}

bool EndWait(Object* call_object, Object* work, int32_t timeout_ms, bool failed) {
  Call& call = FieldsOf<Call>(call_object);
  py::Drop(waiting, *ThreadKey());
  --call.waiters;
  const uint8_t flags = failed ? HANGDOG_FLAG_FAILED : 0;
  const HangdogEvent event = {
      .type = HANGDOG_EVENT_WAIT_END, .flags = flags, .thread = ThisThread()};
  record_event(&event);
  // A wait with a timeout of its own may be tried again.
  if (failed && timeout_ms != 0) return true;
  if (work != py::none && py::PyDict_Size(by_work) > 0) {
    const Ref key(py::PyWeakref_NewRef(work, nullptr));
    if (!key) return false;
    py::Drop(by_work, *key);
  }
  if (!call.from_any || failed) return End(call_object, flags);
  const auto source = py::AsInt(py::InvokeMethod(work, names::_source_rank));
  return source && End(call_object, flags, *source);
}

bool NoteExceptionInFlight() {
  std::array<Object*, 3> parts{};
  py::PyErr_GetExcInfo(parts.data(), &parts[1], &parts[2]);
  const std::array owned = {Ref(parts[0]), Ref(parts[1]), Ref(parts[2])};
  Object* error = parts[1];
  if (error == py::none || py::PyErr_GivenExceptionMatches(error, py::exception_class) == 0) {
    error = nullptr;
  }
  return std::exchange(exception_in_flight, error) == error ||
         py::Invoke(links::note_exception, error != nullptr ? error : py::none);
}

}  // namespace hangdog::recorder
