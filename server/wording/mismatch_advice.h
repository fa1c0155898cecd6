// Says in the user's terms what makes ranks call different things.
#ifndef HANGDOG_SERVER_WORDING_MISMATCH_ADVICE_H_
#define HANGDOG_SERVER_WORDING_MISMATCH_ADVICE_H_

#include "hangdog/v1/incident.pb.h"
#include "server/diagnosis/analysis/divergence.h"

namespace hangdog::diagnosis {

void AddMismatchAdvice(const Divergence& divergence, v1::Incident& incident);

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_WORDING_MISMATCH_ADVICE_H_
