// Pairs a process's events into spans of time, and keeps the latest for its trace.
#ifndef HANGDOG_CLIENT_AGENT_EVENTS_SPAN_LOG_H_
#define HANGDOG_CLIENT_AGENT_EVENTS_SPAN_LOG_H_

#include <cstdint>
#include <vector>

#include "absl/time/time.h"
#include "client/agent/events/call_record.h"
#include "hangdog/v1/job.pb.h"

namespace hangdog::agent {

// What a span tells of its call, or of its step.
struct Subject {
  // Of the step, or of the collective; 0 for a send or a recv.
  int64_t number = 0;
  int64_t elements = -1;
  uint64_t call = 0;
  uint32_t site = 0;
  // Of a loader.
  int16_t workers = 0;
  uint8_t operation = operation::kUnspecified;
  // A wait of DDP's, which holds up the step whichever thread it is in.
  bool by_ddp = false;
};

struct Span : Subject {
  // In place, since to copy a span that has only just been written is slow.
  void Set(v1::Trace::Kind new_kind, int32_t new_thread, absl::Time time, const Subject& subject) {
    Subject::operator=(subject);
    kind = new_kind;
    thread = new_thread;
    begin = time;
    end = time;
  }

  v1::Trace::Kind kind = v1::Trace::KIND_UNSPECIFIED;
  // For a kernel, its communicator.
  int32_t thread = 0;
  absl::Time begin;
  absl::Time end;
};

class SpanLog {
 public:
  // Both return the span that has ended, if any. It is valid until the next call.
  const Span* Apply(const HangdogEvent& event, absl::Time time);
  const Span* EndStep(int64_t number, int32_t thread, absl::Time time);
  // Forgets the spans that have begun, since their ends may never come.
  void DropOpen() { open_.clear(); }

  // At most `limit` spans that have ended, and those that have not.
  v1::Trace Describe(int limit, const Definitions& definitions, absl::Time now,
                     absl::Time wall) const;

 private:
  void Begin(v1::Trace::Kind kind, int32_t thread, absl::Time time, const Subject& subject);
  // The place in `open_` for one more.
  Span& NextOpen();
  void BeginWait(const HangdogEvent& wait, absl::Time time);
  const Span* End(v1::Trace::Kind kind, int32_t thread, absl::Time time);
  const Span* Mark(const HangdogEvent& mark, absl::Time time);
  Span& Keep(const Span& open, absl::Time end);
  // The place in `latest_` for one more.
  Span& Next();
  Span* FindOpen(v1::Trace::Kind kind, int32_t thread);

  // At most one for each kind and thread.
  std::vector<Span> open_;
  Subject last_call_;
  // The calls that NCCL has queued, by their ids modulo the size.
  std::vector<Subject> queued_;
  // A ring.
  std::vector<Span> latest_;
  size_t kept_ = 0;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_EVENTS_SPAN_LOG_H_
