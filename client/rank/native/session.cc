#include "client/rank/native/session.h"

#include <algorithm>
#include <cstdio>

namespace hangdog::native {
namespace {

std::atomic<Session*> latest{nullptr};

}  // namespace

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
    static std::atomic<bool> told{false};
    if (!error.empty() && !told.exchange(true)) {
      (void)std::fprintf(stderr, "hangdog: pid %d runs unwatched: %s\n", os::ProcessId(),
                         error.c_str());
    }
    return nullptr;
  }
  auto* session = new Session(*probe);
  if (!latest.compare_exchange_strong(before, session)) delete session;
  return latest;
}

void Session::Note(const Json& note) const {
  if (pid_ != os::ProcessId()) return;
  const std::string text = note.str();
  probe_.note(text.data(), text.size());
}

uint32_t Session::Define(Json definition) {
  const uint32_t id = ++last_id_;
  Note(Json().Object("definition", definition.Number("id", id)));
  return id;
}

uint32_t Session::SiteId(const Site& site) {
  const std::scoped_lock lock(mutex_);
  uint32_t& id = sites_[{site.line, site.file, site.function}];
  if (id == 0) id = Define(Json().Object("site", FrameJson(site)));
  return id;
}

uint32_t Session::NameId(std::string_view name) {
  if (name.empty()) return 0;
  const std::scoped_lock lock(mutex_);
  const auto known = names_.find(name);
  if (known != names_.end()) return known->second;
  return names_[std::string(name)] = Define(Json().Text("name", name));
}

void Session::NoteFailure(std::string_view type, std::string_view message, const Site& site) {
  const std::scoped_lock lock(mutex_);
  failure_message_ = message;
  failure_site_ = site;
  has_failure_ = true;
  Note(Json().Object("exception_in_flight", ExceptionJson(type, message, site)));
}

void Session::NoteSuccess() {
  if (has_failure_ && has_failure_.exchange(false)) {
    Note(Json().Object("exception_in_flight", Json()));
  }
}

Site Session::SiteOfFailure(std::string_view message) {
  // std::terminate may have been called with the lock held.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  return lock && has_failure_ && message == failure_message_ ? failure_site_ : Site();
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
  Json expectation;
  if (longest != expectations_.end()) {
    const Expectation& open = longest->second;
    expectation.Text("label", open.label)
        .Seconds("allowed_seconds", open.allowed)
        .Seconds("elapsed_seconds", elapsed(open));
  }
  Note(Json().Object("expectation", expectation));
}

}  // namespace hangdog::native
