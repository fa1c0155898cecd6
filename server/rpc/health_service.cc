#include <algorithm>

#include "grpc/health/v1/health.grpc.pb.h"
#include "server/rpc/services.h"

namespace hangdog::rpc {
namespace {

using Request = grpc::health::v1::HealthCheckRequest;
using Response = grpc::health::v1::HealthCheckResponse;

// The status never changes while the server runs, so it is written once.
class HealthStream final : public grpc::ServerWriteReactor<Response> {
 public:
  HealthStream(const grpc::Status& admission, bool known) : admitted_(admission.ok()) {
    response_.set_status(known ? Response::SERVING : Response::SERVICE_UNKNOWN);
    if (admitted_) {
      StartWrite(&response_);
    } else {
      Finish(admission);
    }
  }

  void OnCancel() override {
    if (admitted_) Finish(grpc::Status::CANCELLED);
  }
  void OnDone() override { delete this; }

 private:
  const bool admitted_;
  Response response_;
};

class HealthService final : public grpc::health::v1::Health::CallbackService {
 public:
  HealthService(const std::vector<std::string>& names, const Gate& gate)
      : names_(names), gate_(gate) {}

  grpc::ServerUnaryReactor* Check(grpc::CallbackServerContext* context, const Request* request,
                                  Response* response) override {
    grpc::Status status = gate_.Check(*context);
    if (status.ok() && !Knows(*request)) status = {grpc::StatusCode::NOT_FOUND, "no such service"};
    response->set_status(Response::SERVING);
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(status);
    return reactor;
  }

  grpc::ServerWriteReactor<Response>* Watch(grpc::CallbackServerContext* context,
                                            const Request* request) override {
    return new HealthStream(gate_.Check(*context), Knows(*request));
  }

 private:
  bool Knows(const Request& request) const {
    return request.service().empty() || std::ranges::count(names_, request.service()) > 0;
  }

  const std::vector<std::string>& names_;
  const Gate& gate_;
};

}  // namespace

ServicePointer MakeHealthService(const std::vector<std::string>& names, const Gate& gate) {
  return std::make_shared<HealthService>(names, gate);
}

}  // namespace hangdog::rpc
