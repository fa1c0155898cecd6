#include "proto/util/packed_report.h"

#include <cstdint>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace hangdog {
namespace {

using google::protobuf::RepeatedField;
using google::protobuf::RepeatedPtrField;

template <typename Message>
class Packer {
 public:
  explicit Packer(RepeatedPtrField<Message>& distinct) : distinct_(distinct) {}

  void Pack(RepeatedPtrField<Message>& list, RepeatedField<uint32_t>& indexes) {
    for (Message& message : list) {
      message.SerializeToString(&bytes_);
      const auto [entry, is_new] = index_of_.try_emplace(bytes_, distinct_.size());
      if (is_new) Add(message);
      indexes.Add(entry->second);
    }
    list.Clear();
  }

 private:
  void Add(Message& message) {
    std::string site = message.mutable_site()->SerializeAsString();
    if (!distinct_.empty() && site == site_) message.clear_site();
    site_ = std::move(site);
    *distinct_.Add() = std::move(message);
  }

  RepeatedPtrField<Message>& distinct_;
  absl::flat_hash_map<std::string, uint32_t> index_of_;
  std::string bytes_;
  // Of the last one.
  std::string site_;
};

template <typename Message>
void ShareSites(RepeatedPtrField<Message>& distinct) {
  for (int i = 1; i < distinct.size(); ++i) {
    if (distinct[i].has_site()) continue;
    distinct[i].unsafe_arena_set_allocated_site(distinct[i - 1].mutable_site());
  }
}

template <typename Message>
void Unpack(RepeatedPtrField<Message>& distinct, RepeatedField<uint32_t>& indexes,
            RepeatedPtrField<Message>& list) {
  list.Reserve(indexes.size());
  for (const uint32_t index : indexes) {
    if (std::cmp_greater_equal(index, distinct.size())) continue;
    // The arena owns the message, so any number of lists may point to it.
    list.UnsafeArenaAddAllocated(distinct.Mutable(static_cast<int>(index)));
  }
  indexes.Clear();
}

}  // namespace

void PackReport(v1::WatchRequest& report) {
  Packer calls(*report.mutable_calls());
  Packer requests(*report.mutable_requests());
  for (v1::Process& process : *report.mutable_processes()) {
    for (v1::Membership& membership : *process.mutable_memberships()) {
      requests.Pack(*membership.mutable_requests(), *membership.mutable_request_indexes());
      for (v1::Group& group : *membership.mutable_groups()) {
        calls.Pack(*group.mutable_calls(), *group.mutable_call_indexes());
      }
    }
  }
}

void UnpackReport(v1::WatchRequest& report) {
  ShareSites(*report.mutable_calls());
  ShareSites(*report.mutable_requests());
  for (v1::Process& process : *report.mutable_processes()) {
    for (v1::Membership& membership : *process.mutable_memberships()) {
      Unpack(*report.mutable_requests(), *membership.mutable_request_indexes(),
             *membership.mutable_requests());
      for (v1::Group& group : *membership.mutable_groups()) {
        Unpack(*report.mutable_calls(), *group.mutable_call_indexes(), *group.mutable_calls());
      }
    }
  }
}

}  // namespace hangdog
