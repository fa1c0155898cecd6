"""Popular libraries on NCCL: the same results, and a hang traced to the user's line."""

import pytest

from harness import PYTHON

pytestmark = [pytest.mark.gpu, pytest.mark.real_gpu, pytest.mark.frameworks]

# Each worker gives its weights. With an argument, rank 1 sleeps at step 3.
COMMON = """
    from torch import nn
    torch.manual_seed(0)
    data = [(torch.randn(8), torch.randn(1)) for _ in range(40)]
    def maybe_hang(rank, step):
        if sys.argv[1:] and (rank, step) == (1, 3):
            time.sleep(600)
    def as_a_host(rank):
        "The libraries take the GPU of the local rank, and ranks may have to share one."
        os.environ.update(RANK=str(rank), NODE_RANK=str(rank), NCCL_HOSTID=f"host{rank}")
        os.environ.update(WORLD_SIZE="2", LOCAL_RANK="0", LOCAL_WORLD_SIZE="1")
        say("weights", digest(worker(rank).cpu()))
"""
WORKERS = {
    "lightning": """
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
    def worker(rank):
        model = Model()
        trainer = lightning.Trainer(
            accelerator="cuda", devices=1, num_nodes=2, strategy="ddp", precision="16-mixed",
            max_epochs=2, logger=False, enable_progress_bar=False)
        trainer.fit(model, DataLoader(data, batch_size=2))
        return model
    """,
    "trainer": """
    import transformers
    from transformers import GPT2LMHeadModel, Trainer
    class Callback(transformers.TrainerCallback):
        def on_step_begin(self, args, state, control, **_):
            maybe_hang(args.process_index, state.global_step)
    def worker(rank):
        config = transformers.GPT2Config(vocab_size=32, n_embd=8, n_layer=1, n_head=1)
        rows = [{"input_ids": row, "labels": row} for row in torch.randint(32, (64, 8))]
        arguments = transformers.TrainingArguments(
            "out", bf16=True, max_steps=6, save_steps=2, logging_steps=1,
            report_to=[], disable_tqdm=True, dataloader_num_workers=1)
        model = GPT2LMHeadModel(config)
        Trainer(model, arguments, train_dataset=rows, callbacks=[Callback()]).train()
        return model
    """,
    "compiled_ddp": """
    def worker(rank):
        dist.init_process_group("nccl")
        model = plain_model().cuda()
        compiled = torch.compile(nn.parallel.DistributedDataParallel(model))
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
        for step, (x, y) in enumerate(DataLoader(data[rank::2], 2, pin_memory=True)):
            maybe_hang(rank, step)
            (compiled(x.cuda()) - y.cuda()).square().sum().backward()
            optimizer.step()
        return model
    """,
    "tensor_parallel": """
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor.parallel import *
    def worker(rank):
        dist.init_process_group("nccl")
        torch.cuda.set_device(0)
        plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
        model = parallelize_module(plain_model().cuda(), init_device_mesh("cuda", (2,)), plan)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01, foreach=False)
        for step, (x, y) in enumerate(DataLoader(data, 2)):
            maybe_hang(rank, step)
            (model(x.cuda()) - y.cuda()).square().sum().backward()
            optimizer.step()
        return nn.ParameterList(p.full_tensor() for p in model.parameters())
    """,
}
# A rank can take that long to import and compile.
PATIENT = ("--stall-after=2m", "--busy-after=2m")


def weights(job):
    return [line for line in job.stdout.splitlines() if line.startswith("weights")]


@pytest.mark.parametrize("name", WORKERS)
def test_results_are_unchanged_and_a_hang_is_traced(start, watch, nccl_script, name):
    path = nccl_script(COMMON + WORKERS[name] + "launch(as_a_host, init=None)")
    plain = start(PYTHON, path)
    assert plain.wait() == 0
    assert len(weights(plain)) == 2
    watched = watch(PYTHON, path, flags=PATIENT)
    watched.assert_healthy()
    assert weights(watched) == weights(plain)

    hung = watch(PYTHON, path, "hang", flags=["--stall-after=5s", "--busy-after=5m"])
    hung.verdict("rank_stuck", [1], at="time.sleep", after="rendezvous")
