// The stacks of a whole job as one tree, so that a thousand ranks read as three groups.
#ifndef HANGDOG_SERVER_RENDER_STACK_TREE_H_
#define HANGDOG_SERVER_RENDER_STACK_TREE_H_

#include "common/text/layout.h"
#include "hangdog/v1/incident.pb.h"
#include "hangdog/v1/page.pb.h"

namespace hangdog::render {

// The main threads share a trunk, and branch where they differ: culprits first, then the smallest
// groups. A process's other threads and a rank's workers hang from the end of its branch. The
// length does not grow with the job: of very many different stacks, the odd and the common are
// kept.
v1::StackForest MergeStacks(const v1::Incident& incident);

// The same as text, without the notes.
Lines StackTree(const v1::Incident& incident);

// Says which processes' stacks come from a second-best source, and why.
Lines StackSources(const v1::Incident& incident);

}  // namespace hangdog::render

#endif  // HANGDOG_SERVER_RENDER_STACK_TREE_H_
