#include "client/agent/events/call_record.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"
#include "proto/util/call.h"

namespace hangdog::agent {
namespace {

constexpr int kMaxFramesInStack = 256;

template <typename Map>
const Map::mapped_type& FindOrEmpty(const Map& map, uint32_t key) {
  if (const auto found = key == 0 ? map.end() : map.find(key); found != map.end())
    return found->second;
  static const auto* const kEmpty = new Map::mapped_type();
  return *kEmpty;
}

}  // namespace

void Definitions::Add(const v1::Note::Definition& definition) {
  if (definition.has_site()) {
    (sites_[definition.id()] = definition.site()).set_user_code(true);
  } else if (definition.has_stack()) {
    v1::Note::Stack stack = definition.stack();
    if (const auto served = stacks_.find(stack.site()); served != stacks_.end()) {
      stack.mutable_frames()->MergeFrom(served->second.frames());
      stack.set_site(served->second.site());
      stack.set_context(served->second.context());
    }
    stack.mutable_frames()->Truncate(std::min(stack.frames_size(), kMaxFramesInStack));
    key_by_id_[definition.id()] = NewKey(definition.id(), stack);
    stacks_[definition.id()] = std::move(stack);
  } else {
    hash_by_id_.emplace_back(definition.id(), HashName(definition.name()));
    name_by_hash_[hash_by_id_.back().second] = definition.name();
  }
}

uint32_t Definitions::NewKey(uint32_t id, const v1::Note::Stack& stack) {
  size_t hash = stack.context();
  for (const uint32_t site : stack.frames()) {
    hash = absl::HashOf(hash, Site(site).file(), Site(site).line());
  }
  auto key = static_cast<uint32_t>(hash);
  while (key == 0 || !id_by_key_.try_emplace(key, id).second) ++key;
  return key;
}

const v1::Frame& Definitions::Site(uint32_t id) const {
  const auto stack = stacks_.find(id);
  return FindOrEmpty(sites_, stack == stacks_.end() ? id : stack->second.site());
}

v1::ThreadStack Definitions::Stack(uint32_t key) const {
  v1::ThreadStack stack;
  for (const uint32_t site : FindOrEmpty(stacks_, FindOrEmpty(id_by_key_, key)).frames()) {
    (*stack.add_frames() = Site(site)).clear_user_code();
  }
  return stack;
}

uint32_t Definitions::HashOfName(uint32_t id) const {
  if (id == 0) return 0;
  for (const auto& [known, hash] : hash_by_id_) {
    if (known == id) return hash;
  }
  return 0;
}

void Definitions::Normalize(HangdogEvent& event) const {
  CallSignature& signature = event.signature;
  if (signature.operation > v1::Operation_MAX) signature.operation = operation::kUnspecified;
  if (signature.origin > v1::Origin_MAX) signature.origin = origin::kUnspecified;
  signature.inferred = static_cast<uint8_t>(Has(event, HANGDOG_FLAG_INFERRED));
  signature.peer = std::max(signature.peer, -1);
  signature.elements = std::max<int64_t>(signature.elements, -1);
  signature.dtype = HashOfName(signature.dtype);
  signature.reduce_op = HashOfName(signature.reduce_op);
}

v1::Call Definitions::Describe(const CallSignature& signature) const {
  v1::Call call;
  call.set_operation(static_cast<v1::Operation>(signature.operation));
  call.set_origin(static_cast<v1::Origin>(signature.origin));
  call.set_inferred(signature.inferred != 0);
  call.set_item_size(signature.item_size);
  if (signature.peer >= 0) call.set_peer(signature.peer);
  if (signature.elements >= 0) call.set_elements(signature.elements);
  call.set_dtype(FindOrEmpty(name_by_hash_, signature.dtype));
  call.set_reduce_op(FindOrEmpty(name_by_hash_, signature.reduce_op));
  return call;
}

v1::Call Definitions::Describe(const CallRecord& record) const {
  v1::Call call = Describe(record.event.signature);
  call.set_number(record.event.number);
  call.set_tag(record.event.tag);
  *call.mutable_site() = Site(record.event.site);
  call.set_state(record.state);
  call.set_thread(record.event.thread);
  if (const auto stack = stacks_.find(record.event.site); stack != stacks_.end()) {
    call.set_stack(key_by_id_.at(stack->first));
    call.set_context(stack->second.context());
  }
  if (record.splits) {
    call.mutable_splits()->set_surplus(record.splits->surplus);
    call.mutable_splits()->set_checksum(record.splits->checksum);
  }
  return call;
}

}  // namespace hangdog::agent
