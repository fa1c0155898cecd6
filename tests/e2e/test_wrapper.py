"""A command behaves under `hangdog run` as it does without."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import HANGDOG, read_proc, state_of, wait_for
from terminal import CTRL_C, CTRL_Z, PROMPT, Terminal

# Prints each signal with its sender, so that one sent twice shows. SIGUSR2 makes it exit.
LIST_SIGNALS = """
    import os, signal
    wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}
    signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
    print("ready", os.getppid(), flush=True)
    while (info := signal.sigwaitinfo(wanted)).si_signo != signal.SIGUSR2:
        sender = "hangdog" if info.si_pid == os.getppid() else "outside"
        print(signal.Signals(info.si_signo).name, "from", sender, flush=True)
"""

# Leaves a child in a session of its own, and exits when a line or the end comes on stdin.
LEAVE_A_DAEMON = """
    import subprocess, sys
    daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
    print(daemon.pid, "ready", flush=True)
    sys.stdin.readline()
"""


@pytest.fixture
def terminal(start):
    opened = Terminal(start)
    yield opened
    opened.close()


@pytest.mark.quick
def test_streams_and_arguments_pass_unchanged(watch):
    arguments = ["[a,b]", "", "--help", "--", "run", "two words", "$HOME"]
    program = 'cat; printf "<%s>" "$@"; echo complaint >&2'
    job = watch("sh", "-c", program, "sh", *arguments, stdin=subprocess.PIPE)
    job.process.communicate(b"typed\rover")
    assert job.wait() == 0
    assert job.stdout == "typed\nover" + "".join(f"<{word}>" for word in arguments)
    assert job.stderr.startswith("complaint\n")
    job.assert_nothing_left()


@pytest.mark.parametrize(
    ("program", "status"),
    [("exit 0", 0), ("exit 3", 3), ("kill -KILL $$", 137), ("kill -TERM $$", 143)],
)
def test_exit_status(start, program, status):
    assert start(HANGDOG, "run", "sh", "-c", program).wait() == status


def test_process_state_is_inherited(start, watch):
    def unusual_state():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
        os.close(0)

    commands = [
        ["grep", "-E", "^(Sig[BI]|Umask)", "/proc/self/status"],
        ["cat", "/proc/self/limits"],
        ["ls", "/proc/self/fd"],
    ]
    for command in commands:
        alone, watched = (run(*command, preexec_fn=unusual_state) for run in (start, watch))
        assert alone.wait() == watched.wait() == 0
        assert watched.stdout == alone.stdout


def test_only_its_own_variables_are_added(start, watch):
    jobs = [run("env", "-0", env={"PYTHONPATH": "/mine"}) for run in (start, watch)]
    assert [job.wait() for job in jobs] == [0, 0]
    alone, watched = (dict(e.split("=", 1) for e in job.stdout.split("\0")[:-1]) for job in jobs)
    changed = {name for name in {*alone, *watched} if alone.get(name) != watched.get(name)}
    assert changed == {"E2E_JOB", "HANGDOG_RUN_DIR", "NCCL_RAS_ADDR", "PYTHONPATH"}
    assert watched["PYTHONPATH"].endswith("/_boot:/mine")
    assert not Path(watched["HANGDOG_RUN_DIR"]).exists()


@pytest.mark.quick
@pytest.mark.parametrize(
    ("arguments", "variables", "status", "fix"),
    [
        (["run"], {}, 125, "hangdog run -- python train.py"),
        (["python", "train.py"], {}, 125, "hangdog run -- COMMAND"),
        (["run", "--stal-after=5", "true"], {}, 125, "hangdog run --help"),
        (["run", "--stall-after", "soon", "true"], {}, 125, "such as 10s"),
        (["run", "--abort-after", "0", "true"], {}, 125, "above zero"),
        (["run", "--busy-after", "--", "true"], {}, 125, "--busy-after"),
        (["run", "--busy-after"], {}, 125, "--busy-after needs a value"),
        (["token", "nowhere/token"], {}, 125, "a folder that you can write"),
        (["run", "--gpus-per-rank", "0", "true"], {}, 125, "from 1 up"),
        (["run", "true"], {"HANGDOG_STALL_AFTER": "5x"}, 125, "HANGDOG_STALL_AFTER"),
        (["run", "true"], {"HANGDOG_OBSERVE_ONLY": "maybe"}, 125, "1 or 0"),
        (["run", "--", "no-such\n\x1b[2Jprogram"], {}, 127, "spelling"),
        (["run", "--", "echo hello"], {}, 127, "without quotes"),
        (["run", "--", "train.py"], {}, 127, "python train.py"),
        (["run", "--", "./launch"], {}, 126, "chmod +x ./launch"),
    ],
)
def test_a_mistake_gets_one_line_with_its_fix(start, script, arguments, variables, status, fix):
    script("", name="train.py")
    script("", name="launch")
    job = start(HANGDOG, *arguments, env=variables)
    assert job.wait() == status
    (line,) = job.stderr.splitlines()
    assert line.startswith("hangdog: ") and fix in line and line.isprintable()
    assert job.stdout == ""
    job.assert_nothing_left()


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"])
@pytest.mark.parametrize(("send", "sender"), [(os.kill, "hangdog"), (os.killpg, "outside")])
def test_a_signal_arrives_once(watch, script, name, send, sender):
    job = watch(sys.executable, script(LIST_SIGNALS))
    job.wait_for_output("ready")
    send(job.pid, signal.Signals[name])
    job.wait_for_output(name)
    job.process.send_signal(signal.SIGUSR2)
    assert job.wait() == 0
    assert job.stdout.splitlines()[1:] == [f"{name} from {sender}"]
    assert "no longer watched" not in job.stderr


@pytest.mark.quick
@pytest.mark.sanitized
def test_sigterm_goes_to_the_command_alone(start, script):
    launcher = script("""
        import subprocess, time
        children = [subprocess.Popen(["sleep", "600"], start_new_session=new) for new in (0, 1)]
        print(*(child.pid for child in children), "ready", flush=True)
        time.sleep(600)
    """)
    # The bystander is in hangdog's process group, and is even its child.
    shell = 'sleep 600 & echo $!; exec "$@"'
    job = start("sh", "-c", shell, "sh", HANGDOG, "run", "--", sys.executable, launcher)
    job.wait_for_output("ready")
    job.process.terminate()
    assert job.wait() == 143
    assert set(job.pids()) == set(map(int, job.stdout.split()[:3]))


def test_a_daemon_of_a_healthy_command_is_left_alone(watch, script):
    job = watch(sys.executable, script(LEAVE_A_DAEMON))
    assert job.wait() == 0
    assert job.pids() == [int(job.stdout.split()[0])]


def test_a_hangup_under_nohup_changes_nothing(start, script):
    command = [HANGDOG, "run", "--", sys.executable, script(LEAVE_A_DAEMON)]
    job = start("nohup", *command, stdin=subprocess.PIPE)
    job.wait_for_output("ready")
    os.killpg(job.pid, signal.SIGHUP)
    job.process.communicate(b"\n")
    assert job.wait() == 0
    assert job.pids() == [int(job.stdout.split()[0])]


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_the_command_outlives_the_agent(watch, blow):
    job = watch("sh", "-c", "echo ready; read line; exit 7", stdin=subprocess.PIPE)
    job.wait_for_output("ready")
    os.kill(job.agent_pid(), blow)
    job.wait_for_output("no longer watched")
    job.process.communicate(b"\n")
    assert job.wait() == 7
    assert len(job.stderr.splitlines()) == 1
    job.assert_nothing_left()


def test_the_command_outlives_the_supervisor(watch):
    program = 'echo "$$ $HANGDOG_RUN_DIR ready"; read line; echo finished'
    job = watch("sh", "-c", program, stdin=subprocess.PIPE)
    job.wait_for_output("ready")
    command, folder, _ = job.stdout.split()
    job.process.kill()
    wait_for(lambda: job.pids() == [int(command)], "hangdog's other processes to end")
    assert not Path(folder).exists()
    job.process.communicate(b"\n")
    job.wait_for_output("finished")


def test_the_folder_of_a_run_killed_outright_is_swept_by_the_next(watch):
    jobs = [watch("sh", "-c", 'echo "$HANGDOG_RUN_DIR ready"; sleep 600') for _ in range(2)]
    for job in jobs:
        job.wait_for_output("ready")
    killed, live = (Path(job.stdout.split()[0]) for job in jobs)
    assert live.stat().st_mode & 0o777 == 0o700
    os.killpg(jobs[0].pid, signal.SIGKILL)
    jobs[0].assert_nothing_left()
    assert watch("true").wait() == 0
    assert live.exists() and not killed.exists()


def test_a_nested_run_only_runs_its_command(watch):
    job = watch(HANGDOG, "run", "--", "sh", "-c", "echo $PPID; exit 5")
    assert job.wait() == 5
    assert int(job.stdout) == job.pid


def test_a_broken_installation_runs_the_command_unwatched(watch, tmp_path):
    lone_copy = tmp_path / "hangdog"
    lone_copy.write_bytes(HANGDOG.read_bytes())
    lone_copy.chmod(0o755)
    job = watch("sh", "-c", 'echo "<$HANGDOG_RUN_DIR>"; exit 4', hangdog=lone_copy)
    assert job.wait() == 4
    assert job.stdout == "<>\n"
    (line,) = job.stderr.splitlines()
    assert "unwatched" in line


def test_the_command_has_the_terminal(terminal, script):
    program = script("""
        import os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGWINCH})
        print(all(map(os.isatty, (0, 1, 2))), os.tcgetpgrp(0) == os.getpgrp(), "ready")
        signal.sigwait({signal.SIGWINCH})
        print("columns:", os.get_terminal_size().columns)
    """)
    terminal.enter(HANGDOG, "run", "--", sys.executable, program)
    terminal.expect("True True ready")
    terminal.resize(30, 111)
    terminal.expect("columns: 111")
    assert terminal.exit_status() == 0


def test_ctrl_c_arrives_once(terminal, script):
    terminal.enter(HANGDOG, "run", "--", sys.executable, script(LIST_SIGNALS))
    terminal.expect("ready")
    supervisor = int(terminal.expect("\n"))
    terminal.type(CTRL_C)
    terminal.expect("SIGINT from outside")
    os.kill(supervisor, signal.SIGUSR2)
    assert "SIGINT" not in terminal.expect(PROMPT)


def test_ctrl_c_leaves_a_process_in_another_session_alone(terminal, script):
    terminal.enter(HANGDOG, "run", "--", sys.executable, script(LEAVE_A_DAEMON))
    daemon = int(terminal.expect(" ready").split()[-1])
    terminal.type(CTRL_C)
    assert terminal.exit_status() == 130
    assert set(terminal.shell.pids()) == {terminal.shell.pid, daemon}


def test_closing_the_terminal_ends_the_command_and_hangdog(terminal, script):
    terminal.enter(HANGDOG, "run", "--", sys.executable, script(LEAVE_A_DAEMON))
    daemon = int(terminal.expect(" ready").split()[-1])
    terminal.close()
    wait_for(lambda: terminal.shell.pids() == [daemon], "all but the daemon to end")


def test_pdb_works_and_survives_ctrl_c(terminal, script):
    program = script("answer = 6 * 7\nbreakpoint()\nprint('went on')")
    terminal.enter(HANGDOG, "run", "--", sys.executable, program)
    terminal.expect("(Pdb)")
    terminal.type(CTRL_C)
    terminal.expect("KeyboardInterrupt")
    terminal.expect("(Pdb)")
    terminal.type("p answer\n")
    terminal.expect("42")
    terminal.type("continue\n")
    terminal.expect("went on")
    assert terminal.exit_status() == 0


def test_ctrl_z_and_fg(terminal, script):
    program = script("import os; print('pid', os.getpid()); print(input().upper())")
    terminal.enter(HANGDOG, "run", "--", sys.executable, program)
    terminal.expect("pid ")
    command = int(terminal.expect("\n"))
    terminal.type(CTRL_Z)
    terminal.expect("Stopped")
    terminal.expect(PROMPT)
    wait_for(lambda: state_of(command) == "T", "the command to stop")
    terminal.enter("fg")
    wait_for(lambda: state_of(command) != "T", "the command to go on")
    terminal.type("back again\n")
    assert "no longer watched" not in terminal.expect("BACK AGAIN")
    assert terminal.exit_status() == 0
    assert read_proc(command, "stat") == b""
