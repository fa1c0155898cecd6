#include "client/rank/native/endings.h"

#include <atomic>
#include <cstdlib>
#include <exception>
#include <typeinfo>

#include "client/rank/native/session.h"

namespace hangdog::native {
namespace {

std::atomic<std::terminate_handler> next_handler{nullptr};

void NoteEnding(const Session& session, const Json& ending) {
  // The next terminate handler may call exit.
  static std::atomic<const Session*> ended{nullptr};
  if (ended.exchange(&session) != &session) session.Note(Json().Object("ending", ending));
}

void NoteExit(int status) {
  if (const Session* session = Session::Current()) {
    NoteEnding(*session, Json().Number("exit_code", status & 0xFF));
  }
}

Json DescribeCurrentException(Session& session) {
  try {
    throw;
  } catch (const std::exception& error) {
    return ExceptionJson(os::Demangle(typeid(error).name()), error.what(),
                         session.SiteOfFailure(error.what()));
  } catch (...) {
    return ExceptionJson("an exception", "it is not a std::exception", {});
  }
}

[[noreturn]] void NoteTermination() {
  try {
    Session* session = Session::Current();
    if (session != nullptr && std::current_exception()) {
      NoteEnding(*session, Json().Object("exception", DescribeCurrentException(*session)));
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next handler must run.
  }
  if (const std::terminate_handler next = next_handler) next();
  std::abort();
}

}  // namespace

void WatchEndings() {
  static std::atomic<bool> watching{false};
  if (watching.exchange(true)) return;
  os::OnExit(NoteExit);
  next_handler = std::set_terminate(NoteTermination);
}

}  // namespace hangdog::native
