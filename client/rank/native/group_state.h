// A watched group, from its first connection to its end. Any thread may use it.
#ifndef HANGDOG_CLIENT_RANK_NATIVE_GROUP_STATE_H_
#define HANGDOG_CLIENT_RANK_NATIVE_GROUP_STATE_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "client/rank/native/session.h"

namespace hangdog::native {

class GroupState {
 public:
  // Both give null for a group that is not to be watched.
  static std::shared_ptr<GroupState> ForWorld(int rank, int size, std::string_view store,
                                              Site site);
  static std::shared_ptr<GroupState> ForSubgroup(const std::shared_ptr<GroupState>& world,
                                                 std::string_view name,
                                                 const std::vector<int>& ranks, Site site);

  GroupState(Session& session, int own_rank, std::vector<int> ranks, Site site);

  void BeginConnecting(int thread, std::chrono::milliseconds timeout, const Site& site);
  void EndConnecting(int thread, bool failed);
  void MarkConnected();
  void Close();

  Session& session() const { return session_; }
  uint32_t id() const { return id_; }
  int64_t NextNumber() { return ++issued_; }
  // -1 for a rank that the group does not have.
  int GlobalRank(int rank) const;

 private:
  bool is_world() const { return world_ == nullptr; }
  void NoteJoining(std::chrono::milliseconds timeout, const Site& site);

  Session& session_;
  const uint32_t id_;
  const int own_rank_;
  const std::vector<int> ranks_;
  const Site site_;
  std::shared_ptr<GroupState> world_;
  std::string name_;
  std::string store_;
  std::atomic<int64_t> issued_{0};
  std::atomic<bool> joining_{false};
  std::atomic<bool> connected_{false};
  // Keeps a second thread's first call from overtaking the note that makes the group.
  std::mutex connect_mutex_;
};

}  // namespace hangdog::native

#endif  // HANGDOG_CLIENT_RANK_NATIVE_GROUP_STATE_H_
