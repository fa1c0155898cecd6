// The signatures of a backend that cannot start. Most are met on Windows.
#ifndef HANGDOG_SERVER_DIAGNOSIS_SIGNATURES_BACKENDS_H_
#define HANGDOG_SERVER_DIAGNOSIS_SIGNATURES_BACKENDS_H_

#include "server/diagnosis/signatures/signatures.h"

namespace hangdog::signatures {

Signature NoNccl();
Signature NoLibuv();
Signature NoGlooTransport();
Signature NoSuchAdapter();

}  // namespace hangdog::signatures

#endif  // HANGDOG_SERVER_DIAGNOSIS_SIGNATURES_BACKENDS_H_
