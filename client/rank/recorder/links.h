#ifndef HANGDOG_CLIENT_RANK_RECORDER_LINKS_H_
#define HANGDOG_CLIENT_RANK_RECORDER_LINKS_H_

// What the ledger uses of the adapter's Python: all that is rare is left to that.

#include "client/rank/probe/probe.h"
#include "client/rank/recorder/python.h"

namespace hangdog::recorder {

// ledger.link sets these, by these names. Until then they are None.
#define HANGDOG_LINKS(X) \
  X(ddp_caller)          \
  X(ddp_state)           \
  X(define_site)         \
  X(go_blind)            \
  X(is_completed)        \
  X(name_id)             \
  X(note_exception)      \
  X(note_unknown)        \
  X(reduce_op_id)        \
  X(role_of)             \
  X(timeout_ms)

// The attributes that it reads.
// clang-format off
#define HANGDOG_NAMES(X)                                                                           \
  X(_source_rank) X(armed) X(dtype) X(f_back) X(f_code) X(f_lasti) X(f_lineno) X(global_rank)      \
  X(input_tensors) X(is_sparse) X(name) X(note_device) X(numel) X(output_tensors) X(pop) \
  X(reductions) X(root) X(side_for) X(work)
// clang-format on

// NOLINTBEGIN(readability-identifier-naming): Python's names.
#define HANGDOG_DECLARE(name) inline py::Object* name;
namespace links {
HANGDOG_LINKS(HANGDOG_DECLARE)
}
namespace names {
HANGDOG_NAMES(HANGDOG_DECLARE)
}
#undef HANGDOG_DECLARE
// NOLINTEND(readability-identifier-naming)

// The probe's hangdog_probe_record.
inline void (*record_event)(const HangdogEvent*);

bool InitLinks();
// Returns false, with no exception, if there is no such link.
bool Link(const char* name, py::Object* value);

// For a failure of the adapter's, which must not reach the program. Returns false if the exception
// is still set, since it is one like KeyboardInterrupt.
bool GoBlind();

}  // namespace hangdog::recorder

#endif  // HANGDOG_CLIENT_RANK_RECORDER_LINKS_H_
