// Gives an incident what a colleague needs to read it on another machine: the overview, the source
// lines and the environment.
#ifndef HANGDOG_SERVER_STATUS_INCIDENT_CONTEXT_H_
#define HANGDOG_SERVER_STATUS_INCIDENT_CONTEXT_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "server/membership/training.h"

namespace hangdog::status {

// Collects what comes with the stacks.
class IncidentContext {
 public:
  // `host` is as in membership::ProcessKey.
  void Add(const std::string& host, const v1::StackReply& reply);

  void AttachTo(const membership::Training& training, v1::Incident& incident) const;

  // The excerpts that hold these places, each once.
  std::vector<v1::SourceExcerpt> ExcerptsFor(const std::vector<const v1::Frame*>& places) const;

 private:
  // By file and first line.
  std::map<std::pair<std::string, int>, v1::SourceExcerpt> excerpts_;
  // By host.
  std::map<std::string, std::vector<std::string>> environments_;
};

}  // namespace hangdog::status

#endif  // HANGDOG_SERVER_STATUS_INCIDENT_CONTEXT_H_
