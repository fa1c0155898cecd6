// What ranks and workers need in order to reach each other: descriptors, a port and names.
#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/doctor/checks.h"
#include "common/text/words.h"
#include "proto/util/vocabulary.h"

namespace hangdog::doctor {
namespace {

const char* Severity(bool fatal) { return fatal ? severity::kFatal : severity::kWarning; }

std::string Sentence(const absl::Status& status) {
  return Capitalized(ExcerptText(std::string(status.message()))) + ".";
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
  const std::string figure = absl::StrCat("each process may have ", limit->current, " files open");
  if (limit->current >= ample) return {.topic = topic::kOpenFiles, .summary = figure};

  const bool fatal = limit->current < least;
  v1::Incident incident = NewIncident(kind::kLaunchFailed, Severity(fatal),
                                      absl::StrCat(figure, ", but a rank ",
                                                   fatal ? absl::StrCat("needs at least ", least)
                                                         : absl::StrCat("may need ", ample)));
  const uint64_t wanted = std::max<uint64_t>(std::bit_ceil(ample), 4096);
  incident.add_advice(
      limit->ceiling >= ample
          ? absl::StrCat("Before the launch, in the same terminal, run: ulimit -n ",
                         std::min(wanted, limit->ceiling))
          : absl::StrCat("Raise the hard limit to ", wanted, ": --ulimit nofile=", wanted,
                         " for docker run, or else nofile in /etc/security/limits.conf."));
  return Check::Problem(topic::kOpenFiles, std::move(incident));
}

Check CheckPort(const Plan& plan, const PortFacts& port) {
  // One rank may need no port, and without MASTER_PORT the script may well choose its own.
  const char* severity = Severity(plan.ranks > 1 && !plan.guessed && port.setting.has_value());
  if (!port.port) {
    v1::Incident incident = NewIncident(
        kind::kRendezvous, severity,
        absl::StrCat("MASTER_PORT=", ExcerptText(port.setting.value_or("")), " is not a port"));
    incident.add_advice("Set MASTER_PORT to a number from 1024 to 65535, or unset it.");
    return Check::Problem(topic::kPort, std::move(incident));
  }
  const std::string name =
      absl::StrCat("port ", *port.port, port.setting ? " (MASTER_PORT)" : " (torch's default)");
  if (port.bind.ok()) return {.topic = topic::kPort, .summary = name + " is free"};

  v1::Incident incident = NewIncident(
      kind::kRendezvous, severity,
      name + (port.owner.empty() ? " cannot be used" : " is taken by " + ExcerptText(port.owner)));
  if (port.owner.empty()) {
    incident.add_evidence(Sentence(port.bind));
  } else {
    incident.add_advice("If that is left over from an earlier run, end it.");
  }
  incident.add_advice(
      "To use another port, from 1024 to 65535, set MASTER_PORT or give torchrun --master_port.");
  return Check::Problem(topic::kPort, std::move(incident));
}

Check CheckMasterAddress(const Plan& plan, const NameFacts& master) {
  const std::string setting = "MASTER_ADDR=" + ExcerptText(master.name);
  if (master.resolved.ok()) {
    return {.topic = topic::kMasterAddress,
            .summary = absl::StrCat(setting, " is ", master.resolved->local ? "this" : "another",
                                    " machine (", master.resolved->address, ")")};
  }
  const bool fatal = plan.ranks > 1 && !plan.guessed && absl::IsNotFound(master.resolved.status());
  v1::Incident incident =
      NewIncident(kind::kRendezvous, Severity(fatal), "no address was found for " + setting);
  incident.add_evidence(Sentence(master.resolved.status()));
  incident.add_advice(
      "On one machine, set MASTER_ADDR=127.0.0.1. On several, set it to the IP address of the one "
      "that runs rank 0.");
  return Check::Problem(topic::kMasterAddress, std::move(incident));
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
  v1::Incident incident = NewIncident(kind::kRendezvous, severity::kWarning,
                                      "no address was found for this machine's name, " + name);
  incident.add_evidence(Sentence(host.resolved.status()));
  incident.add_evidence("Ranks look this name up as they meet, and may be slow to start or fail.");
  incident.add_advice(absl::StrCat("Add the line \"127.0.0.1 ", name, "\" to ",
                                   ExcerptText(host.hosts_file),
                                   ". For a job on several machines, put this "
                                   "machine's own IP address in it instead."));
  return Check::Problem(topic::kHostName, std::move(incident));
}

}  // namespace hangdog::doctor
