#ifndef HANGDOG_CLIENT_RANK_RECORDER_KNOWN_IDS_H_
#define HANGDOG_CLIENT_RANK_RECORDER_KNOWN_IDS_H_

#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "client/rank/recorder/python.h"

namespace hangdog::recorder {

// The numbers that stand in events for the last few of some objects that never change, such as
// dtypes. It keeps them alive, so that they can be told by their addresses.
class KnownIds {
 public:
  std::optional<uint32_t> Find(py::Object* thing) const {
    for (const Entry& entry : entries_) {
      if (entry.thing == thing) return entry.id;
    }
    return std::nullopt;
  }

  void Keep(py::Object* thing, uint32_t id) {
    Entry& entry = entries_[next_++ % entries_.size()];
    const py::Ref evicted(std::exchange(entry, {py::Ref::Share(thing).Release(), id}).thing);
  }

  void Clear() {
    for (Entry& entry : entries_) const py::Ref evicted(std::exchange(entry.thing, nullptr));
  }

 private:
  struct Entry {
    py::Object* thing;
    uint32_t id;
  };
  std::array<Entry, 8> entries_{};
  size_t next_ = 0;
};

}  // namespace hangdog::recorder

#endif  // HANGDOG_CLIENT_RANK_RECORDER_KNOWN_IDS_H_
