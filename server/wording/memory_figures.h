// The host's figures for an incident about memory.
#ifndef HANGDOG_SERVER_WORDING_MEMORY_FIGURES_H_
#define HANGDOG_SERVER_WORDING_MEMORY_FIGURES_H_

#include "hangdog/v1/incident.pb.h"
#include "server/membership/training.h"

namespace hangdog::wording {

// Adds the limit that goes with the incident's kind, if any does, and what `victim` and the whole
// job held. `victim` is the member's process or one of its workers.
void AddMemoryFigures(const membership::Member& member, const v1::Process& victim,
                      v1::Incident& incident);

// For a host that has fallen silent: says so if its last report showed it short of memory. A
// container can be killed whole for that, hangdog included.
void AddLastMemoryReport(const v1::WatchRequest& host, v1::Incident& incident);

}  // namespace hangdog::wording

#endif  // HANGDOG_SERVER_WORDING_MEMORY_FIGURES_H_
