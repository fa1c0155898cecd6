#include "client/rank/recorder/callers.h"

#include <array>
#include <utility>

#include "client/rank/recorder/links.h"

namespace hangdog::recorder {
namespace {

// As in frames.py. Any other role is a library's, or above 0 and then an Origin.
constexpr int kUser = -1;
constexpr int kPackage = -2;

// Remembers a number for a place in a code object. Each place has one slot, which it may lose to
// another, so the code that is kept alive here is bounded.
class Memo {
 public:
  std::optional<int64_t> Find(py::Object* code, int64_t place) {
    const Slot& slot = SlotOf(code, place);
    if (slot.code != code || slot.place != place) return std::nullopt;
    return slot.value;
  }

  void Keep(py::Object* code, int64_t place, int64_t value) {
    const Slot kept = {py::Ref::Share(code).Release(), place, value};
    const py::Ref evicted(std::exchange(SlotOf(code, place), kept).code);
  }

  void Clear() {
    for (Slot& slot : slots_) const py::Ref evicted(std::exchange(slot.code, nullptr));
  }

 private:
  struct Slot {
    py::Object* code;
    int64_t place;
    int64_t value;
  };
  static constexpr int kBits = 10;

  Slot& SlotOf(py::Object* code, int64_t place) {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    return slots_[((reinterpret_cast<uintptr_t>(code) + place) * kGoldenRatio) >> (64 - kBits)];
  }

  std::array<Slot, 1 << kBits> slots_;
};

Memo roles;
Memo sites;

py::Ref CodeOf(py::Object* frame) {
  if (py::PyFrame_GetCode == nullptr) return py::Get(frame, names::f_code);
  return py::Ref(py::PyFrame_GetCode(frame));
}

// None for the outermost.
py::Ref Outer(py::Object* frame) {
  if (py::PyFrame_GetBack == nullptr) return py::Get(frame, names::f_back);
  py::Ref outer(py::PyFrame_GetBack(frame));
  return outer || py::PyErr_Occurred() != nullptr ? std::move(outer) : py::Ref::Share(py::none);
}

std::optional<int64_t> InstructionOf(py::Object* frame) {
  if (py::PyFrame_GetLasti == nullptr) return py::AsInt(py::Get(frame, names::f_lasti));
  return py::PyFrame_GetLasti(frame);
}

std::optional<int64_t> RoleOf(py::Object* frame) {
  const py::Ref code = CodeOf(frame);
  if (!code) return std::nullopt;
  if (const auto known = roles.Find(*code, 0)) return known;
  const auto role = py::AsInt(py::Invoke(links::role_of, *code));
  if (role) roles.Keep(*code, 0, *role);
  return role;
}

}  // namespace

std::optional<Caller> FindUser(py::Object* frame) {
  Caller found;
  for (py::Ref at = py::Ref::Share(frame); at && *at != py::none;) {
    const auto role = RoleOf(*at);
    if (!role) return std::nullopt;
    if (*role == kUser) return Caller{std::move(at), found.origin};
    const bool outranks_callers = found.origin == kFsdp || found.origin == kDdpSetup;
    if (*role == kPackage && !found.frame) {
      found.frame = py::Ref::Share(*at);
    } else if (*role == kObjectCollective || (*role > 0 && !outranks_callers && !found.frame)) {
      found.origin = static_cast<int>(*role);
    }
    at = Outer(*at);
    if (!at) return std::nullopt;
  }
  return found;
}

std::optional<uint32_t> SiteOf(py::Object* frame) {
  if (frame == nullptr || frame == py::none) return 0;
  const py::Ref code = CodeOf(frame);
  if (!code) return std::nullopt;
  // Unlike its line, a frame's instruction is known without a search.
  const auto instruction = InstructionOf(frame);
  if (!instruction) return std::nullopt;
  if (const auto known = sites.Find(*code, *instruction)) return *known;
  // It is read here, before the frame's thread can get a turn to move on.
  const py::Ref line = py::Get(frame, names::f_lineno);
  const auto site = py::AsInt(py::Invoke(links::define_site, *code, *line));
  if (!site) return std::nullopt;
  sites.Keep(*code, *instruction, *site);
  return *site;
}

void ForgetCallers() {
  roles.Clear();
  sites.Clear();
}

}  // namespace hangdog::recorder
