// From the files that ranks write to the report that their agent makes of them.

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "client/agent/events/host_groups.h"
#include "client/agent/events/probe_file.h"
#include "client/agent/events/process_log.h"
#include "tests/fuzz/script.h"
#include "tests/fuzz/target.h"

namespace hangdog::fuzz {
namespace {

constexpr uint32_t kNoteSlots = 64;
constexpr size_t kFileSize = probe::FileSize(kNoteSlots + probe::kEventSlots);

class FileInMemory final : public platform::MappedFile {
 public:
  FileInMemory() {
    if (Spares().empty()) Spares().push_back(std::make_unique<Memory>());
    memory_ = std::move(Spares().back());
    Spares().pop_back();
    std::memset(memory_->bytes.data(), 0, kFileSize);
  }
  ~FileInMemory() override { Spares().push_back(std::move(memory_)); }

  std::span<std::byte> bytes() const override { return memory_->bytes; }

 private:
  struct Memory {
    alignas(probe::Header) std::array<std::byte, kFileSize> bytes;
  };
  // New pages for each input would take most of the fuzzer's time.
  static std::vector<std::unique_ptr<Memory>>& Spares() {
    static std::vector<std::unique_ptr<Memory>> spares;
    return spares;
  }

  std::unique_ptr<Memory> memory_;
};

// Both sides of one file.
class Rank {
 public:
  Rank() {
    auto memory = std::make_unique<FileInMemory>();
    bytes_ = memory->bytes();
    header().magic = probe::kMagic;
    header().note_slots = kNoteSlots;
    file_ = *agent::ProbeFile::Open(std::move(memory));
  }

  void Note(const std::string& json, absl::Time now) {
    probe::Append(header().note_head, probe::NoteSlots(&header(), kNoteSlots),
                  absl::ToUnixNanos(now), json);
  }

  void Event(const HangdogEvent& event, absl::Time now) {
    probe::Append(header().event_head, probe::EventSlots(&header(), kNoteSlots),
                  absl::ToUnixNanos(now), {reinterpret_cast<const char*>(&event), sizeof(event)});
  }

  void Scribble(size_t offset, std::span<const std::byte> bytes) {
    const std::span<std::byte> from = bytes_.subspan(offset % bytes_.size());
    std::ranges::copy(bytes.first(std::min(bytes.size(), from.size())), from.begin());
  }

  agent::ProcessLog& Read() {
    const agent::Drained events = file_->DrainEvents();
    for (const agent::TimedNote& note : log_.Apply(file_->DrainNotes(), events)) {
      RequireSendable(note.note);
    }
    return log_;
  }

  void Report(absl::Time now, bool over) const {
    v1::Process process;
    *process.mutable_last_seen() = log_.definitions().Site(file_->liveness().site);
    log_.Summarize({.now = now, .over = over}, process);
    RequireSendable(process);
  }

 private:
  probe::Header& header() { return *reinterpret_cast<probe::Header*>(bytes_.data()); }

  std::span<std::byte> bytes_;
  std::shared_ptr<agent::ProbeFile> file_;
  agent::ProcessLog log_;
};

// What the process table does with them, less all that it asks of the OS.
void Poll(std::map<int, Rank>& ranks, absl::Time now, bool over) {
  std::vector<agent::MembershipLog*> memberships;
  for (auto& [index, rank] : ranks) {
    for (agent::MembershipLog& log : rank.Read().memberships()) memberships.push_back(&log);
  }
  agent::ResolveCommunicators(memberships);
  agent::CompareCalls(memberships);
  for (agent::MembershipLog* log : memberships) {
    for (const auto& [thread, inferred] : log->WaitingThreads()) {
      if (inferred) log->RestartWait(thread, now);
    }
  }
  for (const auto& [index, rank] : ranks) rank.Report(now, over);
}

HangdogEvent ReadEvent(const Step& step) {
  const std::vector<int64_t> numbers = step.Numbers(14);
  HangdogEvent event{};
  auto next = numbers.begin();
  const auto fill = [&]<typename... Fields>(Fields&... fields) {
    ((fields = static_cast<Fields>(*next++)), ...);
  };
  CallSignature& call = event.signature;
  fill(event.type, event.flags, call.operation, call.origin, event.thread, event.call, event.site,
       call.peer, event.tag, event.group, event.number, call.elements, call.dtype, call.reduce_op);
  return event;
}

}  // namespace

void RunRingBytes(std::string_view input) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(input));
  const size_t half = bytes.size() / 2 / sizeof(probe::Slot) * sizeof(probe::Slot);

  auto unopened = std::make_unique<FileInMemory>();
  std::ranges::copy(bytes.first(std::min(bytes.size(), sizeof(probe::Header))),
                    unopened->bytes().begin());
  if (const auto file = agent::ProbeFile::Open(std::move(unopened)); file.ok()) {
    (*file)->DrainEvents();
  }

  std::map<int, Rank> ranks;
  ranks[0].Scribble(0, bytes.first(half));
  ranks[0].Scribble(probe::FileSize(kNoteSlots), bytes.subspan(half));
  Poll(ranks, absl::UnixEpoch(), false);
  Poll(ranks, absl::UnixEpoch() + absl::Seconds(1), true);
}

void RunRingRecords(std::string_view input) {
  std::map<int, Rank> ranks;
  Rank* rank = &ranks[0];
  absl::Time now = absl::UnixEpoch();
  for (const Step& step : ReadScript(input)) {
    now += absl::Microseconds(1);
    if (step.verb == "rank") {
      rank = &ranks[static_cast<int>(step.Numbers(1)[0] & 1)];
    } else if (step.verb == "note") {
      rank->Note(step.rest, now);
    } else if (step.verb == "event") {
      rank->Event(ReadEvent(step), now);
    } else if (step.verb == "scribble") {
      const std::vector<int64_t> numbers = step.Numbers(2);
      rank->Scribble(numbers[0], std::as_bytes(std::span(numbers).last(1)));
    } else if (step.verb == "pass") {
      now += step.Time();
      Poll(ranks, now, false);
    }
  }
  Poll(ranks, now, true);
}

}  // namespace hangdog::fuzz
