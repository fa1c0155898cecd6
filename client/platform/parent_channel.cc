#include "client/platform/channels.h"
#include "client/platform/line_stream.h"

namespace hangdog::platform {

ParentChannel::~ParentChannel() = default;

std::optional<std::string> ParentChannel::ReadLine(absl::Duration timeout) {
  return stream_->ReadLine(timeout);
}

bool ParentChannel::closed() const { return stream_->closed(); }

void ParentChannel::WriteLine(std::string_view line) { stream_->WriteLine(line); }

}  // namespace hangdog::platform
