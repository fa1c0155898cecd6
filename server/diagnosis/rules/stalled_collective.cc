// Every rank that is watched has entered a call, and nothing moves.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/text/words.h"
#include "server/diagnosis/rules/rules.h"
#include "server/wording/wording.h"

namespace hangdog::diagnosis {
namespace {

// `still_parties` is for all waiters of a look.
bool IsStalled(const Waiter& waiter, const Look& look, Memo<Party, bool>& still_parties) {
  const Options& options = look.options;
  const Hold& hold = *waiter.hold;
  if (waiter.seconds() < std::min({options.stall_after, options.busy_after, options.abort_after}) ||
      hold.solitary() || !hold.needs().empty()) {
    return false;
  }
  // A rank that is not watched may well be working, and so may a GPU with a call in its queue.
  const bool begun =
      waiter.group == nullptr || !waiter.group->on_device() || waiter.wait->started();
  const double threshold =
      hold.unseen().empty() && begun ? options.stall_after : options.busy_after;
  if (!IsOverlong(waiter, threshold, nullptr, options)) return false;
  const double quiet = std::min(options.stall_after, options.abort_after) - 1;
  const auto is_still = [&](int rank) {
    const membership::Member* peer = look.training.Find(rank);
    if (peer == nullptr || peer->gone()) return true;
    // The call may have begun only now, with the arrival of this peer.
    return !peer->frozen() && peer->activity().network_idle_seconds() >= quiet;
  };
  return is_still(waiter.member->rank) && still_parties.Of(hold.party(), [&] {
    return std::ranges::all_of(hold.party(), is_still);
  });
}

}  // namespace

std::optional<Finding> FindStalledCollective(const Look& look) {
  std::vector<const Waiter*> waiters;
  std::vector<int> ranks;
  Memo<Party, bool> still_parties;
  for (const Waiter& waiter : look.waits.waiters()) {
    if (waiter.wait->kind() == v1::WAIT_KIND_JOIN || !IsStalled(waiter, look, still_parties))
      continue;
    waiters.push_back(&waiter);
    ranks.push_back(waiter.member->rank);
  }
  if (waiters.empty()) return std::nullopt;

  const Waiter& first = **std::ranges::max_element(waiters, {}, &Waiter::seconds);
  const std::vector<int>& unseen = first.hold->unseen();
  const std::string call = WaitText(*first.wait);
  const std::string time = SecondsText(first.seconds());
  Finding finding = NewFinding(
      kind::kCollectiveStalled, severity::kWarning,
      unseen.empty()
          ? absl::StrCat("all ranks have entered ", call, ", and nothing has moved for ", time)
          : absl::StrCat(RanksDo(ranks, "has", "have"), " waited ", time, " in ", call));
  v1::Incident& incident = finding.incident;
  if (std::ranges::any_of(waiters, [](const Waiter* w) { return w->wait->call().inferred(); })) {
    incident.add_evidence("This torch is too old to show whether the calls of DDP differ.");
    incident.add_advice(
        "Check that all ranks have the same model and the same number of batches. Then check the "
        "network.");
  } else if (unseen.empty() && first.group != nullptr && first.group->on_device()) {
    incident.add_evidence(first.wait->started()
                              ? "Every GPU has begun the call, and none has finished it."
                              : "NCCL may be setting up its connections, or the GPUs may be held "
                                "up in earlier work.");
    incident.add_advice(
        "Run with NCCL_DEBUG=INFO to see the links that it uses. Check NCCL_SOCKET_IFNAME, and try "
        "NCCL_P2P_DISABLE=1.");
  } else if (unseen.empty()) {
    incident.add_evidence(
        "No data crosses the ranks' sockets, and their calls are not seen to differ.");
    incident.add_advice(
        "Check the network between the ranks: a firewall, a link that is down, or the wrong "
        "interface in GLOO_SOCKET_IFNAME.");
  } else {
    incident.add_evidence(absl::StrCat("hangdog cannot see all calls of ",
                                       unseen.front() < 0 ? "some ranks" : RanksText(unseen),
                                       ". All other ranks have entered this one."));
    incident.add_advice(
        look.training.Find(unseen.front()) != nullptr
            ? "Check that all ranks make the same calls in the same order."
            : "Look at those ranks. On another host, they need their own hangdog run.");
  }
  AddWaiterRows(waiters, incident);
  RestOn(waiters, finding);
  return finding;
}

}  // namespace hangdog::diagnosis
