// Which network adapter the ranks will meet on.
#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/doctor/checks.h"
#include "common/text/words.h"
#include "proto/util/vocabulary.h"

namespace hangdog::doctor {
namespace {

using platform::Adapter;

// Hyper-V's other switches are left out: one of them can be the machine's real way out.
bool IsVirtual(const Adapter& adapter) {
  static constexpr const char* kWords[] = {
      "docker",  "(wsl",       "(default switch)", "(nat)",         "vmnet",     "virtualbox",
      "vpn",     "wireguard",  "wintun",           "tap-windows",   "tailscale", "zerotier",
      "hamachi", "anyconnect", "nordlynx",         "globalprotect", "pangp",     "fortinet"};
  static constexpr const char* kPrefixes[] = {"tun", "wg", "virbr", "vboxnet"};
  const std::string text = absl::AsciiStrToLower(adapter.name + " " + adapter.description);
  return std::ranges::any_of(kWords, [&](const char* w) { return absl::StrContains(text, w); }) ||
         std::ranges::any_of(kPrefixes, [&](const char* p) { return text.starts_with(p); });
}

std::string ChoicesText(const std::vector<Adapter>& adapters) {
  std::vector<std::string> choices;
  for (const Adapter& adapter : adapters) {
    if (IsVirtual(adapter)) continue;
    choices.push_back(absl::StrCat("\"", ExcerptText(adapter.name), "\"",
                                   adapter.loopback ? " (for a job on this machine alone)" : ""));
  }
  return absl::StrJoin(choices, " or ");
}

Check CheckChosen(const Plan& plan, const std::string& chosen, const AdapterFacts& facts) {
  const std::string setting = "GLOO_SOCKET_IFNAME=" + ExcerptText(chosen);
  const std::vector<std::string> names = absl::StrSplit(chosen, ',', absl::SkipEmpty());
  const auto exists = [&](const std::string& name) {
    return std::ranges::count(facts.adapters, name, &Adapter::name) > 0;
  };
  if (std::ranges::all_of(names, exists)) {
    return {.topic = topic::kAdapter, .summary = setting + " is up"};
  }
  // A job on NCCL may never start gloo.
  const bool fatal = plan.ranks > 1 && !plan.guessed && facts.only_gloo;
  v1::Incident incident =
      NewIncident(kind::kRendezvous, fatal ? severity::kFatal : severity::kWarning,
                  setting + " names a network adapter that is missing or down");
  incident.add_advice(absl::StrCat("Unset it, or set it to ", ChoicesText(facts.adapters), "."));
  return Check::Problem(topic::kAdapter, std::move(incident));
}

}  // namespace

Check CheckAdapter(const Plan& plan, const NameFacts& host, const AdapterFacts& facts) {
  if (facts.adapters.empty()) return Check::Skipped(topic::kAdapter, "the system lists none");
  if (facts.chosen) return CheckChosen(plan, *facts.chosen, facts);
  if (plan.ranks == 1) return Check::Skipped(topic::kAdapter, "a single rank needs none");
  if (!host.resolved.ok()) return Check::Skipped(topic::kAdapter, "the host name has no address");

  const std::string& address = host.resolved->address;
  const auto adapter = std::ranges::find_if(facts.adapters, [&](const Adapter& candidate) {
    return std::ranges::count(candidate.addresses, address) > 0 ||
           (candidate.loopback && address.starts_with("127."));
  });
  const bool found = adapter != facts.adapters.end();
  if (found && !IsVirtual(*adapter)) {
    return {.topic = topic::kAdapter, .summary = "gloo will use " + ExcerptText(adapter->name)};
  }
  if (!found && host.resolved->local) {
    return Check::Skipped(topic::kAdapter, "the host name has several addresses");
  }
  v1::Incident incident = NewIncident(
      kind::kRendezvous, severity::kWarning,
      found ? absl::StrCat("this machine's name leads to ", ExcerptText(adapter->name),
                           ", an adapter of Docker, a virtual machine or a VPN")
            : absl::StrCat("this machine's name leads to ", address, ", which is not its address"));
  incident.add_evidence("Ranks meet at the address of that name, and may wait there in vain.");
  if (!found) {
    incident.add_advice(absl::StrCat("Look in ", ExcerptText(host.hosts_file),
                                     " for an old line with that address, and remove it."));
  }
  incident.add_advice(absl::StrCat("Set GLOO_SOCKET_IFNAME to ", ChoicesText(facts.adapters),
                                   ". On one machine, also set MASTER_ADDR=127.0.0.1."));
  return Check::Problem(topic::kAdapter, std::move(incident));
}

}  // namespace hangdog::doctor
