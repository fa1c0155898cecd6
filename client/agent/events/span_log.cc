#include "client/agent/events/span_log.h"

#include <algorithm>

#include "proto/util/frame.h"
#include "proto/util/timing.h"

namespace hangdog::agent {
namespace {

constexpr size_t kMaxOpenSpans = 64;
constexpr size_t kQueuedCalls = 1024;
// A step is the whole process's.
constexpr int32_t kAnyThread = 0;

Subject SubjectOf(const HangdogEvent& call) {
  return {.number = call.signature.is_point_to_point() ? 0 : call.number,
          .elements = call.signature.elements,
          .call = call.call,
          .site = call.site,
          .operation = call.signature.operation};
}

}  // namespace

const Span* SpanLog::Apply(const HangdogEvent& event, absl::Time time) {
  const auto communicator = static_cast<int32_t>(event.group);
  switch (event.type) {
    case HANGDOG_EVENT_CALL: {
      last_call_ = SubjectOf(event);
      Span& call = Next();
      // Reading back `last_call_`, which has only just been written, is slower.
      call.Set(v1::Trace::KIND_CALL, event.thread, time, SubjectOf(event));
      return &call;
    }
    case HANGDOG_EVENT_WAIT:
      // An inferred wait is noticed too late to be timed.
      if (!Has(event, HANGDOG_FLAG_INFERRED)) BeginWait(event, time);
      return nullptr;
    case HANGDOG_EVENT_WAIT_END:
      return Has(event, HANGDOG_FLAG_INFERRED) ? nullptr
                                               : End(v1::Trace::KIND_WAIT, event.thread, time);
    case HANGDOG_EVENT_CALL_END: {
      if (Has(event, HANGDOG_FLAG_ENDS_WAIT)) return End(v1::Trace::KIND_WAIT, event.thread, time);
      const auto wait = std::ranges::find_if(open_, [&](const Span& span) {
        return span.kind == v1::Trace::KIND_WAIT && span.call == event.call && !span.by_ddp;
      });
      return wait == open_.end() ? nullptr : End(wait->kind, wait->thread, time);
    }
    case HANGDOG_EVENT_QUEUED:
      queued_.resize(kQueuedCalls);
      // This event's site is the number of a launch.
      (queued_[event.call % kQueuedCalls] = SubjectOf(event)).site = 0;
      return nullptr;
    case HANGDOG_EVENT_STARTED: {
      const Subject* queued = queued_.empty() ? nullptr : &queued_[event.call % kQueuedCalls];
      const bool is_known = queued != nullptr && queued->call == event.call;
      Begin(v1::Trace::KIND_KERNEL, communicator, time,
            is_known ? *queued : Subject{.call = event.call});
      return nullptr;
    }
    case HANGDOG_EVENT_COMPLETED: {
      const Span* kernel = FindOpen(v1::Trace::KIND_KERNEL, communicator);
      const bool ends = kernel != nullptr && kernel->call == event.call;
      return ends ? End(v1::Trace::KIND_KERNEL, communicator, time) : nullptr;
    }
    case HANGDOG_EVENT_MARK:
      return Mark(event, time);
    default:
      return nullptr;
  }
}

void SpanLog::BeginWait(const HangdogEvent& wait, absl::Time time) {
  const Span* open = FindOpen(v1::Trace::KIND_WAIT, wait.thread);
  // A wait is repeated for as long as it lasts.
  if (open != nullptr && open->call == wait.call) return;
  Subject subject = SubjectOf(wait);
  subject.elements = wait.call == last_call_.call ? last_call_.elements : -1;
  Begin(v1::Trace::KIND_WAIT, wait.thread, time, subject);
}

const Span* SpanLog::Mark(const HangdogEvent& mark, absl::Time time) {
  switch (mark.tag) {
    case HANGDOG_MARK_LOADING:
      // If one is open, that loader has run out, at a moment that is not known.
      Begin(v1::Trace::KIND_LOADING, mark.thread, time, {});
      return nullptr;
    case HANGDOG_MARK_LOADED:
      if (Span* loading = FindOpen(v1::Trace::KIND_LOADING, mark.thread)) {
        loading->workers = static_cast<int16_t>(mark.number);
      }
      return End(v1::Trace::KIND_LOADING, mark.thread, time);
    case HANGDOG_MARK_DDP_WAITS:
      Begin(v1::Trace::KIND_WAIT, mark.thread, time, {.by_ddp = true});
      return nullptr;
    case HANGDOG_MARK_DDP_WAITED: {
      Span* wait = FindOpen(v1::Trace::KIND_WAIT, mark.thread);
      if (wait == nullptr || !wait->by_ddp) return nullptr;
      // Before a forward pass, the calls are made only within the wait.
      wait->number = last_call_.number;
      wait->operation = last_call_.operation;
      wait->site = last_call_.site;
      return End(v1::Trace::KIND_WAIT, mark.thread, time);
    }
    default:
      return nullptr;
  }
}

const Span* SpanLog::EndStep(int64_t number, int32_t thread, absl::Time time) {
  std::erase_if(open_, [&](const Span& span) {
    return span.by_ddp || (span.kind == v1::Trace::KIND_LOADING && span.thread == thread);
  });
  const Span* open = FindOpen(v1::Trace::KIND_STEP, kAnyThread);
  Span* step = open == nullptr ? nullptr : &Keep(*open, time);
  if (step != nullptr) step->number = number;
  Begin(v1::Trace::KIND_STEP, kAnyThread, time, {.number = number + 1});
  return step;
}

Span* SpanLog::FindOpen(v1::Trace::Kind kind, int32_t thread) {
  const auto found = std::ranges::find_if(
      open_, [&](const Span& span) { return span.kind == kind && span.thread == thread; });
  return found == open_.end() ? nullptr : &*found;
}

inline void SpanLog::Begin(v1::Trace::Kind kind, int32_t thread, absl::Time time,
                           const Subject& subject) {
  Span* open = FindOpen(kind, thread);
  (open != nullptr ? *open : NextOpen()).Set(kind, thread, time, subject);
}

Span& SpanLog::NextOpen() {
  // Threads may end with a span open.
  if (open_.size() == kMaxOpenSpans) open_.erase(open_.begin());
  return open_.emplace_back();
}

const Span* SpanLog::End(v1::Trace::Kind kind, int32_t thread, absl::Time time) {
  const Span* open = FindOpen(kind, thread);
  if (open == nullptr) return nullptr;
  const Span& kept = Keep(*open, time);
  open_.erase(open_.begin() + (open - open_.data()));
  return &kept;
}

Span& SpanLog::Keep(const Span& open, absl::Time end) {
  Span& kept = Next() = open;
  kept.end = std::max(open.begin, end);
  return kept;
}

Span& SpanLog::Next() {
  if (latest_.size() < kMaxTraceSpans) latest_.emplace_back();
  return latest_[kept_++ % kMaxTraceSpans];
}

v1::Trace SpanLog::Describe(int limit, const Definitions& definitions, absl::Time now,
                            absl::Time wall) const {
  v1::Trace trace;
  absl::flat_hash_map<const v1::Frame*, int> places;
  const auto add = [&](const Span& span, absl::Time end) {
    v1::Trace::Span& added = *trace.add_spans();
    added.set_kind(span.kind);
    added.set_begin_microseconds(absl::ToUnixMicros(wall - (now - span.begin)));
    added.set_microseconds(absl::ToUnixMicros(wall - (now - std::max(span.begin, end))) -
                           added.begin_microseconds());
    added.set_thread(span.thread);
    added.set_number(span.number);
    added.set_operation(span.operation);
    if (span.elements >= 0) added.set_elements(span.elements);
    if (const v1::Frame& site = definitions.Site(span.site); !site.file().empty()) {
      const auto [place, is_new] = places.try_emplace(&site, trace.places_size());
      if (is_new) *trace.add_places() = ToPlace(site);
      added.set_place(place->second);
    }
    return &added;
  };
  for (size_t i = kept_ - std::min<size_t>(latest_.size(), std::max(limit, 0)); i < kept_; ++i) {
    add(latest_[i % kMaxTraceSpans], latest_[i % kMaxTraceSpans].end);
  }
  for (const Span& span : open_) {
    // A loader that has run out looks like one that is still loading.
    if (span.kind != v1::Trace::KIND_LOADING) add(span, now)->set_open(true);
  }
  return trace;
}

}  // namespace hangdog::agent
