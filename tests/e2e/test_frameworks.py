"""Jobs on the libraries that people use: the same results, and a hang traced to the user's line."""

from pathlib import Path

import pytest

from framework_jobs import COMMON, LIGHTNING_MODEL, weights
from harness import PYTHON

pytestmark = pytest.mark.frameworks

# Each script prints its weights.
SCRIPTS = {
    "lightning": LIGHTNING_MODEL
    + """
    model = Model()
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=2,
                                logger=False, enable_progress_bar=False, enable_checkpointing=False)
    trainer.fit(model, DataLoader(data, batch_size=2))
    say("weights", digest(model))
    """,
    "accelerate": """
    from accelerate import Accelerator
    def worker(rank):
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
        os.environ.update(WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
        accelerator = Accelerator(cpu=True)
        model = nn.Linear(8, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        model, optimizer, loader = accelerator.prepare(model, optimizer, DataLoader(data, 2))
        for step, (x, y) in enumerate(loader):
            maybe_hang(rank, step)
            accelerator.backward(nn.functional.mse_loss(model(x), y))
            optimizer.step()
            accelerator.gather_for_metrics(y)
        accelerator.wait_for_everyone()
        say("weights", digest(model))
    launch(worker, init=None)
    """,
    "fsdp2": """
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    def worker(rank):
        model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 2))
        mesh = init_device_mesh("cpu", (2,))
        for part in (*model, model):
            fully_shard(part, mesh=mesh)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step, (x, y) in enumerate(data[rank::2]):
            maybe_hang(rank, step)
            (model(x) - y).square().sum().backward()
            optimizer.step()
        whole = nn.ParameterList(p.full_tensor() for p in model.parameters())
        say("weights", digest(whole))
    launch(worker)
    """,
    "compile": """
    @torch.compile(fullgraph=True)
    def average(gradient):
        total = gradient * 2
        dist.all_reduce(total)
        return total / 4
    def worker(rank):
        model = nn.Linear(8, 1, bias=False)
        for step, (x, y) in enumerate(data[rank::2]):
            maybe_hang(rank, step)
            (gradient,) = torch.autograd.grad((model(x) - y).square().sum(), model.weight)
            model.weight.data -= 0.01 * average(gradient)
        say("weights", digest(model))
    launch(worker)
    """,
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_results_are_unchanged_and_a_hang_is_traced(start, watch, torch_script, tmp_path, name):
    path = torch_script(COMMON + SCRIPTS[name])
    env = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "torchinductor_test")}
    # On a busy machine, a rank can take that long to start.
    watched = watch(PYTHON, path, env=env, flags=("--stall-after=2m", "--busy-after=2m"))
    # Lightning's rank 0 is the command, and exits without waiting for rank 1.
    watched.assert_healthy(ranks_may_remain=name == "lightning")
    plain = start(PYTHON, path, env=env)
    assert plain.wait() == 0
    assert len(weights(plain)) == 2
    assert weights(watched) == weights(plain)

    hung = watch(PYTHON, path, "hang", flags=["--stall-after=3s", "--busy-after=5m"], env=env)
    # Lightning starts rank 1 late, and on a slow machine its imports take longer than 3 s.
    incident = hung.verdict("rank_stuck", [1], at="time.sleep", after="rendezvous")
    assert incident["rows"][1]["who"] == "rank 0"
    assert Path(incident["rows"][1]["where"]["file"]) == path
