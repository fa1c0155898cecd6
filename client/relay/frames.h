// What ranks and their relay say to each other. It is this plain so that a rank needs no Protobuf.
//
// A frame is a count of bytes, and then fields; a field is a count of bytes, and then those. Counts
// have 32 bits, the lowest first. Numbers in fields are decimal text, and empty where absent.
//
//   open HOST:PORT JOB CLIENT TOKEN_FILE TLS_CA TLS_CERT TLS_KEY     first, and once
//   VERB SEQUENCE ATTEMPT RANK TIMEOUT ARGUMENT...                   the calls of rendezvous.proto
//
//   VERB          ARGUMENTS                                              ANSWER, after "ok"
//   join          ranks|nodes MEMBER RANK INDEX PID MIN MAX LAST_CALL    ATTEMPT RANK SIZE
//                 and for nodes LAST_ATTEMPT TOLD REPLACE_ATTEMPT RERUN
//   set, append   KEY VALUE...
//   get           KEY...                                                 VALUE...
//   wait          KEY...
//   check, remove KEY...                                                 NUMBER
//   add           KEY AMOUNT                                             NUMBER
//   compare_set   KEY EXPECTED DESIRED                                   VALUE
//   count                                                                NUMBER
//   list                                                                 KEY...
//   hold          NUMBER                                                 NUMBER
//   close         FINISHED
//   release       MEMBER
//   queue_push    KEY VALUE...
//   queue_pop     KEY BLOCK                                              VALUE, if there is one
//   queue_len     KEY                                                    NUMBER
//
// Any other answer is the name of a Fault, such as "timed_out", and a message. "waiting" has its
// number and values after that.
#ifndef HANGDOG_CLIENT_RELAY_FRAMES_H_
#define HANGDOG_CLIENT_RELAY_FRAMES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "hangdog/v1/rendezvous.pb.h"

namespace hangdog::relay {

using Fields = std::vector<std::string>;

inline constexpr size_t kCountBytes = 4;
inline constexpr size_t kLargestFrame = 32 << 20;

// From the first kCountBytes of `bytes`.
uint32_t DecodeCount(std::string_view bytes);
// From a frame without its own count. Nothing if it is malformed.
std::optional<Fields> DecodeFields(std::string_view body);
std::string EncodeFrame(const Fields& fields);

// Without its job and client.
absl::StatusOr<v1::CallRequest> ParseCall(Fields fields);
Fields AnswerFields(const v1::CallRequest& call, v1::CallResponse answer);

}  // namespace hangdog::relay

#endif  // HANGDOG_CLIENT_RELAY_FRAMES_H_
