// The calls on keys, which answer as torch's TCPStore does.
#ifndef HANGDOG_SERVER_RENDEZVOUS_KEY_CALLS_H_
#define HANGDOG_SERVER_RENDEZVOUS_KEY_CALLS_H_

#include <string>
#include <vector>

#include "hangdog/v1/rendezvous.pb.h"
#include "server/storage/records.h"

namespace hangdog::rendezvous {

bool IsWrite(const v1::CallRequest& call);

// Those that must be there before the call is answered.
const google::protobuf::RepeatedPtrField<std::string>& AwaitedKeys(const v1::CallRequest& call);

// Whether `key` is there for the purpose of `call`: as a value, as a queue, or as either.
bool IsThere(const v1::CallRequest& call, const std::string& key, storage::JobRecords& records);

// Those that may be new once the call is done.
std::vector<std::string> WrittenKeys(const v1::CallRequest& call);

// Does a call whose awaited keys are there. A refusal fails the transaction.
v1::CallResponse DoKeyCall(const v1::CallRequest& call, storage::JobRecords& records);

}  // namespace hangdog::rendezvous

#endif  // HANGDOG_SERVER_RENDEZVOUS_KEY_CALLS_H_
