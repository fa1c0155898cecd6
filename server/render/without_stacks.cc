#include "server/render/without_stacks.h"

#include "google/protobuf/util/field_mask_util.h"

namespace hangdog::render {

v1::Incident WithoutStacks(const v1::Incident& incident) {
  google::protobuf::FieldMask others;
  for (int i = 0; i < v1::Incident::descriptor()->field_count(); ++i) {
    const auto& field = *v1::Incident::descriptor()->field(i);
    if (field.number() != v1::Incident::kProcessesFieldNumber) others.add_paths(field.name());
  }
  v1::Incident copy;
  google::protobuf::util::FieldMaskUtil::MergeMessageTo(incident, others, {}, &copy);
  return copy;
}

}  // namespace hangdog::render
