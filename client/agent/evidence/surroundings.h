// What goes with stacks, so that a report can be read on a machine that has none of the job's
// files.
#ifndef HANGDOG_CLIENT_AGENT_EVIDENCE_SURROUNDINGS_H_
#define HANGDOG_CLIENT_AGENT_EVIDENCE_SURROUNDINGS_H_

#include <string>
#include <vector>

#include "client/agent/evidence/stack_collector.h"

namespace hangdog::agent {

// Adds the user's source lines around the places in `reply` and in `targets`, and the listed
// variables. The coordinator has no say in which files are read. Blocks for half a second at most.
void AddSurroundings(const std::vector<StackTarget>& targets, v1::StackReply& reply);

// The lines of `text` around line `number`. It has none if there is no such line.
v1::SourceExcerpt Excerpt(const std::string& text, int number);

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_EVIDENCE_SURROUNDINGS_H_
