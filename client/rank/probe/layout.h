// The file that a probe shares with the agent: a header, the ring of notes, the ring of events.
// Notes have a ring of their own so that a flood of collectives cannot overwrite them.
#ifndef HANGDOG_CLIENT_RANK_PROBE_LAYOUT_H_
#define HANGDOG_CLIENT_RANK_PROBE_LAYOUT_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace hangdog::probe {

// Changes with the layout.
inline constexpr uint64_t kMagic = 0x35'67'6F'64'67'6E'61'68;
inline constexpr char kFileSuffix[] = ".ring";
inline constexpr char kAgentPidFile[] = "agent.pid";
// An empty file that is made with the run folder. Of the processes that can have no ring, the one
// that removes it tells the user. Unlike making a file, that works on a full disk.
inline constexpr char kNoticePendingFile[] = "notice-pending";
inline constexpr uint32_t kEventSlots = 16384;

// A record takes one or more slots in a row.
struct Slot {
  // One more than the slot's position in the stream, or 0 while it is being written.
  std::atomic<uint64_t> stamp;
  int64_t time_ns;
  uint16_t size;
  uint8_t first;
  uint8_t last;
  std::array<char, 108> payload;
};
static_assert(sizeof(Slot) == 128);

struct StepCounter {
  // It is written last.
  std::atomic<int64_t> count;
  std::atomic<int64_t> first_ns;
  std::atomic<int64_t> last_ns;
  std::atomic<int64_t> longest_gap_ns;
};

// The plain fields are written before the file gets its name. The atomic ones keep the default,
// sequentially consistent order, so the agent sees them change in the order of the code.
struct alignas(128) Header {
  uint64_t magic;
  int32_t pid;
  uint32_t note_slots;
  int64_t opened_ns;
  // The inode of the namespace that `pid` and all thread ids belong to; 0 if that is unknown.
  uint64_t pid_namespace;
  // How many slots have been claimed so far.
  std::atomic<uint64_t> note_head;
  std::atomic<uint64_t> event_head;

  // The times are 0 until the first.
  std::atomic<int64_t> heartbeat_ns;
  std::atomic<int32_t> heartbeat_thread;
  std::atomic<uint32_t> site;
  std::atomic<int64_t> tick_ns;
  std::atomic<uint64_t> progress;

  StepCounter loader_steps;
  StepCounter optimizer_steps;
  // Of the last step, or other sign that the process has not stalled.
  std::atomic<int64_t> unstalled_ns;
  std::atomic<int64_t> sampled_wait_ns;
  std::atomic<uint32_t> fetching_percent;

  // Raised by the agent.
  std::atomic<uint64_t> stack_requests;
  std::atomic<uint64_t> signal_requests;
};
static_assert(std::atomic<uint64_t>::is_always_lock_free);

constexpr size_t FileSize(size_t slots) { return sizeof(Header) + (slots * sizeof(Slot)); }

inline std::span<Slot> NoteSlots(Header* header, uint32_t note_slots) {
  return {reinterpret_cast<Slot*>(header + 1), note_slots};
}

inline std::span<Slot> EventSlots(Header* header, uint32_t note_slots) {
  return {reinterpret_cast<Slot*>(header + 1) + note_slots, kEventSlots};
}

// Overwrites the oldest slots rather than wait for the reader, who can tell by the stamps.
//
// Each slot is a sequence lock, which does not rely on x86's order of stores. The fence makes the
// cleared stamp visible before any new byte, so a reader that has copied one finds the stamp
// changed. The last store publishes the bytes, and all that the thread wrote before them, such as a
// note that an event refers to. `head` only hands out positions and publishes nothing.
inline void Append(std::atomic<uint64_t>& head, std::span<Slot> slots, int64_t time_ns,
                   std::span<const char> record) {
  constexpr size_t kPayload = sizeof(Slot::payload);
  const size_t count = (record.size() + kPayload - 1) / kPayload;
  const uint64_t start = head.fetch_add(count, std::memory_order_relaxed);
  for (size_t i = 0; i < count; ++i) {
    Slot& slot = slots[(start + i) % slots.size()];
    slot.stamp.store(0, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_release);
    slot.time_ns = time_ns;
    slot.size = static_cast<uint16_t>(std::min(kPayload, record.size() - (i * kPayload)));
    slot.first = i == 0 ? 1 : 0;
    slot.last = i + 1 == count ? 1 : 0;
    std::memcpy(slot.payload.data(), record.data() + (i * kPayload), slot.size);
    slot.stamp.store(start + i + 1, std::memory_order_release);
  }
  // A ring is larger than a core's cache, and the next fetch_add would wait for these stores.
  const auto* next = reinterpret_cast<const char*>(&slots[(start + count) % slots.size()]);
  __builtin_prefetch(next, 1);
  __builtin_prefetch(next + (sizeof(Slot) / 2), 1);
}

}  // namespace hangdog::probe

#endif  // HANGDOG_CLIENT_RANK_PROBE_LAYOUT_H_
