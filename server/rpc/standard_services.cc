// gRPC's health and reflection services. The library's own would answer without a token.
#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <algorithm>

#include "grpc/health/v1/health.grpc.pb.h"
#include "grpc/reflection/v1/reflection.grpc.pb.h"
#include "grpc/reflection/v1alpha/reflection.grpc.pb.h"
#include "server/rpc/services.h"

namespace hangdog::rpc {
namespace {

using google::protobuf::FileDescriptor;
using ReflectionRequest = grpc::reflection::v1::ServerReflectionRequest;
using ReflectionResponse = grpc::reflection::v1::ServerReflectionResponse;
using HealthRequest = grpc::health::v1::HealthCheckRequest;
using HealthResponse = grpc::health::v1::HealthCheckResponse;

constexpr const char* kServiceNames[] = {
    "hangdog.v1.CoordinatorService", "hangdog.v1.RendezvousService", "hangdog.v1.ViewService",
    "grpc.health.v1.Health", "grpc.reflection.v1.ServerReflection"};

// The status never changes while the server runs, so it is written once.
class HealthStream final : public grpc::ServerWriteReactor<HealthResponse> {
 public:
  HealthStream(const grpc::Status& access, bool known) : allowed_(access.ok()) {
    response_.set_status(known ? HealthResponse::SERVING : HealthResponse::SERVICE_UNKNOWN);
    if (allowed_) {
      StartWrite(&response_);
    } else {
      Finish(access);
    }
  }

  void OnCancel() override {
    if (allowed_) Finish(grpc::Status::CANCELLED);
  }
  void OnDone() override { delete this; }

 private:
  const bool allowed_;
  HealthResponse response_;
};

class HealthService final : public grpc::health::v1::Health::CallbackService {
 public:
  explicit HealthService(const Services& services) : services_(services) {}

  grpc::ServerUnaryReactor* Check(grpc::CallbackServerContext* context,
                                  const HealthRequest* request, HealthResponse* response) override {
    grpc::Status status = services_.CheckToken(*context);
    if (status.ok() && !Knows(*request)) status = {grpc::StatusCode::NOT_FOUND, "no such service"};
    response->set_status(HealthResponse::SERVING);
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(status);
    return reactor;
  }

  grpc::ServerWriteReactor<HealthResponse>* Watch(grpc::CallbackServerContext* context,
                                                  const HealthRequest* request) override {
    return new HealthStream(services_.CheckToken(*context), Knows(*request));
  }

 private:
  static bool Knows(const HealthRequest& request) {
    return request.service().empty() || std::ranges::count(kServiceNames, request.service()) > 0;
  }

  const Services& services_;
};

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

ReflectionResponse Answer(const ReflectionRequest& request) {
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
    for (const char* name : kServiceNames) {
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
  explicit ReflectionService(const Services& services) : services_(services) {}

  grpc::Status ServerReflectionInfo(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<ReflectionResponse, ReflectionRequest>* stream) override {
    grpc::Status status = services_.CheckToken(*context);
    for (ReflectionRequest request; status.ok() && stream->Read(&request);) {
      if (!stream->Write(Answer(request))) break;
    }
    return status;
  }

 private:
  const Services& services_;
};

}  // namespace

void AddStandardServices(Services& services) {
  namespace standard = grpc::reflection;
  services.all.push_back(std::make_shared<HealthService>(services));
  services.all.push_back(
      std::make_shared<ReflectionService<standard::v1::ServerReflection>>(services));
  services.all.push_back(
      std::make_shared<ReflectionService<standard::v1alpha::ServerReflection>>(services));
}

}  // namespace hangdog::rpc
