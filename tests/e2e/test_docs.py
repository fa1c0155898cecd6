"""Runs what the README and the task pages show, and checks the links and flags of all pages."""

import functools
import json
import os
import re
import shlex
import subprocess
import textwrap

import pytest

import manual
from harness import GPU_DOUBLES, HANGDOG, PYTHON, ROOT, WITH_PACKAGE, clean_environment
from receiver import receiving

# The commands of docs/deploy.md need Docker or a cluster, and are left to tests/e2e/deploy.
TASK_PAGES = (
    "README.md",
    *(
        f"docs/{name}.md"
        for name in ("hung", "unattended", "slow", "frameworks", "windows", "hosts")
    ),
)
# These take minutes or need Windows, so the suite that is named has them.
RUN_ELSEWHERE = {"README.md#install": "packaging", "docs/windows.md#install": "windows"}
SUBCOMMANDS = [
    "run",
    "attach",
    "explain",
    "status",
    "dump",
    "doctor",
    "report",
    "serve",
    "token",
    "ping",
]

# Where hangdog needs no torch to do what a page says.
PLAIN = "import sys; print('trained', *sys.argv[1:])"
FAILS_ONCE = """
    import os, sys
    print("attempt", os.environ["HANGDOG_RESTART_COUNT"], *sys.argv[1:])
    sys.exit(os.environ["HANGDOG_RESTART_COUNT"] == "0")
"""
WAITS = """
    def worker(rank):
        dist.barrier()
        say("ready")
        while not os.path.exists("go"): time.sleep(0.05)
    launch(worker)
"""
NO_SUCH_GPU = "[rank4]: RuntimeError: CUDA error: invalid device ordinal\n"

_tested_sections = set()


def shows(*sections):
    """Gives a test the examples of these sections, as `shown`. It must unpack them all."""
    _tested_sections.update(sections)
    shown = [
        example
        for section in sections
        for example in manual.examples(section.partition("#")[0]).get(section, [])
    ]
    return pytest.mark.parametrize("shown", [shown], ids=[sections[0]])


@pytest.fixture
def shell(start, tmp_path):
    """shell(example, ...) types it as a reader would, after each (old, new) replacement."""
    folder = tmp_path / "bin"
    folder.mkdir()
    programs = {
        "hangdog": [HANGDOG],
        "python": [PYTHON],
        "torchrun": [PYTHON, "-m", "torch.distributed.run"],
    }
    for name, words in programs.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
        (folder / name).chmod(0o755)
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    def type_command(example, *replacements, env=None):
        command = example.code
        for old, new in replacements:
            assert old in command
            command = command.replace(old, str(new))
        path = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
        return start("bash", "-o", "pipefail", "-c", command, env={**path, **(env or {})})

    return type_command


def output_of(job, status=0):
    assert job.wait() == status
    return job.stdout + job.stderr


# ---- The examples ----


def test_every_example_of_a_task_page_is_run():
    sections = {section for page in TASK_PAGES for section in manual.examples(page)}
    assert sections == _tested_sections | set(RUN_ELSEWHERE)


def test_the_scripts_that_the_readme_names_exist():
    commands = [example.code for example in manual.examples("README.md")["README.md#install"]]
    assert commands == ["scripts/demo", "pip install .", "scripts/test"]
    assert all(os.access(ROOT / script, os.X_OK) for script in commands[::2])


