"""What the coordinator decides of restarts: for several hosts, for torchrun, and by progress."""

import json
import os
import re
import signal

import pytest

from harness import HANGDOG, PYTHON, SOON, WITH_PACKAGE, read_proc, wait_for

DIES_AFTER_FIVE_STEPS = """
attempt = int(os.environ["HANGDOG_RESTART_COUNT"])
model = plain_model()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
if os.path.exists("checkpoint"):
    model.load_state_dict(torch.load("checkpoint"))
torch.seed()
for step in range(5):
    model(torch.randn(4, 8)).sum().backward()
    optimizer.step()
if attempt < 2:
    torch.save(model.state_dict(), "checkpoint")
raise KeyError("label")
"""


@pytest.mark.every_torch
def test_equal_steps_are_progress_only_while_the_checkpoint_moves(train):
    job = train(DIES_AFTER_FIVE_STEPS, flags=("--restarts=9", "--summary=summary.json"))
    assert job.wait() == 1
    summary = json.loads((job.folder / "summary.json").read_text())
    assert [attempt["steps"] for attempt in summary["attempts"]] == [5] * 5
    assert "3 attempts in a row got no further (the last made 5 steps)" in job.stderr


def test_two_torchruns_restart_together_though_one_failed_before_they_met(
    start, serve, torch_script, tmp_path
):
    torch_script("""
    dist.init_process_group("gloo")
    for step in range(5):
        dist.barrier()
    say("finished in attempt", os.environ["HANGDOG_RESTART_COUNT"])
    """)
    coordinator = serve()
    torchrun = f"exec {PYTHON} -m torch.distributed.run --nnodes=2 --rdzv_backend=hangdog train.py"
    fails_once = (
        "[ $HANGDOG_RESTART_COUNT = 0 ] && { until [ -e go ]; do sleep 0.1; done; exit 3; }"
    )
    run = (HANGDOG, "run", *coordinator.flags("job"), "--restarts=1", "--", "sh", "-c")
    hosts = [start(*run, f"touch go; {torchrun}"), start(*run, f"{fails_once}; {torchrun}")]
    for host in hosts:
        assert host.wait() == 0
        assert host.stdout == "finished in attempt 1\n"
        assert "(restart 1 of 1), because the command exited with status 3" in host.stderr
        host.assert_nothing_left()
    assert "hangdog: ended the launcher" in hosts[0].stderr
    events = re.findall(
        r"in job job: (restarting|training has|the job has)", coordinator.job.stderr
    )
    assert events == ["restarting", "training has", "the job has"]


def test_a_host_that_is_brought_back_is_waited_for_across_a_restart_of_the_coordinator(
    start, serve, tmp_path
):
    coordinator = serve()

    def start_host(name, first_attempt):
        command = f"echo {name} $HANGDOG_RESTART_COUNT; [ $HANGDOG_RESTART_COUNT = 1 ] || "
        flags = (*coordinator.flags("job"), "--restarts=3")
        return start(HANGDOG, "run", *flags, "--", "sh", "-c", command + first_attempt)

    stays = start_host("a", "{ until [ -e fail ]; do sleep 0.1; done; false; }")
    dies = start_host("b", "sleep 600")
    stays.wait_for_output("a 0")
    dies.wait_for_output("b 0")
    # The agent first, or it would see the others go.
    for pid in (dies.agent_pid(), dies.pid):
        os.kill(pid, signal.SIGSTOP)
    dies.close()
    (tmp_path / "fail").touch()
    stays.wait_for_output("to come back")
    coordinator.kill()
    coordinator.start()

    back = start_host("b", "false")
    assert (stays.wait(), back.wait()) == (0, 0)
    assert (stays.stdout, back.stdout) == ("a 0\na 1\n", "b 1\n")
    assert stays.stderr.count("restarting the job") == 1
    assert "was lost" in stays.stderr


SPAWN = "import hangdog; hangdog.spawn(print, ('b',), restarts=3)"


