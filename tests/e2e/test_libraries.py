"""Faults inside the libraries that make the calls for their users, and the same jobs without one.

Each script trains, evaluates and saves. Its argument names the fault, if there is one.
"""

import os
from pathlib import Path

import pytest

from harness import PYTHON, line_of, text_of

pytestmark = pytest.mark.frameworks

# DeepSpeed has an environment of its own.
DEEPSPEED_PYTHON = Path(os.environ.get("HANGDOG_TEST_DEEPSPEED", PYTHON)).with_name("python")
# On a busy machine, a rank can take that long to start.
PATIENT = ("--stall-after=2m", "--busy-after=2m")

COMMON = """
    from torch import nn
    fault = sys.argv[1]
    torch.manual_seed(0)
    data = [(torch.randn(8), torch.randn(1)) for _ in range(24)]
    def launch_like_torchrun(worker):
        def enter(rank):
            os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
            os.environ.update(WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
            worker(rank)
        launch(enter, init=None)
    class Experts(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second, self.head = nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 1)
        def forward(self, x, skips=False, detaches=False):
            x = self.first(x)
            if not skips:
                routed = self.second(x)
                x = x + (routed.detach() if detaches else routed)
            return self.head(x).square().sum()
"""
SCRIPTS = {
    "trainer": """
    import transformers
    class Callback(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            if (state.global_step, args.process_index) == (3, 0):
                control.should_training_stop |= fault == "stop"
                control.should_evaluate |= fault == "evaluate"
                control.should_save |= fault == "save"
    def worker(rank):
        config = transformers.GPT2Config(vocab_size=32, n_embd=8, n_layer=1, n_head=1)
        rows = [{"input_ids": row, "labels": row} for row in torch.randint(32, (64, 8))]
        arguments = transformers.TrainingArguments(
            "out", use_cpu=True, ddp_backend="gloo", max_steps=8, save_steps=4, eval_steps=4,
            eval_strategy="steps", report_to=[], disable_tqdm=True)
        model = transformers.GPT2LMHeadModel(config)
        transformers.Trainer(
            model, arguments, train_dataset=rows, eval_dataset=rows, callbacks=[Callback()]).train()
    launch_like_torchrun(worker)
    """,
    "accelerate": """
    from accelerate import Accelerator
    from accelerate.utils import ProjectConfiguration
    def worker(rank):
        accelerator = Accelerator(
            cpu=True, project_config=ProjectConfiguration(".", automatic_checkpoint_naming=True))
        with accelerator.main_process_first():
            model = accelerator.prepare(Experts()) if fault == "first" else Experts()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        model, optimizer, loader = accelerator.prepare(model, optimizer, DataLoader(data, 2))
        held_out = accelerator.prepare(DataLoader(data, 2, shuffle=True))
        for step, (x, y) in enumerate(loader):
            accelerator.backward(model(x))
            optimizer.step()
            accelerator.gather_for_metrics(y)
            if step == 3 and (fault != "wait" or accelerator.is_main_process):
                accelerator.wait_for_everyone()
            if step == 4 and (fault != "loader" or accelerator.is_main_process):
                list(held_out)
            if step == 4 and fault == "save" and accelerator.is_main_process:
                accelerator.save_state()
        accelerator.save_state()
        accelerator.wait_for_everyone()
    launch_like_torchrun(worker)
    """,
    "lightning": """
    import lightning, torchmetrics
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net, self.error = Experts(), torchmetrics.MeanMetric()
        def training_step(self, batch, step):
            loss = self.net(batch[0])
            self.error.update(loss.detach())
            alone = (self.global_rank, step) == (0, 3)
            if fault == "log" and alone:
                self.log("rare", loss, sync_dist=True, prog_bar=True)
            if fault == "save" and alone:
                self.trainer.save_checkpoint("last.ckpt")
            if fault == "metric" and alone:
                self.error.compute()
            if fault == "log_dir" and alone:
                print(self.trainer.log_dir)
            return loss
        def on_train_epoch_end(self):
            if fault != "all_gather" or self.trainer.is_global_zero:
                self.all_gather(torch.ones(4))
        def validation_step(self, batch, step):
            self.log("loss", self.net(batch[0]), sync_dist=True)
            self.log("error", self.error.compute())
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp_fork", max_epochs=2, log_every_n_steps=1,
        num_sanity_val_steps=0, enable_progress_bar=False,
        callbacks=[lightning.pytorch.callbacks.EarlyStopping("loss")])
    trainer.fit(Model(), DataLoader(data, 2), DataLoader(data, 2))
    """,
    "callbacks": """
    import lightning
    from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Experts()
        def training_step(self, batch, step):
            if fault == "none" or self.trainer.is_global_zero:
                self.log("loss", 1.0, rank_zero_only=fault != "none")
            return self.net(batch[0])
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)
    stops = fault == "stop"
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp_fork", max_epochs=3,
        enable_progress_bar=False, enable_checkpointing=not stops,
        callbacks=EarlyStopping("loss", strict=False) if stops else ModelCheckpoint(monitor="loss"))
    trainer.fit(Model(), DataLoader(data, 2))
    """,
    "torchmetrics": """
    import torchmetrics
    class Boxes(torchmetrics.Metric):
        def __init__(self):
            super().__init__()
            self.add_state("boxes", [], dist_reduce_fx=None)
        def update(self, boxes):
            self.boxes.append(boxes)
        def compute(self):
            return len(self.boxes)
    def worker(rank):
        metric = Boxes()
        for _ in range(2 if (fault, rank) == ("fewer", 1) else 3):
            metric.update(torch.ones(2, 4))
        metric.compute()
        dist.all_reduce(torch.ones(1))
    launch(worker)
    """,
    "zero": """
    from torch.distributed.optim import ZeroRedundancyOptimizer
    def worker(rank):
        model = nn.parallel.DistributedDataParallel(Experts())
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam)
        for step, (x, _) in enumerate(data[rank::2]):
            model(x).backward()
            optimizer.step()
            if step == 3 and (fault != "consolidate" or rank == 0):
                optimizer.consolidate_state_dict()
    launch(worker)
    """,
    "generate": """
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from transformers import GPT2Config, GPT2LMHeadModel
    def worker(rank):
        model = GPT2LMHeadModel(GPT2Config(
            vocab_size=32, n_embd=8, n_layer=1, n_head=1, bos_token_id=None, eos_token_id=None))
        mesh = init_device_mesh("cpu", (2,))
        for part in (*model.transformer.h, model):
            fully_shard(part, mesh=mesh)
        prompt = torch.ones(1, 2, dtype=torch.long)
        model.generate(prompt, max_new_tokens=3 + rank, synced_gpus=fault != "unsynced")
        dist.barrier()
    launch(worker)
    """,
    "fsdp1": """
    from torch.distributed.checkpoint.state_dict import get_model_state_dict
    from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
    def worker(rank):
        cpu = torch.device("cpu")
        layers = [FSDP(nn.Linear(8, 8), device_id=cpu) for _ in range(2)]
        model = FSDP(nn.Sequential(*layers), device_id=cpu)
        optimizer = torch.optim.Adam(model.parameters())
        for step, (x, _) in enumerate(data[rank::2]):
            model(x).sum().backward()
            optimizer.step()
            def makes(call):
                return step == 3 and (fault == "none" or (fault, rank) == (call, 0))
            if makes("state_dict"):
                model.state_dict()
            if makes("optim_state_dict"):
                FSDP.optim_state_dict(model, optimizer)
            if makes("get_model_state_dict"):
                get_model_state_dict(model)
            if makes("summon"):
                with FSDP.summon_full_params(model):
                    pass
    launch(worker)
    """,
    "deepspeed": """
    import deepspeed
    def worker(rank):
        deepspeed.init_distributed("gloo")
        model = Experts()
        config = {"train_micro_batch_size_per_gpu": 1, "zero_optimization": {"stage": 1},
                  "zero_allow_untested_optimizer": True}
        engine, *_ = deepspeed.initialize(
            model=model, optimizer=torch.optim.SGD(model.parameters(), lr=0.01), config=config)
        for step, (x, _) in enumerate(data[rank::2]):
            engine.backward(engine(x))
            engine.step()
            if step == 5 and (fault != "save" or rank == 0):
                engine.save_checkpoint("out")
                with torch.no_grad():
                    dist.all_reduce(engine(x))
    launch_like_torchrun(worker)
    """,
    "fsdp": """
    import torch.distributed.checkpoint as dcp
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    def worker(rank):
        model, mesh = Experts(), init_device_mesh("cpu", (2,))
        for part in (*model.children(), model):
            fully_shard(part, mesh=mesh)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for_saves = None if fault == "async_save" else dist.new_group(backend="gloo")
        for step, (x, _) in enumerate(data[rank::2]):
            alone = (rank, step) == (1, 3)
            model(x, fault == "skip" and alone, fault == "no_gradient" and alone).backward()
            optimizer.step()
            if fault == "full_tensor" and alone:
                model.head.weight.full_tensor()
            if step == 3 and (fault != "save" or alone):
                dcp.save(model.state_dict(), checkpoint_id="out")
            if step == 5:
                saving = dcp.async_save(
                    model.state_dict(), checkpoint_id="later", process_group=for_saves)
                # Rank 1's thread makes its first call before the next step, and rank 0's after.
                rank and fault == "async_save" and time.sleep(2)
        with torch.no_grad():
            model(x)
        saving.result()
    launch(worker)
    """,
    "pipelining": """
    from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
    def worker(rank):
        stage = PipelineStage(nn.Linear(8, 8), rank, 2, torch.device("cpu"))
        schedule = ScheduleGPipe(stage, 2, loss_fn=nn.functional.mse_loss)
        x = torch.ones(4, 8)
        for step in range(6):
            if (fault, rank, step) != ("skip", 0, 3):
                schedule.step(x) if rank == 0 else schedule.step(target=x)
            dist.barrier()
        torch.save(stage.submod.state_dict(), f"{rank}.pt")
    launch(worker)
    """,
}


