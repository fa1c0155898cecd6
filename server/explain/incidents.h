// Words each kind of finding as an incident. Which of them are causes is decided in causes.cc.
#ifndef HANGDOG_SERVER_EXPLAIN_INCIDENTS_H_
#define HANGDOG_SERVER_EXPLAIN_INCIDENTS_H_

#include <set>
#include <string>

#include "hangdog/v1/incident.pb.h"
#include "server/diagnosis/signatures/signatures.h"
#include "server/explain/findings.h"

namespace hangdog::explain {

using Ranks = std::set<int>;

// `ranks` reported it. They are blamed unless the signature makes them victims.
v1::Incident KnownIncident(const signatures::Signature& signature, const Tally& tally,
                           const Ranks& ranks);

// `seen` are all the exceptions of this type.
v1::Incident CrashIncident(const Crash& crash, const Sightings& seen, const Ranks& ranks);

v1::Incident ExitIncident(const Exit& exit);

// Host memory, for a log that ends abruptly. `ranks` were killed.
v1::Incident AbruptEndIncident(const Findings& findings, const Ranks& ranks);

// Says that the incident's cause is likely, not certain.
void MarkLikely(v1::Incident& incident);

// `The log says "Killed" 2 times, on lines 4 and 9.`
std::string SightingsText(const std::string& quote, const Sightings& seen);

// `The launcher reports that rank 1 was killed by SIGKILL (line 9).`
std::string ExitText(const Exit& exit);

// "ValueError: bad label"
std::string CrashText(const Crash& crash);

}  // namespace hangdog::explain

#endif  // HANGDOG_SERVER_EXPLAIN_INCIDENTS_H_
