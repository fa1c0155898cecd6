# A coordinator, and a training on two containers with a planted hang. deploy/demo runs it.

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  secrets: [hangdog-token]
  # The first process of a container must reap orphans and pass signals on.
  init: true

x-trainer: &trainer
  <<: *confined
  build:
    context: ..
    dockerfile: deploy/trainer.Dockerfile
    args:
      BASE: ${TRAINER_BASE:-python:3.12-slim}
  # DataLoader workers and NCCL soon fill Docker's 64 MB.
  shm_size: 2gb
  environment:
    HANGDOG_COORDINATOR: coordinator:29600
    HANGDOG_JOB: demo
    HANGDOG_TOKEN_FILE: /run/secrets/hangdog-token
    # torchrun's --nproc-per-node, given here so that compose.gpu.yaml can change it.
    PET_NPROC_PER_NODE: "2"
    OMP_NUM_THREADS: "1"
  command: >-
    hangdog run --
    python3 -m torch.distributed.run --nnodes=2
    --rdzv-backend=hangdog --rdzv-endpoint=coordinator:29600 --rdzv-id=demo
    torchrun_hang.py
  depends_on:
    coordinator:
      condition: service_healthy

services:
  coordinator:
    <<: *confined
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        BASE: ${COORDINATOR_BASE:-debian:13-slim}
        PYTHON_BASE: ${PYTHON_BASE:-python:3.12-slim}
    read_only: true
    volumes: ["state:/var/lib/hangdog"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, hangdog, ping, --coordinator, "127.0.0.1:29600"]
      interval: 5s
      timeout: 10s
      retries: 5

  # Verdicts give the host name, and the ranks find each other by it.
  trainer-0:
    <<: *trainer
    hostname: trainer-0
  trainer-1:
    <<: *trainer
    hostname: trainer-1

volumes:
  state:

secrets:
  # Compose mounts this file with its owner and mode unchanged. So it is readable by all, for the
  # containers' user, in a folder that only you can enter.
  hangdog-token:
    file: secrets/token
