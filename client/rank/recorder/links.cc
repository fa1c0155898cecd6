#include "client/rank/recorder/links.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace hangdog::recorder {

bool InitLinks() {
#define HANGDOG_UNSET(name) links::name = py::Ref::Share(py::none).Release();
  HANGDOG_LINKS(HANGDOG_UNSET)
#undef HANGDOG_UNSET
#define HANGDOG_INTERN(name) names::name = py::PyUnicode_InternFromString(#name);
  HANGDOG_NAMES(HANGDOG_INTERN)
#undef HANGDOG_INTERN
  return py::PyErr_Occurred() == nullptr;
}

bool Link(const char* name, py::Object* value) {
#define HANGDOG_ENTRY(name) std::pair(&#name[0], &links::name),
  const std::array all = {HANGDOG_LINKS(HANGDOG_ENTRY)};
#undef HANGDOG_ENTRY
  const auto is_named = [&](const auto& entry) { return std::strcmp(name, entry.first) == 0; };
  const auto* found = std::ranges::find_if(all, is_named);
  if (found == all.end()) return false;
  // The old one is kept, since another thread may be inside it.
  *found->second = py::Ref::Share(value).Release();
  return true;
}

bool GoBlind() {
  if (py::PyErr_ExceptionMatches(py::exception_class) == 0) return false;
  py::Raised error;
  if (py::Invoke(links::go_blind, error.Instance())) return true;
  if (py::PyErr_ExceptionMatches(py::exception_class) == 0) return false;
  py::PyErr_Clear();
  return true;
}

}  // namespace hangdog::recorder
