#include "client/rank/recorder/waits.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "client/rank/recorder/callers.h"
#include "client/rank/recorder/streams.h"

namespace hangdog::recorder {
namespace {

using py::FieldsOf;
using py::Object;
using py::ObjectOf;
using py::Ref;

// Owned, or null.
Object* unmatched_call;
// The callback with which the keys of `by_work` take themselves out.
Object* by_work_pop;

// It names the call in full, since the agent may have lost that or let go of it.
void RecordWait(const Call& call, int32_t thread, uint32_t site, int32_t timeout_ms, int flags) {
  const HangdogEvent event = {.type = HANGDOG_EVENT_WAIT,
                              .flags = static_cast<uint16_t>(flags),
                              .thread = thread,
                              .call = call.event.call,
                              .site = site,
                              .tag = timeout_ms,
                              .group = call.event.group,
                              .number = call.event.number,
                              .signature = {.operation = call.operation()}};
  record_event(&event);
}

void RecordWaitEnd(int32_t thread, uint16_t flags) {
  const HangdogEvent event = {.type = HANGDOG_EVENT_WAIT_END, .flags = flags, .thread = thread};
  record_event(&event);
}

void DropWaiter(Call& call, int32_t thread) {
  waiting.Drop(thread);
  --call.waiters;
}

// While autograd's thread is blocked, so is the one that called backward.
int32_t WaitingThread(const Call& call) {
  return call.group().on_stream() && ActsForAnotherThread() ? call.event.thread : ThisThread();
}

}  // namespace

bool InitWaits() {
  by_work_pop = py::Get(by_work, names::pop).Release();
  return by_work_pop != nullptr;
}

bool MapWork(Object* work, Call& call) {
  return py::Put(by_work, *Ref(py::PyWeakref_NewRef(work, by_work_pop)), ObjectOf(call));
}

bool Returned(Object* work, int64_t last_before) {
  if (work == py::none) return true;
  for (const Table* table : {&unpolled, &awaitable}) {
    const Ref call = table->Find(ThisThread());
    if (call && FieldsOf<Call>(*call).id() > last_before)
      return MapWork(work, FieldsOf<Call>(*call));
  }
  return true;
}

Ref CallOf(Object* work) {
  for (size_t i = 0; i < std::min(kOldest, pending.size()); ++i) {
    if (FieldsOf<Call>(pending[i].value).work == work) return Ref::Share(pending[i].value);
  }
  if (py::PyDict_Size(by_work) == 0) return Ref::Share(py::none);
  const Ref key(py::PyWeakref_NewRef(work, nullptr));
  if (!key) return {};
  Ref call = py::Find(by_work, *key);
  return call ? std::move(call) : Ref::Share(py::none);
}

bool BeginWait(Call& call, int32_t timeout_ms) {
  if (call.group().on_stream() && !WaitBlocks(call, timeout_ms)) return true;
  const auto site = SiteOfWait(call.event);
  if (!site) return false;
  if (issuing.Has(ThisThread(), ObjectOf(call))) issuing.Drop(ThisThread());
  return Block(call, WaitingThread(call), *site, timeout_ms, 0);
}

bool EndWait(Call& call, Object* work, int32_t timeout_ms, bool failed) {
  if (call.group().on_stream()) {
    if (WaitBlocks(call, timeout_ms)) Unblock(call, WaitingThread(call), failed);
    return failed || RecordStreamWait(call);
  }
  // A wait with a timeout of its own may be tried again.
  if (failed && timeout_ms != 0) {
    Unblock(call, ThisThread(), failed);
    return true;
  }
  DropWaiter(call, ThisThread());
  if (work != py::none && py::PyDict_Size(by_work) > 0) {
    const Ref key(py::PyWeakref_NewRef(work, nullptr));
    if (!key) return false;
    py::Drop(by_work, *key);
  }
  if (failed || !call.tracked) {
    // An unknown backend's wait may return while the call still runs.
    Finish(call, HANGDOG_FLAG_ENDS_WAIT | (failed ? HANGDOG_FLAG_FAILED : HANGDOG_FLAG_UNTRACKED));
    return true;
  }
  const auto source = call.from_any ? py::AsInt(py::InvokeMethod(work, names::_source_rank)) : -1;
  if (source) Finish(call, HANGDOG_FLAG_ENDS_WAIT, *source);
  return source.has_value();
}

bool Block(Call& call, int32_t thread, uint32_t site, int32_t timeout_ms, uint16_t flags) {
  if (!waiting.Put(thread, ObjectOf(call))) return false;
  ++call.waiters;
  call.wait_site = site;
  call.timeout_ms = timeout_ms;
  call.wait_flags = flags;
  RecordWait(call, thread, site, timeout_ms, flags);
  return true;
}

void Unblock(Call& call, int32_t thread, bool failed) {
  DropWaiter(call, thread);
  RecordWaitEnd(thread, failed ? HANGDOG_FLAG_FAILED : 0);
}

void RepeatWaits() {
  // Nothing here lets another thread run, so no wait is recorded after its end.
  for (size_t i = 0; i < waiting.size(); ++i) {
    const Call& call = FieldsOf<Call>(waiting[i].value);
    RecordWait(call, static_cast<int32_t>(waiting[i].key), call.wait_site, call.timeout_ms,
               call.wait_flags);
  }
}

void InferWait(Call& call, int32_t thread, uint32_t site, bool spins, bool guessed) {
  // A coalescing block holds it back.
  if (call.id() == 0) return;
  int flags = (spins ? 0 : HANGDOG_FLAG_INFERRED) | (guessed ? HANGDOG_FLAG_GUESSED : 0);
  // NCCL connects to a peer when it first needs to, but a full queue of kernels looks the same.
  if (call.group().on_stream()) flags |= HANGDOG_FLAG_GUESSED | HANGDOG_FLAG_CONNECTS;
  RecordWait(call, thread, site, 0, flags);
}

void EndInferredWait(int32_t thread, bool spins) {
  RecordWaitEnd(thread, spins ? 0 : HANGDOG_FLAG_INFERRED);
}

Ref UnmatchedCall() {
  const Ref group = Ref::Share(last_group);
  if (!group || FieldsOf<Group>(*group).on_stream()) return Ref::Share(py::none);
  if (unmatched_call == nullptr || FieldsOf<Call>(unmatched_call).group_object != *group) {
    HangdogEvent unknown{};
    Number(FieldsOf<Group>(*group), unknown);
    py::Replace(unmatched_call, NewCall(FieldsOf<Group>(*group), unknown));
  }
  return Ref::Share(unmatched_call);
}

}  // namespace hangdog::recorder
