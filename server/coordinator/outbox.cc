#include "server/coordinator/outbox.h"

#include <algorithm>
#include <utility>

#include "server/coordinator/rounds.h"

namespace hangdog::coordinator {

v1::IncidentUpdate UpdateOf(const v1::IncidentRecord& record) {
  v1::IncidentUpdate update;
  update.set_number(record.number());
  *update.mutable_incident() = record.incident();
  return update;
}

int Outbox::Publish(v1::Incident incident, const Moment& now, const Subject& subject) {
  const std::set<std::string> grounds(subject.grounds.begin(), subject.grounds.end());
  const auto is_shared = [&](const std::string& ground) { return grounds.contains(ground); };
  for (auto& [number, entry] : incidents_) {
    const v1::IncidentRecord& old = entry.record;
    if (!entry.restored || old.incident().recovered() ||
        std::ranges::none_of(old.grounds(), is_shared)) {
      continue;
    }
    entry.restored = false;
    // Otherwise the first account is the better one.
    if (old.incident().severity() != severity::kFatal && incident.severity() == severity::kFatal) {
      Revise(number, std::move(incident), subject);
    }
    return number;
  }
  const int number = incidents_.empty() ? 1 : incidents_.rbegin()->first + 1;
  v1::IncidentRecord& record = incidents_[number].record;
  record.set_number(number);
  record.mutable_incident()->set_time(
      absl::FormatTime(absl::RFC3339_sec, now.wall, absl::UTCTimeZone()));
  Revise(number, std::move(incident), subject);
  return number;
}

void Outbox::Revise(int number, v1::Incident incident, const Subject& subject) {
  v1::IncidentRecord& record = incidents_.at(number).record;
  if (incident.severity() != record.incident().severity()) {
    std::set<std::string> agents(record.agents().begin(), record.agents().end());
    agents.insert(subject.agents.begin(), subject.agents.end());
    if (!IsLargeJob(pending_.size())) {
      for (const auto& [agent, pending] : pending_) {
        if (pending.welcomed <= subject.time) agents.insert(agent);
      }
    }
    record.mutable_agents()->Assign(agents.begin(), agents.end());
  }
  if (!subject.grounds.empty()) {
    record.mutable_grounds()->Assign(subject.grounds.begin(), subject.grounds.end());
  }
  incident.set_time(record.incident().time());
  *record.mutable_incident() = std::move(incident);
  NoteRevision(number);
}

void Outbox::SetOutcome(int number, const std::string& outcome, bool recovered) {
  v1::Incident& incident = *incidents_.at(number).record.mutable_incident();
  if (incident.outcome() == outcome) return;
  incident.set_outcome(outcome);
  incident.set_recovered(recovered);
  NoteRevision(number);
}

void Outbox::MarkRecovered(int number, const std::string& outcome) {
  SetOutcome(number, outcome, true);
}

void Outbox::NoteRevision(int number) {
  Entry& entry = incidents_.at(number);
  entry.revision = ++last_revision_;
  entry.excerpts.reset();
  changed_.insert(number);
}

void Outbox::Restore(v1::IncidentRecord record) {
  const int number = record.number();
  incidents_[number] = {std::move(record), ++last_revision_, true};
}

std::vector<int> Outbox::IncidentNumbers() const {
  std::vector<int> numbers;
  numbers.reserve(incidents_.size());
  for (const auto& [number, entry] : incidents_) numbers.push_back(number);
  return numbers;
}

int64_t Outbox::RequestStacks(const std::string& agent, v1::StackRequest request) {
  request.set_id(++last_request_);
  *pending_[agent].orders.add_stack_requests() = std::move(request);
  return last_request_;
}

bool Outbox::End(const membership::ProcessKey& process) {
  Pending& pending = pending_[process.host];
  if (!pending.ended.insert(process.id).second) return false;
  pending.orders.add_end_process_ids(process.id);
  return true;
}

void Outbox::Welcome(const std::string& agent, const Moment& now) {
  pending_.try_emplace(agent, Pending{.welcomed = now.monotonic});
}

void Outbox::Repeat(const std::string& agent) {
  const auto found = pending_.find(agent);
  if (found == pending_.end()) return;
  // What is to be ended is decided afresh.
  found->second.orders.clear_end_process_ids();
  found->second.ended.clear();
  found->second.revision_told = 0;
}

void Outbox::Forget(const std::string& agent) { pending_.erase(agent); }

v1::Incident Outbox::CopyFor(const std::string& host, Entry& entry) {
  const v1::IncidentRecord& record = entry.record;
  if (!IsLargeJob(record.agents_size())) return record.incident();
  if (!entry.excerpts) entry.excerpts.emplace(record.incident());
  return entry.excerpts->For(host);
}

v1::WatchResponse Outbox::Take(const std::string& agent, const std::string& host) {
  Pending& pending = pending_[agent];
  v1::WatchResponse response = std::exchange(pending.orders, {});
  const int64_t told = std::exchange(pending.revision_told, last_revision_);
  if (told == last_revision_) return response;
  for (auto& [number, entry] : incidents_) {
    if (entry.revision <= told || !std::ranges::binary_search(entry.record.agents(), agent)) {
      continue;
    }
    v1::IncidentUpdate& update = *response.add_incidents();
    update.set_number(number);
    *update.mutable_incident() = CopyFor(host, entry);
  }
  return response;
}

}  // namespace hangdog::coordinator
