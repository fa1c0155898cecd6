version: v2
lint:
  use: [STANDARD]
  # gRPC's standard services have the names that they have.
  ignore: [grpc]
  # Its method is renamed with each change that another release would misread; its messages are not.
  ignore_only:
    RPC_REQUEST_STANDARD_NAME: [hangdog/v1/coordinator.proto]
    RPC_RESPONSE_STANDARD_NAME: [hangdog/v1/coordinator.proto]