@shows("README.md#use", "docs/hung.md#if-it-was-started-without-hangdog")
def test_the_three_commands_and_the_demo(shown, shell, unwatched, script, tmp_path):
    run, attach, explain, demo, attach_shown, merge = shown
    script(PLAIN)
    assert output_of(shell(run)).startswith("trained\n")
    (tmp_path / "train.log").write_text(NO_SUCH_GPU)
    assert "first cause" in output_of(shell(explain))
    assert demo.output in output_of(shell(demo), 124)

    hung = unwatched("examples/checkpoint_hang.py")
    hung.wait_for_output("step 100")
    assert attach.code == attach_shown.code
    # With no pid it would read the jobs of other tests.
    command = ("attach", f"attach --report-dir samples {hung.pid}")
    # On a busy machine, a rank may still be on its way into the hang.
    hung.wait_for(lambda: attach_shown.output in output_of(shell(attach, command)), "its verdict")

    # Two hosts would each have saved a half of this sample.
    sample = json.loads(next((tmp_path / "samples").glob("sample-*")).read_text())
    for half, name in enumerate(merge.code.split()[2:]):
        ranks = [each for each in sample["processes"] if each["role"] == "ROLE_RANK"]
        own = [each for each in ranks if each.get("rank", 0) // 2 == half]
        (tmp_path / name).write_text(json.dumps({**sample, "host": name, "processes": own}))
    assert attach_shown.output.splitlines()[0] in output_of(shell(merge))


@shows("docs/hung.md#if-it-runs-under-hangdog")
def test_looking_at_a_watched_job(shown, shell, start, torch_script, tmp_path):
    status, dump, report, html = shown
    hangs = WAITS.replace("    launch(", "        dist.recv(torch.ones(1), 1 - rank)\n    launch(")
    job = start(HANGDOG, "run", "--", PYTHON, torch_script(hangs))
    job.wait_for(lambda: job.stdout.count("ready") == 2, "the ranks were ready")
    # With no pid they would ask the jobs of other tests too.
    status, dump = (each._replace(code=f"{each.code} --pid {job.pid}") for each in (status, dump))
    job.wait_for(lambda: "2 ranks on 1 host" in output_of(shell(status)), "status showed the ranks")
    assert "in worker" in output_of(shell(dump))

    (tmp_path / "go").touch()
    assert job.wait() == 124
    assert "hangdog: fatal: " in output_of(shell(report))
    assert output_of(shell(html)) == ""
    assert "deadlock" in (tmp_path / "report.html").read_text()


@shows("docs/hung.md#if-it-has-died-already")
def test_explaining_logs(shown, shell, tmp_path):
    one, several = shown
    for name, text in {"train": NO_SUCH_GPU, "node1": "step 1\n", "node2": NO_SUCH_GPU}.items():
        (tmp_path / f"{name}.log").write_text(text)
    assert output_of(shell(one)).startswith(one.output)
    assert output_of(shell(several)).startswith(one.output)


@shows(
    "docs/unattended.md#restart-a-job-that-fails-or-stalls",
    "docs/unattended.md#make-your-script-resume",
)
def test_a_plain_script_resumes(shown, shell, script, torch_script, tmp_path):
    overnight, recipe, with_flag = shown
    before = """
        model, rank, steps = plain_model(), 0, 200
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        def train_step(step):
            optimizer.step()
            if (step, os.environ["HANGDOG_RESTART_COUNT"]) == (150, "0"):
                raise ValueError("planted")
    """
    torch_script(textwrap.dedent(before) + recipe.code + "say('began at', first)")
    assert "began at 100\n" in output_of(shell(overnight))
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["outcome"], len(summary["attempts"])) == ("finished", 2)

    script(FAILS_ONCE)
    assert output_of(shell(with_flag)).startswith("attempt 0\nattempt 1 --resume\n")


@shows("docs/unattended.md#allow-for-a-long-wait")
def test_an_expected_wait_gets_no_warning(shown, train):
    (block,) = shown
    saves = "def save_checkpoint(model): time.sleep(2.5)\n"
    worker = "def worker(rank, model=None):\n    if rank == 0:\n"
    rest = "    dist.barrier()\nlaunch(worker)"
    job = train(
        saves + worker + textwrap.indent(block.code, " " * 8) + rest, flags=["--stall-after=1s"]
    )
    assert job.wait() == 0
    # On a busy machine, a rank may be late for init_process_group.
    assert {each["kind"] for each in job.incidents()} <= {"rendezvous"}


@shows("docs/unattended.md#get-a-message")
def test_a_restart_is_posted(shown, shell, script):
    (command,) = shown
    script(FAILS_ONCE)
    with receiving() as receiver:
        output_of(shell(command, ("https://hooks.slack.com/services/YOURS", f"'{receiver.url}'")))
    assert [receiver.posts[i]["event"] for i in (0, -1)] == ["restarting", "finished"]


@shows("docs/unattended.md#check-the-machine-first", "docs/windows.md#use")
def test_the_doctor_checks_the_launch(shown, shell, script):
    doctor, doctor_on_windows, run_on_windows = shown
    assert doctor.code == doctor_on_windows.code
    one_gpu = {"LD_LIBRARY_PATH": str(GPU_DOUBLES)}
    text = output_of(shell(doctor, env=one_gpu), 1)
    assert "2 ranks" in text and "4 DataLoader workers" in text and "only 1 GPU" in text
    script(PLAIN)
    assert output_of(shell(run_on_windows)).startswith("trained --gpus=2\n")


