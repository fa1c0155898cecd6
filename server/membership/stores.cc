#include "server/membership/stores.h"

#include <algorithm>

#include "proto/util/store.h"
#include "server/membership/launches.h"

namespace hangdog::membership {
namespace {

SameStore YesIf(bool same) { return same ? SameStore::kYes : SameStore::kNo; }

bool AreRelated(const Member& a, const Member& b) {
  return LaunchOf(a) == LaunchOf(b) || std::ranges::count(a.children, b.process) > 0 ||
         std::ranges::count(b.children, a.process) > 0;
}

SameStore CompareAcrossAgents(const Member& a, const Member& b) {
  const std::string& mine = a.membership->store();
  const std::string& theirs = b.membership->store();
  const bool one_machine = a.host->host() == b.host->host();
  if (mine.empty() || theirs.empty() || IsWholeOnItsHost(a) || IsWholeOnItsHost(b) ||
      (IsLoopbackStore(mine) && IsLoopbackStore(theirs) && !one_machine)) {
    return SameStore::kNo;
  }
  const int port = StorePort(mine);
  // A path may be on a shared disk, or on each host's own.
  if (mine == theirs) return port != 0 || one_machine ? SameStore::kYes : SameStore::kPerhaps;
  // The host of rank 0 may have another name for itself.
  const bool one_is_local = IsLoopbackStore(mine) || IsLoopbackStore(theirs);
  return port != 0 && port == StorePort(theirs) && one_is_local ? SameStore::kPerhaps
                                                                : SameStore::kNo;
}

}  // namespace

bool IsWholeOnItsHost(const Member& member) {
  return member.process->slot().size() >= member.membership->world_size();
}

SameStore CompareStores(const Member& a, const Member& b) {
  const std::string& mine = a.membership->store();
  const std::string& theirs = b.membership->store();
  if (a.membership->world_size() == 1 && b.membership->world_size() == 1) return SameStore::kNo;
  // Hosts may have different names for the coordinator.
  if (const std::string_view job = StoreJob(mine); !job.empty()) {
    return YesIf(job == StoreJob(theirs));
  }
  if (a.host != b.host) return CompareAcrossAgents(a, b);
  if (mine.empty() || theirs.empty()) return YesIf(mine == theirs && AreRelated(a, b));
  // One host has many names.
  const int port = StorePort(mine);
  return YesIf(mine == theirs || (port != 0 && port == StorePort(theirs)));
}

}  // namespace hangdog::membership
