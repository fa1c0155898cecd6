"""A small DDP training for torchrun, with a planted hang. deploy/demo runs it on two containers.

Only the last rank validates, but validate begins with a barrier, which needs every rank.

    hangdog run -- torchrun --nproc-per-node=4 examples/torchrun_hang.py
"""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def loss_on_a_batch(model, device):
    inputs = torch.randn(32, 64, device=device)
    return nn.functional.mse_loss(model(inputs), inputs.flip(1))


def validate(model, device):
    dist.barrier()
    with torch.no_grad():
        print(f"validation loss {loss_on_a_batch(model.module, device):.4f}", flush=True)


def main():
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    rank, last_rank = dist.get_rank(), dist.get_world_size() - 1
    model = DistributedDataParallel(nn.Linear(64, 64).to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for step in range(1, 201):
        loss = loss_on_a_batch(model, device)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 20 == 0:
            print(f"step {step:3}  loss {loss.item():.4f}", flush=True)
        if rank == last_rank and step % 100 == 0:
            validate(model, device)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
