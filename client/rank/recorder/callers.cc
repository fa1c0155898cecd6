#include "client/rank/recorder/callers.h"

#include <utility>

#include "client/rank/recorder/id_cache.h"
#include "client/rank/recorder/recorder.h"

namespace hangdog::recorder {
namespace {

// As in frames.py. Any other role is a library's, or above 0 and then an Origin.
constexpr int kUser = -1;
constexpr int kPackage = -2;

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
  if (const auto known = caches::roles.Find(*code)) return known;
  return caches::roles.Keep(*code, 0, py::AsInt(Callback(names::role_of, *code)));
}

}  // namespace

std::optional<Caller> FindUser(py::Object* frame) {
  Caller found;
  for (py::Ref at = py::Ref::Share(frame); at && *at != py::none;) {
    const auto role = RoleOf(*at);
    if (!role) return std::nullopt;
    if (*role == kUser) return Caller{std::move(at), found.origin};
    const bool outranks_callers =
        found.origin == origin::kFsdp || found.origin == origin::kDdpSetup;
    if (*role == kPackage && !found.frame) {
      found.frame = py::Ref::Share(*at);
    } else if (*role == origin::kObjectCollective ||
               (*role > 0 && !outranks_callers && !found.frame)) {
      found.origin = static_cast<uint8_t>(*role);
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
  if (const auto known = caches::sites.Find(*code, *instruction)) return *known;
  // It is read here, before the frame's thread can get a turn to move on.
  const py::Ref line = py::Get(frame, names::f_lineno);
  return caches::sites.Keep(*code, *instruction,
                            py::AsInt(Callback(names::define_site, *code, *line)));
}

}  // namespace hangdog::recorder
