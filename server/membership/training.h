// A training: one set of ranks that meet, or should. These are views into the hosts' reports, and
// are valid until the job's state is next updated.
#ifndef HANGDOG_SERVER_MEMBERSHIP_TRAINING_H_
#define HANGDOG_SERVER_MEMBERSHIP_TRAINING_H_

#include <compare>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "hangdog/v1/coordinator.pb.h"
#include "proto/util/vocabulary.h"

namespace hangdog::membership {

// What tells a host's agent from all others. Two may share a machine.
inline const std::string& AgentOf(const v1::WatchRequest& report) {
  return report.agent().empty() ? report.host() : report.agent();
}

struct ProcessKey {
  // As AgentOf gives it.
  std::string host;
  int64_t id = 0;

  std::strong_ordering operator<=>(const ProcessKey&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const ProcessKey& key) {
    return Hash::combine(std::move(hash), key.host, key.id);
  }
};

// A process in its part in one training.
struct Member {
  const v1::WatchRequest* host = nullptr;
  const v1::Process* process = nullptr;
  // Empty for a process that has not arrived.
  const v1::Membership* membership = &v1::Membership::default_instance();
  int rank = kNoRank;
  std::vector<const v1::Process*> workers;
  // The watched processes that it has launched.
  std::vector<const v1::Process*> children;
  // As its Host has them.
  double silent_seconds = 0;
  bool heard = true;

  ProcessKey key() const { return {AgentOf(*host), process->id()}; }
  const v1::Activity& activity() const { return process->activity(); }
  bool arrived() const { return membership->number() > 0; }
  bool alive() const { return !process->has_exit(); }
  bool frozen() const { return activity().frozen_seconds() > 0; }
  // It has not gone on to a later training.
  bool current() const;
  // It has exited, or its code has ended in an exception.
  bool over() const { return !alive() || process->ending().has_exception(); }
  // It will make no more calls in this training.
  bool gone() const;
  // It was at work when its host fell silent, and nothing is known of it since.
  bool lost() const { return !heard && !gone(); }
};

struct Training {
  // The same for as long as the training is known.
  std::string id;
  // The one that most members gave; 0 if there is no member.
  int world_size = 0;
  // Those that have called init_process_group, by rank. A rank may be there twice.
  std::vector<Member> members;
  // Those that were started to be members, and have not arrived. Their ranks are expected ones.
  std::vector<Member> missing_processes;
  std::vector<Member> launchers;
  // How many processes were started together for it; 0 if that is not known.
  int launch_size = 0;
  // One process that nobody meant to be a rank. It is the only missing process.
  bool solo = false;
  // Its members may in truth belong to different trainings, so their calls cannot be compared.
  bool ambiguous = false;

  // Null if no member has this rank.
  const Member* Find(int rank) const;
  std::vector<int> MissingRanks() const;
  // The members that are current, and the missing processes.
  std::vector<const Member*> Everyone() const;
  bool SpansHosts() const;
};

// Whether its init_process_group has returned.
bool HasJoined(const Member& member);

// With NCCL, init_process_group can return before the others have come.
bool HasMetAllPeers(const v1::Membership& membership);

bool SpanHosts(const std::vector<Member>& members);

// The number of a process's latest membership; 0 if it has none.
int LastMembershipNumber(const v1::Process& process);

// The latest of the member's groups that is `like`, which may be another member's; null if none.
const v1::Group* FindGroup(const Member& member, const v1::Group& like);

}  // namespace hangdog::membership

#endif  // HANGDOG_SERVER_MEMBERSHIP_TRAINING_H_
