#!/bin/bash
# A training on two nodes, with a coordinator for this job alone on the first.
# NOT YET RUN on Slurm: only on one machine, with a stand-in for srun.
#
# From a folder that every node sees: sbatch deploy/slurm.sbatch train.py
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
set -euo pipefail

folder=$PWD/hangdog-reports/slurm-$SLURM_JOB_ID
# Another job on this node is unlikely to get the same port, and torch's own are from 29400 up.
port=$((20000 + SLURM_JOB_ID % 9000))
export HANGDOG_COORDINATOR=$HOSTNAME:$port
export HANGDOG_JOB=slurm-$SLURM_JOB_ID
export HANGDOG_TOKEN_FILE=$folder/token
mkdir -p "$folder"
# A requeued job has its token already.
[[ -e $HANGDOG_TOKEN_FILE ]] || hangdog token "$HANGDOG_TOKEN_FILE"

# SQLite needs a local disk. Each node saves the reports too, in $folder.
state=$(mktemp -d)
hangdog serve --listen "0.0.0.0:$port" --state-dir "$state" &
coordinator=$!
trap 'kill "$coordinator" && wait "$coordinator" || true; rm -rf "$state"' EXIT

# shellcheck disable=SC2016 # Each node fills in its own name.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  bash -c 'exec hangdog run --report-dir "$0/$SLURMD_NODENAME" -- "$@"' "$folder" \
  torchrun --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node=gpu \
  --rdzv-backend=hangdog --rdzv-endpoint="$HANGDOG_COORDINATOR" --rdzv-id="$HANGDOG_JOB" "$@"
