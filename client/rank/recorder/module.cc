// Shows the ledger to Python. ledger.py loads this, and declares each thing that it gets.

#include <array>
#include <cstddef>
#include <cstdlib>

#include "client/rank/recorder/callers.h"
#include "client/rank/recorder/links.h"
#include "client/rank/recorder/recorder.h"
#include "client/rank/recorder/tensors.h"
#include "client/rank/recorder/torch.h"

namespace hangdog::recorder {
namespace {

using py::Object;
using py::Ref;

// The stable ABI's numbers.
constexpr int kTakesTuple = 1;
constexpr int kTakesKeywords = 3;
constexpr int kTakesOne = 8;
constexpr int kInt32Member = 1;
constexpr int kBoolMember = 14;
constexpr int kObjectMember = 16;
constexpr int kInt64Member = 17;
constexpr int kReadOnly = 1;
constexpr int kDeallocSlot = 52;
constexpr int kMembersSlot = 72;
constexpr unsigned kBaseType = 1U << 10;
constexpr unsigned kDefaultFlags = 1U << 18;

template <typename... Places>
bool Parse(Object* args, const char* format, Places... places) {
  return py::PyArg_ParseTuple(args, format, places...) != 0;
}

Ref NoneIf(bool succeeded) { return Ref::Share(succeeded ? py::none : nullptr); }

// Null unless the tuple is one Call.
Object* OnlyCall(Object* args) {
  Object* call = nullptr;
  return Parse(args, "O!", call_type, &call) ? call : nullptr;
}

// Null unless the tuple is one frame, or None.
Object* OnlyFrame(Object* args) {
  Object* frame = nullptr;
  if (!Parse(args, "O", &frame)) return nullptr;
  return frame == py::none || Parse(args, "O!", py::frame_type, &frame) ? frame : nullptr;
}

Ref LinkFunction(Object* args) {
  const char* name = nullptr;
  Object* value = nullptr;
  return Parse(args, "sO", &name, &value) ? py::Int(Link(name, value) ? 1 : 0) : Ref();
}

Ref ForgetFunction(Object* /*args*/) {
  ForgetCallers();
  ForgetDtypes();
  ForgetReduceOps();
  ForgetThread();
  return NoneIf(true);
}

Ref FindUserFunction(Object* args) {
  Object* frame = OnlyFrame(args);
  const auto caller = frame != nullptr ? FindUser(frame) : std::nullopt;
  if (!caller) return {};
  return Ref(py::Py_BuildValue("Oi", caller->frame ? *caller->frame : py::none, caller->origin));
}

Ref SiteFunction(Object* args) {
  Object* frame = OnlyFrame(args);
  const auto site = frame != nullptr ? SiteOf(frame) : std::nullopt;
  return site ? py::Int(*site) : Ref();
}

Ref NewCallFunction(Object* args) {
  Object* group = nullptr;
  int64_t number = 0;
  int32_t thread = 0;
  uint32_t site = 0;
  int origin = 0;
  if (!Parse(args, "O!LiIi", group_type, &group, &number, &thread, &site, &origin)) return {};
  return NewCall(group, number, thread, site, origin);
}

Ref BeginFunction(Object* args) {
  Object* group = nullptr;
  Arguments given;
  const bool parsed = Parse(args, "O!i|OLiI", group_type, &group, &given.operation, &given.tensors,
                            &given.peer, &given.tag, &given.reduce_op);
  return parsed ? Begin(group, given) : Ref();
}

Ref IssuedFunction(Object* args) {
  Object* call = nullptr;
  Object* work = nullptr;
  return NoneIf(Parse(args, "O!O", call_type, &call, &work) && Issued(call, work));
}

Ref RetractFunction(Object* args) {
  Object* call = OnlyCall(args);
  return NoneIf(call != nullptr && Retract(call));
}

Ref RetireFunction(Object* args) {
  Object* call = OnlyCall(args);
  return NoneIf(call != nullptr && Retire(call));
}

Ref EndFunction(Object* args) {
  Object* call = nullptr;
  int flags = 0;
  return NoneIf(Parse(args, "O!i", call_type, &call, &flags) && End(call, flags));
}

Ref CallOfFunction(Object* args) {
  Object* work = nullptr;
  return Parse(args, "O", &work) ? CallOf(work) : Ref();
}

Ref BeginWaitFunction(Object* args) {
  Object* call = nullptr;
  int32_t timeout_ms = 0;
  return NoneIf(Parse(args, "O!i", call_type, &call, &timeout_ms) && BeginWait(call, timeout_ms));
}

Ref EndWaitFunction(Object* args) {
  Object* call = nullptr;
  int32_t timeout_ms = 0;
  int failed = 0;
  return NoneIf(Parse(args, "O!ip", call_type, &call, &timeout_ms, &failed) &&
                EndWait(call, py::none, timeout_ms, failed != 0));
}

Ref RecordWaitFunction(Object* args) {
  Object* call = nullptr;
  int32_t thread = 0;
  uint32_t site = 0;
  int flags = 0;
  if (!Parse(args, "O!iIi", call_type, &call, &thread, &site, &flags)) return {};
  RecordWait(call, thread, site, flags);
  return NoneIf(true);
}

Ref RepeatWaitsFunction(Object* /*args*/) {
  RepeatWaits();
  return NoneIf(true);
}

Ref LastGroupFunction(Object* /*args*/) { return LastGroup(); }

Ref NoteExceptionFunction(Object* /*args*/) { return NoneIf(NoteExceptionInFlight()); }

Ref PresentReduceOpFunction(Object* /*args*/) { return py::Int(PresentReduceOp()); }

// A built-in function that gets `self` as its first argument.
template <typename Function>
Ref NewFunction(const char* name, Function* function, int flags, Object* self,
                const char* doc = nullptr) {
  // Python does not say when it has done with this.
  auto* definition = static_cast<py::MethodDef*>(std::malloc(sizeof(py::MethodDef)));
  if (definition == nullptr) return Ref(py::PyErr_NoMemory());
  *definition = {name, reinterpret_cast<void*>(function), flags, doc};
  return Ref(py::PyCFunction_NewEx(definition, self, nullptr));
}

Ref HooksFunction(Object* args) {
  static py::MethodDef before = {"before", reinterpret_cast<void*>(BeforeCall), kTakesOne};
  static py::MethodDef after = {"after", reinterpret_cast<void*>(AfterCall), kTakesOne};
  Object* group = nullptr;
  Object* operations = nullptr;
  if (!Parse(args, "O!O!", group_type, &group, *Ref(py::PyObject_Type(pending)), &operations)) {
    return {};
  }
  return Ref(py::Py_BuildValue("NN", py::PyCFunction_NewEx(&before, args, nullptr),
                               py::PyCFunction_NewEx(&after, args, nullptr)));
}

// Gives a method of the same make as pybind11's, which adds no frame to a traceback.
template <Object* (*Wrapper)(Object*, Object*, Object*)>
Ref WrapFunction(Object* args) {
  Object* setting = nullptr;
  const char* name = nullptr;
  const char* doc = nullptr;
  if (!Parse(args, "Osz", &setting, &name, &doc)) return {};
  py::Py_IncRef(args);  // It owns the two strings.
  const Ref function = NewFunction(name, Wrapper, kTakesKeywords, setting, doc);
  return Ref(function ? py::PyInstanceMethod_New(*function) : nullptr);
}

template <Ref (*Function)(Object*)>
Object* InTurn(Object* /*self*/, Object* args) {
  const py::Turn turn;
  return Function(args).Release();
}

template <Ref (*Function)(Object*)>
py::MethodDef Define(const char* name) {
  return {name, reinterpret_cast<void*>(InTurn<Function>), kTakesTuple};
}

py::MemberDef Member(const char* name, int type, size_t offset, int flags = 0) {
  return {name, type, py::header_size + static_cast<py::Size>(offset), flags};
}

Object* NewType(const char* name, size_t size, unsigned flags, py::MemberDef* members,
                void (*destroy)(Object*)) {
  std::array<py::TypeSlot, 3> slots = {{{kMembersSlot, members}}};
  if (destroy != nullptr) slots[1] = {kDeallocSlot, reinterpret_cast<void*>(destroy)};
  py::TypeSpec spec = {name, static_cast<int>(py::header_size + size), 0, kDefaultFlags | flags,
                       slots.data()};
  return py::PyType_FromSpec(&spec);
}

bool InitTypes() {
  static std::array<py::MemberDef, 8> group;
  group = {Member("id", kInt32Member, offsetof(Group, id)),
           Member("issued", kInt64Member, offsetof(Group, issued)),
           Member("on_host", kBoolMember, offsetof(Group, on_host)),
           Member("has_cpu_side", kBoolMember, offsetof(Group, has_cpu_side)),
           Member("drops_empty_calls", kBoolMember, offsetof(Group, drops_empty_calls)),
           Member("has_messages", kBoolMember, offsetof(Group, has_messages)),
           Member("knows_device", kBoolMember, offsetof(Group, knows_device))};
  static std::array<py::MemberDef, 8> call;
  call = {Member("group", kObjectMember, offsetof(Call, group), kReadOnly),
          Member("id", kInt64Member, offsetof(Call, id), kReadOnly),
          Member("number", kInt64Member, offsetof(Call, number), kReadOnly),
          Member("thread", kInt32Member, offsetof(Call, thread), kReadOnly),
          Member("site", kInt32Member, offsetof(Call, site), kReadOnly),
          Member("origin", kInt32Member, offsetof(Call, origin), kReadOnly),
          Member("tracked", kBoolMember, offsetof(Call, tracked), kReadOnly)};
  group_type = NewType("hangdog._adapter.ledger.GroupCounts", sizeof(Group), kBaseType,
                       group.data(), nullptr);
  if (group_type == nullptr) return false;
  call_type = NewType("hangdog._adapter.ledger.Call", sizeof(Call), 0, call.data(), DestroyCall);
  return call_type != nullptr;
}

Ref Load() {
  static std::array<py::MethodDef, 22> functions;
  functions = {Define<LinkFunction>("link"),
               Define<ForgetFunction>("forget"),
               Define<FindUserFunction>("find_user"),
               Define<SiteFunction>("site_id"),
               Define<NewCallFunction>("new_call"),
               Define<BeginFunction>("begin"),
               Define<IssuedFunction>("issued"),
               Define<RetractFunction>("retract"),
               Define<RetireFunction>("retire"),
               Define<EndFunction>("end"),
               Define<CallOfFunction>("call_of"),
               Define<BeginWaitFunction>("begin_wait"),
               Define<EndWaitFunction>("end_wait"),
               Define<RecordWaitFunction>("record_wait"),
               Define<RepeatWaitsFunction>("repeat_waits"),
               Define<LastGroupFunction>("last_group"),
               Define<NoteExceptionFunction>("note_exception_in_flight"),
               Define<PresentReduceOpFunction>("present_reduce_op"),
               Define<HooksFunction>("hooks"),
               Define<WrapFunction<Collective>>("wrap_collective"),
               Define<WrapFunction<SetReduceOp>>("wrap_op_setter"),
               Define<WrapFunction<Wait>>("wrap_wait")};
  if (!InitLinks() || !InitLedger() || !InitTypes()) return {};
  Ref all(py::Py_BuildValue("{sOsOsOsOsOsOsOsO}", "GroupCounts", group_type, "Call", call_type,
                            "pending", pending, "waiting", waiting, "waiting_unmatched",
                            waiting_unmatched, "issuing", issuing, "unpolled", unpolled, "by_work",
                            by_work));
  if (!all) return {};
  for (py::MethodDef& definition : functions) {
    const Ref function(py::PyCFunction_NewEx(&definition, nullptr, nullptr));
    if (!function || py::PyDict_SetItemString(*all, definition.name, *function) != 0) return {};
  }
  return all;
}

}  // namespace
}  // namespace hangdog::recorder

namespace recorder = hangdog::recorder;

#pragma GCC visibility push(default)
extern "C" {

const char* hangdog_recorder_needs() { return recorder::py::FunctionNames(); }

// `functions` are the addresses of those that hangdog_recorder_needs names. Returns a dictionary,
// and the same one each time, since what torch was given must go on working if the adapter is
// imported anew.
recorder::py::Object* hangdog_recorder_load(void* const* functions,
                                            void (*record)(const HangdogEvent*),
                                            recorder::py::Size header_size,
                                            recorder::py::Object* basics) {
  static recorder::py::Object* loaded;
  if (loaded == nullptr) {
    recorder::py::SetFunctions(functions);
    recorder::py::header_size = header_size;
    recorder::record_event = record;
    if (!recorder::Parse(basics, "OOOO", &recorder::py::none, &recorder::py::exception_class,
                         &recorder::py::attribute_error, &recorder::py::frame_type)) {
      return nullptr;
    }
    loaded = recorder::Load().Release();
  }
  return recorder::py::Ref::Share(loaded).Release();
}
}
#pragma GCC visibility pop