@pytest.mark.parametrize("how", ["run", "run, and its agent dies", "spawn"])
def test_a_host_that_had_finished_is_brought_back_and_nothing_runs_again(
    start, serve, tmp_path, how
):
    coordinator = serve()
    run = (HANGDOG, "run", *coordinator.flags("job"), "--restarts=3", "--", "sh", "-c")
    stays = start(*run, "echo a; until [ -e finish ]; do sleep 0.1; done")
    stays.wait_for_output("a")
    dies = start(*run, "echo b")
    dies.wait_for_output("b")
    agent = dies.agent_pid()

    def sleeps():
        return int(re.search(rb"\nvoluntary_ctxt_switches:\s*(\d+)", read_proc(agent, "status"))[1])

    # By then it has polled many times, and so has reported the exit.
    enough = sleeps() + 50
    wait_for(lambda: sleeps() > enough, "the agent's polls")
    for pid in (agent, dies.pid):
        os.kill(pid, signal.SIGSTOP)
    dies.close()

    if how == "spawn":
        env = {**WITH_PACKAGE, "HANGDOG_COORDINATOR": coordinator.address, "HANGDOG_JOB": "job"}
        back = start(PYTHON, "-c", SPAWN, env=env)
    else:
        back = start(*run, "echo b")
    back.wait_for_output("has finished here already")
    if "dies" in how:
        os.kill(back.agent_pid(), signal.SIGKILL)
    (tmp_path / "finish").touch()
    assert (stays.wait(), back.wait()) == (0, 0)
    assert (stays.stdout, back.stdout) == ("a\n", "")


@pytest.mark.every_torch
def test_torchrun_meets_in_a_plain_run_even_after_it_was_killed(watch):
    worker = '[ "$HANGDOG_RESTART_COUNT" = 1 ] || kill -KILL $PPID; echo "of $WORLD_SIZE"'
    torchrun = ("torch.distributed.run", "--rdzv_backend=hangdog", "--rdzv_id=job", "--no_python")
    job = watch(PYTHON, "-m", *torchrun, "sh", "-c", worker, flags=("--restarts=1",))
    assert job.wait() == 0
    assert job.stdout == "of 1\n" * 2


def test_a_plain_run_can_hold_torchruns_own_restarts_and_a_second_torchrun(watch):
    torchrun = f"{PYTHON} -m torch.distributed.run --rdzv_backend=hangdog --rdzv_id=job"
    worker = "echo $TORCHELASTIC_RESTART_COUNT $MASTER_ADDR; [ -e ran ] || ! touch ran"
    twice = f"{torchrun} --max_restarts=1 --no_python sh -c '{worker}'; " * 2
    job = watch("sh", "-ec", twice)
    assert job.wait() == 0
    assert job.stdout == "0 127.0.0.1\n1 127.0.0.1\n0 127.0.0.1\n"


def test_the_store_that_torchrun_keeps_through_its_restarts_is_named(train):
    # Whether an old address does harm depends on the ports that gloo draws, so it takes several
    # attempts. This is torchrun's own agent, whose forks need not import torch again.
    source = """
    from torch.distributed.launcher import LaunchConfig, elastic_launch
    def worker():
        time.sleep(0.5 if os.environ["RANK"] == "0" else 0)
        dist.init_process_group("gloo")
        dist.barrier()
        os._exit(3)
    meeting = {"rdzv_backend": "c10d", "rdzv_endpoint": "127.0.0.1:0", "local_addr": "127.0.0.1"}
    config = LaunchConfig(1, 1, 2, run_id="job", max_restarts=60, start_method="fork", **meeting)
    elastic_launch(config, worker)()
    """
    job = train(source, flags=SOON)

    def find():
        return next((i for i in job.incidents() if "old addresses" in i["summary"]), None)

    incident = job.wait_for(find, "the store was named")
    assert (incident["kind"], incident["culprit_ranks"]) == ("rendezvous", [])
    assert "--rdzv-backend=hangdog" in incident["advice"][0]
    assert "could not connect" not in job.stderr
    assert "firewall" not in job.stderr
