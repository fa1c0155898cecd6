// The definition of a mismatch, and the rolling hash by which hosts compare their calls.
#ifndef HANGDOG_PROTO_UTIL_CALL_H_
#define HANGDOG_PROTO_UTIL_CALL_H_

#include <cstdint>
#include <string_view>

#include "hangdog/v1/job.pb.h"
#include "proto/util/signature.h"

namespace hangdog {

// For a dtype or a reduce op. 0 for an empty name.
uint32_t HashName(std::string_view name);

CallSignature SignatureOf(const v1::Call& call);

// Whether two members of a group that made these calls at the same number are mismatched. What
// either leaves unknown never conflicts.
bool Conflict(const CallSignature& a, const CallSignature& b);

// A call's term in the rolling hash, which is the sum of the terms of a group's calls. A call that
// was lost or inferred adds nothing.
//
// Two ranks whose sums differ may only know different details. But if the sums have the same
// KnownFields, they know the same details of the same calls, so some of those calls Conflict.
uint64_t HashCall(int64_t number, const CallSignature& signature);
constexpr uint32_t KnownFields(uint64_t hash) { return static_cast<uint32_t>(hash); }

// Hosts report at different call numbers, so a report has the hash at several checkpoints, which
// thin out with age: for each power of two, its latest odd multiple.
class RollingHash {
 public:
  // Numbers must rise, and may skip.
  void Add(int64_t number, const CallSignature& signature);
  int64_t count() const { return count_; }
  // Sets Group.hashed and Group.hashes.
  void CopyTo(v1::Group& group) const;

 private:
  void AdvanceTo(int64_t number);

  int64_t count_ = 0;
  uint64_t sum_ = 0;
  google::protobuf::RepeatedField<uint64_t> checkpoints_;
};

// The latest checkpoint that all ranks have, if their Group.hashed range from `low` to `high`; 0 if
// there is none. It trails `low` by less than twice their distance.
int64_t CommonCheckpoint(int64_t low, int64_t high);

// The hash of the calls up to one of the group's checkpoints.
uint64_t HashAt(const v1::Group& group, int64_t checkpoint);

}  // namespace hangdog

#endif  // HANGDOG_PROTO_UTIL_CALL_H_
