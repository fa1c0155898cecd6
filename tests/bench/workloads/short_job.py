"""Two ranks that meet, make one collective and leave."""

import torch.distributed as dist

import toy

toy.launch(lambda _: dist.barrier())