@pytest.fixture
def run(watch, torch_script):
    def run_script(library, fault):
        python = DEEPSPEED_PYTHON if library == "deepspeed" else PYTHON
        env = {"PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"}
        return watch(python, torch_script(COMMON + SCRIPTS[library]), fault, flags=PATIENT, env=env)

    return run_script


@pytest.mark.parametrize("library", SCRIPTS)
def test_a_healthy_job(run, library):
    # The first time, DeepSpeed compiles a library of its own.
    run(library, "none").assert_healthy(timeout=600, may_be_slow=True)


@pytest.mark.parametrize(
    ("library", "fault", "call", "advice"),
    [
        ("trainer", "stop", "the end of Trainer.train", "set should_training_stop on all ranks"),
        ("trainer", "evaluate", "Trainer.evaluate", "Every rank must evaluate"),
        ("accelerate", "wait", "accelerator.wait_for_everyone", "if accelerator.is_main_process"),
        ("trainer", "save", "Trainer._save_checkpoint", "Every rank must save"),
        ("accelerate", "first", "main_process_first", "nothing in it may talk to other ranks"),
        ("accelerate", "loader", "a prepared DataLoader", "Loop over it on every rank"),
        ("accelerate", "save", "accelerator.save_state", "picks the one that writes"),
        ("callbacks", "checkpoint", "Lightning's ModelCheckpoint", "without rank_zero_only"),
        ("callbacks", "stop", "Lightning's EarlyStopping", "without rank_zero_only"),
        ("torchmetrics", "fewer", "torchmetrics' compute", "the same number of entries"),
        ("zero", "consolidate", "consolidate_state_dict", "must call consolidate_state_dict"),
        ("generate", "unsynced", "generate", "synced_gpus=True"),
        ("fsdp1", "optim_state_dict", "FSDP's optim_state_dict", "a sharded model's state dict"),
        ("lightning", "log_dir", "Lightning's log_dir", "Read it on every rank"),
        ("lightning", "log", "Lightning's self.log", "sync_dist=True"),
        ("lightning", "save", "Lightning's save_checkpoint", "must call trainer.save_checkpoint"),
        ("lightning", "metric", "torchmetrics' compute", "sync_on_compute=False"),
        ("deepspeed", "save", "DeepSpeed's save_checkpoint", "must call DeepSpeed's save_check"),
        ("fsdp", "skip", "FSDP", "must run the same modules"),
        ("fsdp", "no_gradient", "FSDP", "get gradients for the same parameters"),
        ("fsdp", "full_tensor", "a DTensor's full_tensor", "full_tensor() and redistribute()"),
        ("fsdp", "save", "dcp.save", "must call torch.distributed.checkpoint's save"),
        ("fsdp", "async_save", "dcp.save", "a group that the training does not use"),
        ("pipelining", "skip", "a pipeline's step", "call the schedule's step equally often"),
    ],
)
def test_a_fault_is_named_by_the_librarys_call(run, library, fault, call, advice):
    incident = run(library, fault).wait_for_incident()
    assert any(call in row["remark"] for row in incident["rows"]), incident["rows"]
    assert advice in " ".join(incident["advice"])
    for guess in ("same dtype", "pad it", "model.join()", "Reorder"):
        assert guess not in text_of(incident)


def test_a_branch_around_a_module_is_shown(run):
    job = run("fsdp", "skip")
    lines = {place["line"] for place in job.wait_for_incident()["locations"]}
    assert line_of(job.folder / "train.py", "routed = self.second(x)") in lines


def test_a_call_in_a_hook_is_not_blamed_on_what_the_library_does_next(run):
    advice = run("lightning", "all_gather").wait_for_incident()["advice"]
    assert [text.split(". ")[0] for text in advice] == ["Every rank must call self.all_gather"]


@pytest.mark.parametrize(
    ("fault", "line", "advice"),
    [
        ("state_dict", "model.state_dict()", "a sharded model's state dict"),
        ("get_model_state_dict", "get_model_state_dict(model)", "a sharded model's state dict"),
        ("summon", "FSDP.summon_full_params(model)", "rank0_only=True"),
    ],
)
def test_a_call_that_happens_to_fit_the_next_forward_pass(run, fault, line, advice):
    job = run("fsdp1", fault)
    incident = job.wait_for_incident()
    assert line_of(job.folder / "train.py", line) in [p["line"] for p in incident["locations"][:2]]
    assert advice in " ".join(incident["advice"])
    assert "the same modules" not in text_of(incident)
