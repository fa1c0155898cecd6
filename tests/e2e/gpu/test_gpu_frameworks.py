"""Popular libraries on NCCL: the same results, and a hang traced to the user's line."""

import pytest

from framework_jobs import COMMON, LIGHTNING_MODEL, weights
from harness import PYTHON

pytestmark = [pytest.mark.gpu, pytest.mark.real_gpu, pytest.mark.frameworks]

AS_A_HOST = """
    def as_a_host(rank):
        "The libraries take the GPU of the local rank, and ranks may have to share one."
        os.environ.update(RANK=str(rank), NODE_RANK=str(rank), NCCL_HOSTID=f"host{rank}")
        os.environ.update(WORLD_SIZE="2", LOCAL_RANK="0", LOCAL_WORLD_SIZE="1")
        say("weights", digest(worker(rank).cpu()))
"""
# Each worker gives its model.
WORKERS = {
    "lightning": LIGHTNING_MODEL
    + """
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


@pytest.mark.parametrize("name", WORKERS)
def test_results_are_unchanged_and_a_hang_is_traced(start, watch, nccl_script, name):
    path = nccl_script(COMMON + AS_A_HOST + WORKERS[name] + "launch(as_a_host, init=None)")
    plain = start(PYTHON, path)
    assert plain.wait() == 0
    assert len(weights(plain)) == 2
    watched = watch(PYTHON, path, flags=PATIENT)
    watched.assert_healthy()
    assert weights(watched) == weights(plain)

    hung = watch(PYTHON, path, "hang", flags=["--stall-after=5s", "--busy-after=5m"])
    hung.verdict("rank_stuck", [1], at="time.sleep", after="rendezvous")
