#include "server/rendezvous/waiting_room.h"

#include "server/rendezvous/key_calls.h"

namespace hangdog::rendezvous {

WaitingRoom::Key WaitingRoom::KeyOf(const OpenCall& open) {
  return {open.call.attempt(), AwaitedKeys(open.call)[*open.awaited]};
}

void WaitingRoom::Add(OpenCall open) {
  const std::string client = open.call.client();
  if (open.awaited) clients_by_key_[KeyOf(open)].insert(client);
  calls_.emplace(client, std::move(open));
}

std::optional<OpenCall> WaitingRoom::Take(const std::string& client) {
  auto entry = calls_.extract(client);
  if (!entry) return std::nullopt;
  if (entry.mapped().awaited) {
    const auto others = clients_by_key_.find(KeyOf(entry.mapped()));
    others->second.erase(entry.key());
    if (others->second.empty()) clients_by_key_.erase(others);
  }
  return std::move(entry.mapped());
}

std::vector<std::string> WaitingRoom::Where(absl::FunctionRef<bool(const OpenCall&)> test) const {
  std::vector<std::string> clients;
  for (const auto& [client, open] : calls_) {
    if (test(open)) clients.push_back(client);
  }
  return clients;
}

std::vector<std::string> WaitingRoom::Awaiting(int64_t attempt, const std::string& key) const {
  const auto found = clients_by_key_.find({attempt, key});
  if (found == clients_by_key_.end()) return {};
  return {found->second.begin(), found->second.end()};
}

}  // namespace hangdog::rendezvous
