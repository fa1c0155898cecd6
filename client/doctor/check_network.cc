// What ranks and workers need in order to reach each other: sockets, a port, names and an adapter.
#include <algorithm>
#include <bit>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/doctor/checks.h"
#include "common/text/format.h"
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
  return Check::Problem(topic::kAdapter, kind::kRendezvous, fatal,
                        setting + " names a network adapter that is missing or down", {},
                        {"Unset it, or set it to " + ChoicesText(facts.adapters) + "."});
}

}  // namespace

Check CheckOpenFiles(const Plan& plan, const std::optional<platform::OpenFilesLimit>& limit) {
  if (!limit) return Check::Skipped(topic::kOpenFiles, "there is no limit");
  const auto ranks = static_cast<uint64_t>(plan.ranks);
  const auto workers = static_cast<uint64_t>(plan.workers);
  // A rank has a socket for each peer, and two pipes for each worker.
  const uint64_t least = 8 + ranks + (4 * workers);
  // Each further group adds sockets, and each tensor on its way from a worker is a file.
  const uint64_t ample = 256 + (4 * ranks) + (32 * workers);
  const std::string figure = absl::StrCat("each process may have ", limit->soft, " files open");
  if (limit->soft >= ample) return {.topic = topic::kOpenFiles, .summary = figure};

  const bool fatal = limit->soft < least;
  const std::string need =
      fatal ? absl::StrCat("needs at least ", least) : absl::StrCat("may need ", ample);
  const uint64_t wanted = std::max<uint64_t>(std::bit_ceil(ample), 4096);
  const std::string advice =
      limit->hard >= ample
          ? absl::StrCat("Before the launch, in the same terminal, run: ulimit -n ",
                         std::min(wanted, limit->hard))
          : absl::StrCat("Raise the hard limit to ", wanted, ": --ulimit nofile=", wanted,
                         " for docker run, or else nofile in /etc/security/limits.conf.");
  return Check::Problem(topic::kOpenFiles, kind::kLaunchFailed, fatal,
                        figure + ", but a rank " + need, {}, {advice});
}

Check CheckPort(const Plan& plan, const PortFacts& port) {
  // One rank may need no port, and without MASTER_PORT the script may well choose its own.
  const bool fatal = plan.ranks > 1 && !plan.guessed && port.setting.has_value();
  if (!port.port) {
    return Check::Problem(
        topic::kPort, kind::kRendezvous, fatal,
        "MASTER_PORT=" + ExcerptText(port.setting.value_or("")) + " is not a port", {},
        {"Set MASTER_PORT to a number from 1024 to 65535, or unset it."});
  }
  const std::string name =
      absl::StrCat("port ", *port.port, port.setting ? " (MASTER_PORT)" : " (torch's default)");
  if (port.bind.ok()) return {.topic = topic::kPort, .summary = name + " is free"};

  const bool taken = !port.owner.empty();
  return Check::Problem(
      topic::kPort, kind::kRendezvous, fatal,
      name + (taken ? " is taken by " + ExcerptText(port.owner) : " cannot be used"),
      {taken ? "" : Sentence(port.bind.message())},
      {taken ? "If that is left over from an earlier run, end it." : "",
       "To use another port, from 1024 to 65535, set MASTER_PORT or give torchrun --master_port."});
}

Check CheckMasterAddress(const Plan& plan, const NameFacts& master) {
  const std::string setting = "MASTER_ADDR=" + ExcerptText(master.name);
  if (master.resolved.ok()) {
    return {.topic = topic::kMasterAddress,
            .summary = absl::StrCat(setting, " is ", master.resolved->local ? "this" : "another",
                                    " machine (", master.resolved->address, ")")};
  }
  const bool fatal = plan.ranks > 1 && !plan.guessed && absl::IsNotFound(master.resolved.status());
  return Check::Problem(topic::kMasterAddress, kind::kRendezvous, fatal,
                        "no address was found for " + setting,
                        {Sentence(master.resolved.status().message())},
                        {"On one machine, set MASTER_ADDR=127.0.0.1. On several, set it to the IP "
                         "address of the one that runs rank 0."});
}

Check CheckHostName(const Plan& plan, const NameFacts& host) {
  const std::string name = ExcerptText(host.name);
  if (host.resolved.ok()) {
    return {.topic = topic::kHostName, .summary = name + " is " + host.resolved->address};
  }
  if (plan.ranks == 1) {
    return {.topic = topic::kHostName,
            .summary = name + " has no address, which a single rank does not need"};
  }
  return Check::Problem(
      topic::kHostName, kind::kRendezvous, /*fatal=*/false,
      "no address was found for this machine's name, " + name,
      {Sentence(host.resolved.status().message()),
       "Ranks look this name up as they meet, and may be slow to start or fail."},
      {"Add the line \"127.0.0.1 " + name + "\" to " + ExcerptText(host.hosts_file) +
       ". For a job on several machines, put this machine's own IP address in it instead."});
}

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
  const std::string target =
      found ? ExcerptText(adapter->name) + ", an adapter of Docker, a virtual machine or a VPN"
            : address + ", which is not its address";
  return Check::Problem(topic::kAdapter, kind::kRendezvous, /*fatal=*/false,
                        "this machine's name leads to " + target,
                        {"Ranks meet at the address of that name, and may wait there in vain."},
                        {found ? ""
                               : "Look in " + ExcerptText(host.hosts_file) +
                                     " for an old line with that address, and remove it.",
                         "Set GLOO_SOCKET_IFNAME to " + ChoicesText(facts.adapters) +
                             ". On one machine, also set MASTER_ADDR=127.0.0.1."});
}

}  // namespace hangdog::doctor