@shows("docs/slow.md#the-bottleneck", "docs/slow.md#see-the-timeline")
def test_the_bottleneck_and_the_traces_are_saved(shown, shell, torch_script, tmp_path):
    summary, trace, dump = shown
    torch_script("""
        optimizer = torch.optim.SGD(plain_model().parameters(), lr=0.1)
        for step in range(10):
            optimizer.step()
        say("ready")
        while not os.path.exists("go"): time.sleep(0.05)
    """)
    traced = tmp_path / "trace.json"

    def take_steps():
        events = json.loads(traced.read_text())["traceEvents"]
        traced.unlink()
        return [event for event in events if event["name"].startswith("step")]

    job = shell(trace)
    job.wait_for_output("ready")
    dump = dump._replace(code=f"{dump.code} --pid {job.pid}")
    job.wait_for(lambda: shell(dump).wait() == 0 and take_steps(), "a dump had the steps")
    (tmp_path / "go").touch()
    assert job.wait() == 0
    assert take_steps()

    output_of(shell(summary))
    assert json.loads((tmp_path / "summary.json").read_text())["bottleneck"]["kind"] == "none"


@shows("docs/frameworks.md#my-framework")
def test_torchrun_is_watched(shown, shell, torch_script):
    (command,) = shown
    torch_script("""
        dist.init_process_group("gloo")
        dist.recv(torch.ones(1), 1 - dist.get_rank())
    """)
    assert "hangdog: fatal: " in output_of(shell(command), 124)


@shows("docs/frameworks.md#torchmultiprocessingspawn")
def test_spawn_raises_the_verdict(shown, start, script):
    (block,) = shown
    before = """
        import os, torch.distributed as dist
        config = f"file://{os.getcwd()}/store"
        def train(rank, config):
            dist.init_process_group("gloo", init_method=config, rank=rank, world_size=2)
            if rank == 1:
                raise ValueError("planted")
            dist.barrier()
    """
    job = start(PYTHON, script(textwrap.dedent(before) + block.code), env=WITH_PACKAGE)
    assert output_of(job).startswith("rank_crashed [1] rank 1 raised ValueError")


def resumed_steps(start, path):
    """The steps that the script makes when it is to stop after 2, and then after 4."""
    texts = [output_of(start(PYTHON, path, last)) for last in (2, 4)]
    return [re.findall(r"made step (\d+)", text) for text in texts]


@pytest.mark.frameworks
@shows("docs/frameworks.md#hugging-face-trainer")
def test_the_trainer_resumes(shown, start, torch_script):
    (recipe,) = shown
    before = """
        import pathlib, transformers
        class Tell(transformers.TrainerCallback):
            def on_step_end(self, args, state, control, **_):
                say("made step", state.global_step)
        config = transformers.GPT2Config(vocab_size=8, n_positions=4, n_embd=4, n_layer=1, n_head=1)
        data = [{"input_ids": row, "labels": row} for row in torch.randint(8, (80, 4))]
        arguments = transformers.TrainingArguments(
            "out", use_cpu=True, max_steps=int(sys.argv[1]), save_steps=2, report_to=[])
        trainer = transformers.Trainer(
            transformers.GPT2LMHeadModel(config), arguments, train_dataset=data, callbacks=[Tell()])
        os.makedirs("out/checkpoint-9", exist_ok=True)  # Half written.
    """
    path = torch_script(textwrap.dedent(before) + recipe.code)
    assert resumed_steps(start, path) == [["1", "2"], ["3", "4"]]


@pytest.mark.frameworks
@shows("docs/frameworks.md#lightning")
def test_lightning_resumes(shown, start, torch_script):
    (recipe,) = shown
    before = """
        import functools, lightning
        from lightning.pytorch.callbacks import ModelCheckpoint
        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = plain_model()
            def training_step(self, batch, _):
                say("made step", self.global_step + 1)
                return self.net(batch).sum()
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.1)
        model, loader = Model(), DataLoader(torch.ones(1, 8))
        lightning.Trainer = functools.partial(
            lightning.Trainer, accelerator="cpu", max_epochs=int(sys.argv[1]))
    """
    path = torch_script(textwrap.dedent(before) + recipe.code)
    assert resumed_steps(start, path) == [["1", "2"], ["3", "4"]]


