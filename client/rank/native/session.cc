#include "client/rank/native/session.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <typeinfo>
#include <utility>

namespace hangdog::native {
namespace {

constexpr size_t kMaxTextBytes = 4000;

std::atomic<Session*> latest{nullptr};
std::atomic<std::terminate_handler> next_terminate_handler{nullptr};

Json ExceptionJson(std::string_view type, std::string_view message, const Site& site) {
  Json exception = {{"type", Truncated(type)}, {"message", Truncated(message)}};
  if (site.line > 0) exception["frames"].push_back(FrameJson(site));
  return exception;
}

}  // namespace

std::string_view Truncated(std::string_view text) { return text.substr(0, kMaxTextBytes); }

Json FrameJson(const Site& site) {
  return {
      {"file", Truncated(site.file)}, {"line", site.line}, {"function", Truncated(site.function)}};
}

Json SecondsJson(std::chrono::milliseconds time) {
  return time.count() > 0 ? Json(std::chrono::duration<double>(time).count()) : Json();
}

Session* Session::Current() {
  // A forked child has its parent's session, but not its probe.
  Session* session = latest;
  return session != nullptr && session->pid_ == os::ProcessId() ? session : nullptr;
}

Session* Session::Open() {
  // No lock, which a fork could leave held.
  Session* before = latest;
  if (Session* session = Current()) return session;
  std::string error;
  const std::optional<os::Probe> probe = os::OpenProbe(error);
  if (!probe) {
    static std::atomic<bool> warned{false};
    if (!error.empty() && !warned.exchange(true)) {
      (void)std::fprintf(stderr, "hangdog: pid %d runs unwatched: %s\n", os::ProcessId(),
                         error.c_str());
    }
    return nullptr;
  }
  auto* session = new Session(*probe);
  if (!latest.compare_exchange_strong(before, session)) delete session;
  return latest;
}

void Session::Note(const char* event, Json value) const {
  if (pid_ != os::ProcessId()) return;
  const std::string text = Json::object({{event, std::move(value)}})
                               .dump(-1, ' ', false, Json::error_handler_t::replace);
  probe_.note(text.data(), text.size());
}

uint32_t Session::Define(const char* kind, Json value) {
  const uint32_t id = ++last_id_;
  Note("definition", {{"id", id}, {kind, std::move(value)}});
  return id;
}

uint32_t Session::SiteId(const Site& site) {
  const std::scoped_lock lock(mutex_);
  uint32_t& id = sites_[{site.line, site.file, site.function}];
  if (id == 0) id = Define("site", FrameJson(site));
  return id;
}

uint32_t Session::NameId(std::string_view name) {
  if (name.empty()) return 0;
  const std::scoped_lock lock(mutex_);
  const auto known = names_.find(name);
  if (known != names_.end()) return known->second;
  return names_[std::string(name)] = Define("name", Truncated(name));
}

void Session::NoteFailure(std::string_view type, std::string_view message, const Site& site) {
  const std::scoped_lock lock(mutex_);
  failure_message_ = message;
  failure_site_ = site;
  has_failure_ = true;
  Note("exception_in_flight", ExceptionJson(type, message, site));
}

void Session::NoteSuccess() {
  if (has_failure_ && has_failure_.exchange(false)) Note("exception_in_flight", Json::object());
}

void Session::WatchEndings() {
  static std::atomic<bool> watching{false};
  if (watching.exchange(true)) return;
  os::OnExit([](int status) {
    if (Session* session = Current()) session->NoteEnding({{"exit_code", status & 0xFF}});
  });
  next_terminate_handler = std::set_terminate(OnTerminate);
}

void Session::OnTerminate() {
  try {
    Session* session = Current();
    if (session != nullptr && std::current_exception()) {
      session->NoteEnding({{"exception", session->DescribeCurrentException()}});
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next handler must run.
  }
  if (const std::terminate_handler next = next_terminate_handler) next();
  std::abort();
}

Json Session::DescribeCurrentException() {
  try {
    throw;
  } catch (const std::exception& error) {
    // std::terminate may have been called with the lock held.
    const std::unique_lock lock(mutex_, std::try_to_lock);
    const bool is_last_failure = lock && has_failure_ && error.what() == failure_message_;
    return ExceptionJson(os::Demangle(typeid(error).name()), error.what(),
                         is_last_failure ? failure_site_ : Site());
  } catch (...) {
    return ExceptionJson("an exception", "it is not a std::exception", {});
  }
}

void Session::NoteEnding(Json ending) {
  // The next terminate handler may call exit.
  if (!has_ended_.exchange(true)) Note("ending", std::move(ending));
}

void Session::BeginExpectation(const void* key, std::string_view label,
                               std::chrono::milliseconds allowed) {
  const std::scoped_lock lock(mutex_);
  expectations_[key] = {std::string(label), allowed, std::chrono::steady_clock::now()};
  NoteLongestExpectation();
}

void Session::EndExpectation(const void* key) {
  const std::scoped_lock lock(mutex_);
  expectations_.erase(key);
  NoteLongestExpectation();
}

void Session::NoteLongestExpectation() const {
  const auto now = std::chrono::steady_clock::now();
  const auto elapsed = [now](const Expectation& open) {
    return std::chrono::duration_cast<std::chrono::milliseconds>(now - open.start);
  };
  const auto longest = std::max_element(
      expectations_.begin(), expectations_.end(), [&](const auto& a, const auto& b) {
        return a.second.allowed - elapsed(a.second) < b.second.allowed - elapsed(b.second);
      });
  Json expectation = Json::object();
  if (longest != expectations_.end()) {
    const Expectation& open = longest->second;
    expectation = {{"label", Truncated(open.label)},
                   {"allowed_seconds", SecondsJson(open.allowed)},
                   {"elapsed_seconds", SecondsJson(elapsed(open))}};
  }
  Note("expectation", std::move(expectation));
}

}  // namespace hangdog::native
