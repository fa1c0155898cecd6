#include "server/render/trace.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/text/format.h"
#include "hangdog/v1/job.pb.h"

namespace hangdog::render {
namespace {

using TraceEvent = nlohmann::ordered_json;

std::string SpanName(const v1::Trace::Span& span) {
  std::string call = OperationText(static_cast<v1::Operation>(span.operation()));
  switch (span.kind()) {
    case v1::Trace::KIND_STEP:
      return "step";
    case v1::Trace::KIND_LOADING:
      return "loading data";
    case v1::Trace::KIND_WAIT:
      return "waiting for " + call;
    default:
      return call;
  }
}

// The spans of one track must not overlap, unless one lies within the other.
std::string TrackName(const v1::Trace::Span& span) {
  if (span.kind() == v1::Trace::KIND_STEP) return "steps";
  return absl::StrCat(span.kind() == v1::Trace::KIND_KERNEL ? "NCCL communicator " : "thread ",
                      span.thread());
}

TraceEvent EventOf(const v1::Trace::Span& span, const v1::Trace& trace) {
  const std::string category =
      absl::AsciiStrToLower(absl::StripPrefix(v1::Trace::Kind_Name(span.kind()), "KIND_"));
  TraceEvent details = TraceEvent::object();
  if (span.number() > 0) details["number"] = span.number();
  if (span.has_elements()) details["elements"] = span.elements();
  if (span.has_place() && span.place() >= 0 && span.place() < trace.places_size()) {
    const v1::Place& place = trace.places(span.place());
    details["at"] = absl::StrCat(place.file(), ":", place.line(), " in ", place.function());
  }
  if (span.open()) details["unfinished"] = true;
  TraceEvent event = {{"name", SpanName(span)},
                      {"cat", category},
                      {"ts", span.begin_microseconds()},
                      {"args", std::move(details)}};
  if (span.kind() == v1::Trace::KIND_CALL) {
    event.update({{"ph", "i"}, {"s", "t"}});
  } else {
    event.update({{"ph", "X"}, {"dur", span.microseconds()}});
  }
  return event;
}

}  // namespace

std::string TraceJson(std::vector<v1::Trace> traces) {
  std::ranges::stable_sort(traces, {}, &v1::Trace::rank);
  std::string events;
  // Real ids would repeat from host to host, and Perfetto wants those of threads to be unique.
  int last_id = 0;
  for (const v1::Trace& trace : traces) {
    const int process = ++last_id;
    const auto add = [&](TraceEvent event, int track) {
      event.update({{"pid", process}, {"tid", track}});
      absl::StrAppend(&events, events.empty() ? "\n" : ",\n",
                      event.dump(-1, ' ', false, TraceEvent::error_handler_t::replace));
    };
    const auto add_name = [&](const char* what, const std::string& name, int track) {
      add({{"name", what}, {"ph", "M"}, {"args", {{"name", name}}}}, track);
    };
    const std::string where = absl::StrCat("pid ", trace.pid(), " on ", trace.host());
    add_name("process_name",
             trace.has_rank() ? absl::StrCat("rank ", trace.rank(), " (", where, ")") : where,
             process);
    add_name("thread_name", "steps", process);
    std::map<std::string, int> tracks = {{"steps", process}};
    for (const v1::Trace::Span& span : trace.spans()) {
      const auto [track, is_new] = tracks.try_emplace(TrackName(span), last_id + 1);
      if (is_new) add_name("thread_name", track->first, ++last_id);
      add(EventOf(span, trace), track->second);
    }
  }
  return absl::StrCat(R"({"displayTimeUnit":"ms","traceEvents":[)", events, "\n]}\n");
}

}  // namespace hangdog::render
