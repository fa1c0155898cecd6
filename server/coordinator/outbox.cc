#include "server/coordinator/outbox.h"

#include <algorithm>
#include <utility>

namespace hangdog::coordinator {

int Outbox::Publish(v1::Incident incident, const Moment& now, const Subject& subject) {
  for (auto& [number, entry] : incidents_) {
    const v1::IncidentRecord& old = entry.record;
    if (!entry.restored || old.incident().recovered() ||
        std::ranges::find_first_of(old.grounds(), subject.grounds) == old.grounds().end()) {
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
  Entry& entry = incidents_.at(number);
  v1::IncidentRecord& record = entry.record;
  if (incident.severity() != record.incident().severity()) {
    std::set<std::string> agents(record.agents().begin(), record.agents().end());
    agents.insert(subject.agents.begin(), subject.agents.end());
    for (const auto& [agent, pending] : pending_) {
      if (pending.welcomed <= subject.time) agents.insert(agent);
    }
    record.mutable_agents()->Assign(agents.begin(), agents.end());
  }
  if (!subject.grounds.empty()) {
    record.mutable_grounds()->Assign(subject.grounds.begin(), subject.grounds.end());
  }
  incident.set_time(record.incident().time());
  *record.mutable_incident() = std::move(incident);
  entry.revision = ++last_revision_;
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

std::vector<v1::IncidentRecord> Outbox::TakeChanges() {
  std::vector<v1::IncidentRecord> records;
  for (const int number : std::exchange(changed_, {})) {
    records.push_back(incidents_.at(number).record);
  }
  return records;
}

int64_t Outbox::RequestStacks(const std::string& agent, v1::StackRequest request) {
  request.set_id(++last_request_);
  *pending_[agent].orders.add_stack_requests() = std::move(request);
  return last_request_;
}

bool Outbox::End(const job::ProcessKey& process) {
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

v1::WatchResponse Outbox::Take(const std::string& agent) {
  Pending& pending = pending_[agent];
  v1::WatchResponse response = std::exchange(pending.orders, {});
  const int64_t told = std::exchange(pending.revision_told, last_revision_);
  if (told == last_revision_) return response;
  for (const auto& [number, entry] : incidents_) {
    if (entry.revision <= told || !std::ranges::binary_search(entry.record.agents(), agent)) {
      continue;
    }
    v1::IncidentUpdate& update = *response.add_incidents();
    update.set_number(number);
    *update.mutable_incident() = entry.record.incident();
  }
  return response;
}

}  // namespace hangdog::coordinator