@shows("docs/hosts.md#set-it-up")
def test_setting_up_a_coordinator(shown, shell, torch_script, tmp_path):
    token, serve, ping, run, status = shown
    output_of(shell(token))
    coordinator = shell(serve, ("0.0.0.0:29600", "127.0.0.1:0 --state-dir state"))
    listening = coordinator.wait_for(
        lambda: re.search(r"listening on (\S+)\n", coordinator.stderr), "the coordinator listened"
    )
    here = ("node0:29600", listening[1])
    assert "is serving" in output_of(shell(ping, here))

    torch_script(WAITS)
    job = shell(run, here)
    job.wait_for(lambda: job.stdout.count("ready") == 2, "the ranks were ready")

    def shows_the_job():
        asked = shell(status, here)
        return asked.wait() == 0 and re.search("run-7.* 2 ranks", asked.stdout)

    job.wait_for(shows_the_job, "status showed the job")
    (tmp_path / "go").touch()
    assert job.wait() == 0


# ---- Flags and metrics ----


@functools.lru_cache
def help_of(*subcommand):
    command = [HANGDOG, *subcommand, "--help"]
    return subprocess.check_output(command, env=clean_environment(), text=True)


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def flags_of(subcommand):
    return flags_in(help_of(subcommand).partition("Examples:")[0])


def unknown_flags(text):
    """Those that `text` gives to a subcommand that lacks them, up to the command that it runs."""
    uses = re.findall(rf"hangdog ({'|'.join(SUBCOMMANDS)}) ([^`|\n]*)", text)
    return [
        f"{subcommand} {flag}"
        for subcommand, rest in uses
        for flag in flags_in(re.split(r"(?:^| )-- |'", rest)[0]) - flags_of(subcommand)
    ]


@pytest.mark.quick
@pytest.mark.parametrize("page", manual.pages())
def test_a_page_gives_only_flags_that_exist(page):
    assert unknown_flags((ROOT / page).read_text()) == []


@pytest.mark.quick
@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_a_subcommand_has_examples_and_its_flags_are_in_the_manual(subcommand):
    examples = help_of(subcommand).partition("\nExamples:\n")[2]
    assert f"hangdog {subcommand}" in examples
    assert unknown_flags(examples) == []
    documented = flags_in(" ".join(path.read_text() for path in ROOT.glob("docs/*.md")))
    assert flags_of(subcommand) - documented <= {"--help"}


@pytest.mark.quick
def test_these_are_all_the_subcommands():
    listed = re.findall(r"^  ([a-z]+)  ", help_of(), re.MULTILINE)
    assert sorted(listed) == sorted(SUBCOMMANDS)


@pytest.mark.quick
def test_the_manual_has_the_metrics_that_are_served():
    def metrics_in(path):
        return set(re.findall(r"\bhangdog_job\w+", (ROOT / path).read_text()))

    assert metrics_in("docs/monitoring.md") == metrics_in("server/status/metrics.cc") != set()


# ---- Links ----


def leads_somewhere(link, source):
    name, _, anchor = link.partition("#")
    target = source.parent / name if name else source
    return target.exists() and (not anchor or anchor in manual.anchors(target))


@pytest.mark.quick
@pytest.mark.parametrize("page", manual.pages())
def test_the_links_of_a_page_lead_somewhere(page):
    assert [link for link in manual.links(page) if not leads_somewhere(link, ROOT / page)] == []


@pytest.mark.quick
def test_the_readme_links_to_every_page():
    linked = {link.partition("#")[0] for link in manual.links("README.md")}
    assert {page for page in manual.pages() if page.startswith("docs/")} <= linked


@pytest.mark.quick
def test_the_pages_that_the_code_names_exist():
    folders = [
        ".github",
        "cli",
        "client",
        "cmake",
        "common",
        "deploy",
        "examples",
        "proto",
        "scripts",
        "server",
        "tests",
    ]
    files = (path for name in folders for path in (ROOT / name).rglob("*") if path.is_file())
    broken = [
        f"{path}: {link}"
        for path in files
        if path.suffix != ".pyc"
        for link in re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", path.read_text(errors="replace"))
        if not leads_somewhere(link, ROOT / "README.md")
    ]
    assert broken == []
