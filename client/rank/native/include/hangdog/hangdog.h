// Tells hangdog what a rank of a C++ program does. Needs C++17.
//
// Outside `hangdog run` all of this does nothing. It never waits for hangdog or for another rank.
// Arguments that make no sense get one line on the terminal, and leave that object unwatched.
#ifndef HANGDOG_HANGDOG_H_
#define HANGDOG_HANGDOG_H_

#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <string_view>
#include <vector>

namespace hangdog {
namespace native {
class GroupState;
class Session;
}  // namespace native

// A place in the source, as std::source_location. A wrapper of your own can take one as its last
// argument and pass it on, so that reports name its caller. The texts must outlive the rank.
struct Site {
  static constexpr Site Here(const char* file = __builtin_FILE(), int line = __builtin_LINE(),
                             const char* function = __builtin_FUNCTION()) {
    return {file, line, function};
  }

  const char* file = "";
  int line = 0;
  const char* function = "";
};

class Rank;

// Ranks that make the same collective calls in the same order. Any thread may use it.
class Group {
 public:
  // A subgroup of these global ranks, in the group's own order. All its members give the same
  // `name`. On any other rank it does nothing.
  Group(Rank& rank, std::string_view name, const std::vector<int>& ranks, Site site = Site::Here());
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  // For ranks that have met with no Connecting guard. The first Call implies it.
  void MarkConnected();

  bool watched() const { return state_ != nullptr; }

 private:
  friend class Call;
  friend class Connecting;
  friend class Rank;

  explicit Group(std::shared_ptr<native::GroupState> state);

  std::shared_ptr<native::GroupState> state_;
};

// This process as a rank, and the group of all ranks. It leaves the job when it is destroyed. A
// process has one at a time, made after any fork.
class Rank : public Group {
 public:
  // `store` tells this job from others: "tcp://HOST:PORT", "file://PATH", or any other text that
  // all its ranks share.
  Rank(int rank, int world_size, std::string_view store, Site site = Site::Here());
};

// While this lives, the thread waits for the group's other ranks to arrive. Unless it fails, the
// group is then connected.
class Connecting {
 public:
  // `timeout` is one that the program has chosen, or zero.
  explicit Connecting(Group& group, std::chrono::milliseconds timeout = {},
                      Site site = Site::Here());
  Connecting(const Connecting&) = delete;
  Connecting& operator=(const Connecting&) = delete;
  ~Connecting();

  // As those of Call.
  void Fail(std::string_view type, std::string_view message);
  void Fail(const std::exception& error);

 private:
  native::GroupState* group_;
  Site site_;
  int thread_ = 0;
  int exceptions_ = 0;
};

enum class Operation : uint8_t {
  kOther = 0,
  kAllReduce = 1,
  kBroadcast = 2,
  kReduce = 3,
  kAllGather = 4,
  kGather = 5,
  kScatter = 6,
  kReduceScatter = 7,
  kAllToAll = 8,
  kBarrier = 9,
  kSend = 11,
  kRecv = 12,
};

// What a call is. Ranks are compared on each detail that they give, so leave out any that may
// legally differ.
struct Signature {
  Operation operation = Operation::kOther;
  int64_t elements = -1;
  std::string_view dtype{};
  // The root, or the other end of a send or recv, as a rank of the group. A recv with none takes
  // any source.
  int peer = -1;
  // Of a send or recv.
  int tag = 0;
  std::string_view reduce_op{};
  // One that the program has chosen. hangdog leaves one of a minute or less to fire.
  std::chrono::milliseconds timeout{};
};

// While this lives, the thread waits in a collective, a send or a recv. An exception that leaves
// its scope makes that a failed call.
//
//   hangdog::Call call(rank, {hangdog::Operation::kAllReduce, count, "float32"});
//   MPI_Allreduce(...);
class Call {
 public:
  Call(Group& group, const Signature& signature, Site site = Site::Here());
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  // Ends it as failed. The error's words tell a timeout or a lost peer from a fault of this rank.
  void Fail(std::string_view type, std::string_view message);
  void Fail(const std::exception& error);

  // For a recv from any source: the rank of the group that it heard from.
  void SetSource(int peer) { source_ = peer; }

 private:
  void End(bool failed);

  native::GroupState* group_;
  Site site_;
  uint64_t id_ = 0;
  int thread_ = 0;
  int exceptions_ = 0;
  int source_ = -1;
};

// While this lives, the rank may keep others waiting for up to `allowed` with no warning. Proof of
// a hang is still acted on.
class Expect {
 public:
  Expect(std::string_view label, std::chrono::milliseconds allowed);
  Expect(const Expect&) = delete;
  Expect& operator=(const Expect&) = delete;
  ~Expect();

 private:
  native::Session* session_;
};

}  // namespace hangdog

#endif  // HANGDOG_HANGDOG_H_
