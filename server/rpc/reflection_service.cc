#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <algorithm>

#include "grpc/reflection/v1/reflection.grpc.pb.h"
#include "grpc/reflection/v1alpha/reflection.grpc.pb.h"
#include "server/rpc/services.h"

namespace hangdog::rpc {
namespace {

using google::protobuf::FileDescriptor;
using ReflectionRequest = grpc::reflection::v1::ServerReflectionRequest;
using ReflectionResponse = grpc::reflection::v1::ServerReflectionResponse;

void AddWithImports(const FileDescriptor& asked, ReflectionResponse& response) {
  std::vector<const FileDescriptor*> files = {&asked};
  for (size_t i = 0; i < files.size(); ++i) {
    const FileDescriptor& file = *files[i];
    google::protobuf::FileDescriptorProto description;
    file.CopyTo(&description);
    response.mutable_file_descriptor_response()->add_file_descriptor_proto(
        description.SerializeAsString());
    for (int j = 0; j < file.dependency_count(); ++j) {
      if (std::ranges::count(files, file.dependency(j)) == 0) files.push_back(file.dependency(j));
    }
  }
}

ReflectionResponse Answer(const ReflectionRequest& request, const std::vector<std::string>& names) {
  ReflectionResponse response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
  const FileDescriptor* file =
      request.has_file_by_filename()
          ? pool.FindFileByName(request.file_by_filename())
          : pool.FindFileContainingSymbol(request.file_containing_symbol());
  if (file != nullptr) {
    AddWithImports(*file, response);
  } else if (request.has_list_services()) {
    for (const std::string& name : names) {
      response.mutable_list_services_response()->add_service()->set_name(name);
    }
  } else if (request.has_all_extension_numbers_of_type()) {
    response.mutable_all_extension_numbers_response()->set_base_type_name(
        request.all_extension_numbers_of_type());
  } else {
    response.mutable_error_response()->set_error_code(grpc::StatusCode::NOT_FOUND);
    response.mutable_error_response()->set_error_message("no such file or symbol");
  }
  return response;
}

template <typename Version>
class ReflectionService final : public Version::Service {
 public:
  ReflectionService(const std::vector<std::string>& names, const Gate& gate)
      : names_(names), gate_(gate) {}

  grpc::Status ServerReflectionInfo(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<ReflectionResponse, ReflectionRequest>* stream) override {
    grpc::Status status = gate_.Check(*context);
    for (ReflectionRequest request; status.ok() && stream->Read(&request);) {
      if (!stream->Write(Answer(request, names_))) break;
    }
    return status;
  }

 private:
  const std::vector<std::string>& names_;
  const Gate& gate_;
};

}  // namespace

std::vector<ServicePointer> MakeReflectionServices(const std::vector<std::string>& names,
                                                   const Gate& gate) {
  namespace standard = grpc::reflection;
  return {std::make_shared<ReflectionService<standard::v1::ServerReflection>>(names, gate),
          std::make_shared<ReflectionService<standard::v1alpha::ServerReflection>>(names, gate)};
}

}  // namespace hangdog::rpc
