version: v2
lint:
  use: [STANDARD]
  # gRPC's standard services have the names that they have.
  ignore: [grpc]
