#include "client/rpc/health.h"

#include <grpcpp/channel.h>

#include "common/base/clocks.h"
#include "grpc/health/v1/health.grpc.pb.h"

namespace hangdog::rpc {

absl::Status CheckHealth(const Endpoint& endpoint, absl::Duration timeout) {
  namespace health = grpc::health::v1;
  const absl::StatusOr<Connection> connection = Connection::Open(endpoint);
  if (!connection.ok()) return connection.status();
  grpc::ClientContext context;
  connection->Authorize(context);
  context.set_deadline(absl::ToChronoTime(WallNow() + timeout));
  health::HealthCheckRequest request;
  request.set_service("hangdog.v1.CoordinatorService");
  health::HealthCheckResponse response;
  const grpc::Status status =
      health::Health::Stub(connection->channel()).Check(&context, request, &response);
  if (!status.ok()) return connection->Explain(status);
  return response.status() == health::HealthCheckResponse::SERVING
             ? absl::OkStatus()
             : absl::UnavailableError("the coordinator at " + endpoint.address + " is not serving");
}

}  // namespace hangdog::rpc
