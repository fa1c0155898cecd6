#include "tests/fuzz/mutator.h"

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/text/format.h"
#include "google/protobuf/reflection.h"
#include "google/protobuf/util/json_util.h"

namespace hangdog::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// NOLINTNEXTLINE(misc-no-recursion): as deep as the message.
void CollectMessages(Message& message, std::vector<Message*>& all) {
  all.push_back(&message);
  const auto& access = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      CollectMessages(*access.MutableMessage(&message, field), all);
      continue;
    }
    for (int at = 0; at < access.FieldSize(message, field); ++at) {
      CollectMessages(*access.MutableRepeatedMessage(&message, field, at), all);
    }
  }
}

}  // namespace

void Mutator::Mutate(std::vector<Step>& steps) {
  if (steps.empty()) steps.push_back({grammar_.begin()->first, "{}"});
  const size_t at = Below(steps.size());
  switch (Below(12)) {
    case 0:
      steps.erase(steps.begin() + at);
      break;
    case 1:
      std::swap(steps[at], steps[Below(steps.size())]);
      break;
    case 2:
      steps.insert(steps.begin() + Below(steps.size() + 1), Step(steps[at]));
      break;
    default:
      // The longer of two, since messages have more to change than numbers do.
      Step& other = steps[Below(steps.size())];
      MutateStep(other.rest.size() > steps[at].rest.size() ? other : steps[at]);
  }
}

void Mutator::Cross(std::vector<Step>& steps, const std::vector<Step>& other) {
  if (other.empty()) return;
  const size_t from = Below(other.size());
  steps.insert(steps.begin() + Below(steps.size() + 1), other.begin() + from,
               other.begin() + from + 1 + Below(other.size() - from));
}

void Mutator::MutateStep(Step& step) {
  const auto type = grammar_.find(step.verb);
  if (type == grammar_.end()) {
    std::vector<int64_t> numbers = step.Numbers(1 + std::ranges::count(step.rest, ' '));
    int64_t& number = numbers[Below(numbers.size())];
    number = Integer(number);
    step.rest = absl::StrJoin(numbers, " ");
    return;
  }
  const std::unique_ptr<Message> whole(type->second->New());
  step.Read(*whole);
  for (size_t changes = 1 + Below(3); changes > 0; --changes) {
    std::vector<Message*> parts;
    CollectMessages(*whole, parts);
    Message& part = *parts[Below(parts.size())];
    const auto& about = *part.GetDescriptor();
    if (about.field_count() > 0) MutateField(part, *about.field(Below(about.field_count())));
  }
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string json;
  if (MessageToJsonString(*whole, &json, options).ok()) step.rest = std::move(json);
}

// NOLINTNEXTLINE(misc-no-recursion): it ends where chance has it.
void Mutator::MutateField(Message& message, const Field& field) {
  const auto& access = *message.GetReflection();
  const int size = field.is_repeated() ? access.FieldSize(message, &field) : 0;
  if (Below(8) == 0) {
    access.ClearField(&message, &field);
    return;
  }
  if (size > 0 && Below(2) == 0) {
    access.SwapElements(&message, &field, Below(size), size - 1);
    if (Below(2) == 0) access.RemoveLast(&message, &field);
    return;
  }
  if (field.message_type() == nullptr) {
    SetScalar(message, field);
    return;
  }
  Message& part = field.is_repeated() ? *access.AddMessage(&message, &field)
                                      : *access.MutableMessage(&message, &field);
  if (size > 0) part.CopyFrom(access.GetRepeatedMessage(message, &field, Below(size)));
  const auto& about = *part.GetDescriptor();
  for (size_t changes = Below(3); changes > 0 && about.field_count() > 0; --changes) {
    MutateField(part, *about.field(Below(about.field_count())));
  }
}

void Mutator::SetScalar(Message& message, const Field& field) {
  using Access = google::protobuf::Reflection;
  const Access& access = *message.GetReflection();
  const bool many = field.is_repeated();
  const auto put = [&](auto add, auto set, auto value) {
    (access.*(many ? add : set))(&message, &field, std::move(value));
  };
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32:
      put(&Access::AddInt32, &Access::SetInt32,
          Integer(many ? 0 : access.GetInt32(message, &field)));
      break;
    case Field::CPPTYPE_INT64:
      put(&Access::AddInt64, &Access::SetInt64,
          Integer(many ? 0 : access.GetInt64(message, &field)));
      break;
    case Field::CPPTYPE_UINT32:
      put(&Access::AddUInt32, &Access::SetUInt32, Integer(0));
      break;
    case Field::CPPTYPE_UINT64:
      put(&Access::AddUInt64, &Access::SetUInt64, Integer(0));
      break;
    case Field::CPPTYPE_DOUBLE:
      put(&Access::AddDouble, &Access::SetDouble, Real());
      break;
    case Field::CPPTYPE_FLOAT:
      put(&Access::AddFloat, &Access::SetFloat, static_cast<float>(Real()));
      break;
    case Field::CPPTYPE_BOOL:
      put(&Access::AddBool, &Access::SetBool, many || !access.GetBool(message, &field));
      break;
    case Field::CPPTYPE_ENUM:
      // A newer agent may send a value that is unknown here.
      put(&Access::AddEnumValue, &Access::SetEnumValue,
          Below(8) == 0 ? Integer(0) : Below(field.enum_type()->value_count()));
      break;
    default:
      put(&Access::AddString, &Access::SetString,
          Text(many ? "" : access.GetString(message, &field)));
      break;
  }
}

int64_t Mutator::Integer(int64_t old) {
  constexpr std::array<int64_t, 10> kEdges = {
      -1, -2, 1000, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, UINT32_MAX, 1 << 21, 1LL << 40};
  switch (Below(4)) {
    case 0:
      return kEdges[Below(kEdges.size())];
    case 1:
      return static_cast<int64_t>(static_cast<uint64_t>(old) + Below(5) - 2);
    case 2:
      return static_cast<int64_t>(Below(130));
    default:
      return static_cast<int64_t>(Below(8));
  }
}

double Mutator::Real() {
  using Limits = std::numeric_limits<double>;
  constexpr std::array<double, 8> kEdges = {0,
                                            -1,
                                            1e-9,
                                            1e30,
                                            Limits::max(),
                                            Limits::infinity(),
                                            -Limits::infinity(),
                                            Limits::quiet_NaN()};
  return Below(2) == 0 ? kEdges[Below(kEdges.size())] : static_cast<double>(Below(400)) / 4;
}

std::string Mutator::Text(std::string old) {
  constexpr std::array<const char*, 6> kTraps = {"\x1b[2J",   "\n",   "\xC2\x9B",
                                                 "</script>", "<!--", "€"};
  if (Below(4) == 0) {
    for (size_t times = Below(4) == 0 ? 100 : 1; times > 0; --times) {
      old += kTraps[Below(kTraps.size())];
    }
    return old;
  }
  const size_t size = old.size();
  old.resize(size + 32);
  old.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(old.data()), size, old.size()));
  return ValidUtf8(old);
}

}  // namespace hangdog::fuzz
