"""What the jobs on popular libraries share, on the CPU and on a GPU."""

# Given an argument, a job makes rank 1 sleep at step 3.
COMMON = """
    from torch import nn
    torch.manual_seed(0)
    data = [(torch.randn(8), torch.randn(1)) for _ in range(40)]
    def maybe_hang(rank, step):
        if sys.argv[1:] and (rank, step) == (1, 3):
            time.sleep(600)
"""
LIGHTNING_MODEL = """
    import lightning
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(8, 1)
        def training_step(self, batch, step):
            maybe_hang(self.global_rank, step)
            loss = nn.functional.mse_loss(self.layer(batch[0]), batch[1])
            self.log("loss", loss, sync_dist=True)
            return loss
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)
"""


def weights(job):
    return [line for line in job.stdout.splitlines() if line.startswith("weights")]
