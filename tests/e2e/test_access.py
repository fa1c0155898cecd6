"""What other users of the machine, and the network, get of a coordinator and of a run."""

import contextlib
import os
import re
import select
import shutil
import socket
import socketserver
import stat
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness import HANGDOG, PYTHON, ROOT, TIMEOUT_S, WITH_PACKAGE, clean_environment
from page import ANY_PORT, ask, page_key, page_link, page_url

# It has no account, and so no home.
OTHER_USER = 61234


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A new state folder for this user. Gives the path of the token that hangdog makes there."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    return tmp_path / "home/hangdog/token"


@pytest.fixture
def as_other_user():
    """The words that run a copy of hangdog as another user, and a folder that it can write."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        shutil.copy(HANGDOG, folder)
        os.chown(folder, OTHER_USER, OTHER_USER)
        ids = (f"--reuid={OTHER_USER}", f"--regid={OTHER_USER}", "--clear-groups")
        kept = (f"{name}={os.environ[name]}" for name in os.environ if name.endswith("SAN_OPTIONS"))
        yield ("setpriv", *ids, "env", "-i", "-C", folder, *kept, f"{folder}/hangdog"), Path(folder)
    Path(f"/tmp/.hangdog-token-{OTHER_USER}").unlink(missing_ok=True)


@pytest.fixture
def add(start):
    """add(address, key) gives a Job that adds 1 to a key for each line of its input."""
    source = (
        "import sys; from hangdog._rendezvous.channel import Channel\n"
        "channel = Channel(sys.argv[1], 'job')\n"
        "for _ in sys.stdin: print(channel.call('add', sys.argv[2], 1, timeout=120), flush=True)"
    )

    def start_adding(*words):
        options = {"env": WITH_PACKAGE, "stdin": subprocess.PIPE, "bufsize": 0}
        job = start(sys.executable, "-c", source, *words, **options)
        job.process.stdin.write(b"\n")
        return job

    return start_adding


def run(*argv):
    """The status, and all that it printed."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(argv, env=clean_environment(), timeout=TIMEOUT_S, **streams)
    return done.returncode, done.stdout


def listening(job):
    return job.wait_for(lambda: re.search(r"listening on (\S+)\n", job.stderr), "it listened")[1]


@contextlib.contextmanager
def recording_relay(address):
    """Gives an address that leads to `address`, and the bytes that have passed either way."""
    recorded = bytearray()

    class Pass(socketserver.BaseRequestHandler):
        def handle(self):
            target = ("127.0.0.1", int(address.rpartition(":")[2]))
            with contextlib.suppress(OSError), socket.create_connection(target) as onward:
                other = {self.request: onward, onward: self.request}
                while ready := select.select(list(other), [], [], TIMEOUT_S)[0]:
                    if not (data := ready[0].recv(1 << 16)):
                        return
                    recorded.extend(data)
                    other[ready[0]].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Pass) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{relay.server_address[1]}", recorded
        finally:
            relay.shutdown()


@pytest.mark.privileged
@pytest.mark.quick
def test_coordinator_is_closed_to_other_users(serve, watch, as_other_user):
    other, _ = as_other_user
    coordinator = serve(*ANY_PORT)
    there = ("--coordinator", coordinator.address)
    job = watch("sleep", "600", flags=coordinator.flags("private-name"))
    job.wait_for(lambda: "private-name" in run(HANGDOG, "status", *there)[1], "it was shown")
    assert run(HANGDOG, "ping", *there)[0] == 0
    for command in ("ping", "status", "dump"):
        status, text = run(*other, command, *there)
        assert (status, "needs a token" in text, "private-name" in text) == (1, True, False), text
    for path in ("", "api/jobs", "metrics"):
        assert ask(page_url(coordinator.job) + path).status == 401
    assert ask(page_link(coordinator.job)).status == 200


@pytest.mark.privileged
def test_a_run_is_closed_to_other_users_whatever_its_umask(watch, as_other_user):
    other, _ = as_other_user
    job = watch("sh", "-c", "echo $HANGDOG_RUN_DIR; sleep 600", flags=ANY_PORT, umask=0)
    job.wait_for(lambda: run(HANGDOG, "status", "--pid", str(job.pid))[0] == 0, "it was shown")
    folder = Path(job.wait_for(lambda: job.stdout, "its folder was printed").strip())
    assert any(path.is_socket() for path in folder.rglob("*"))
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    status, text = run(*other, "status", "--pid", str(job.pid))
    assert (status, "found no running job of yours" in text) == (1, True), text
    assert ask(f"{page_url(job)}metrics").status == 401
    assert ask(f"{page_url(job)}metrics", **page_key(job)).status == 200


@pytest.mark.privileged
def test_another_users_coordinator_on_the_port_is_told_nothing(start, add, as_other_user, home):
    other, folder = as_other_user
    theirs = listening(start(*other, "serve", "--listen=127.0.0.1:0", "--state-dir", folder / "s"))
    assert run(*other, "ping", "--coordinator", theirs)[0] == 0
    with recording_relay(theirs) as (address, recorded):
        client = add(address, "k" * 4000)
        assert (client.wait(), "needs a token" in client.stderr) == (1, True)
    # No call was made, even an encrypted one: the key alone is longer than all that has passed.
    assert 0 < len(recorded) < 4000
    assert home.read_bytes().strip() not in recorded


@pytest.mark.quick
def test_clients_may_start_first_and_outlast_a_restart(serve, add, home):
    coordinator = serve()
    coordinator.kill()
    home.unlink()
    client = add(coordinator.address, "n")
    client.wait_for(home.exists, "it had made the token")
    coordinator.start()
    client.wait_for_output("[b'1']")
    coordinator.kill()
    client.process.stdin.write(b"\n")
    coordinator.start()
    client.wait_for_output("[b'2']")
    assert stat.S_IMODE(home.stat().st_mode) == 0o600


@pytest.mark.quick
def test_processes_that_start_at_once_agree_on_one_token(start, home, tmp_path):
    jobs = [start(HANGDOG, "token", "--page-key", f"key-{number}") for number in range(8)]
    assert [job.wait() for job in jobs] == [0] * 8
    assert len({path.read_text() for path in tmp_path.glob("key-*")}) == 1
    assert list(home.parent.iterdir()) == [home]


@pytest.mark.quick
def test_an_own_token_that_is_damaged_or_open_to_others_is_not_used(serve, home):
    ping = (HANGDOG, "ping", "--coordinator", serve().address)
    home.chmod(0o644)
    assert run(*ping)[0] == 1
    home.chmod(0o600)
    assert run(*ping)[0] == 0
    home.write_text("")
    assert f"{home} holds no token; delete it" in run(*ping)[1]


@pytest.mark.parametrize("token", ["0123456789abcdef" * 4, "typed-by-a-person"])
def test_nothing_crosses_the_network_in_the_clear(serve, watch, script, tmp_path, token):
    (tmp_path / "token").write_text(token)
    coordinator = serve("--token-file", "token")
    source = """
        import sys, time, hangdog
        store = hangdog.Store(sys.argv[1])
        store.set("planted-key", "planted-value")
        def planted_function():
            print(store.get("planted-key").decode(), flush=True)
            time.sleep(600)
        planted_function()
    """
    with recording_relay(coordinator.address) as (address, recorded):
        flags = ("--coordinator", address, "--job=planted-job", "--token-file", tmp_path / "token")
        url = f"hangdog://{address}/planted-job"
        job = watch(PYTHON, script(source), url, flags=flags, env=WITH_PACKAGE)
        job.wait_for_output("planted-value")
        job.wait_for(lambda: "planted_function" in run(HANGDOG, "dump", *flags)[1], "it was dumped")
    assert recorded
    for secret in (token, "planted", "authorization"):
        assert secret.encode() not in recorded


@pytest.mark.quick
def test_a_page_key_opens_the_page_and_no_more(serve, watch, tmp_path):
    key = tmp_path / "key"
    assert run(HANGDOG, "token", "--page-key", key)[0] == 0
    bearer = {"Authorization": f"Bearer {key.read_text().strip()}"}
    coordinator = serve(*ANY_PORT)
    job = watch("sleep", "600", flags=ANY_PORT)
    for each in (coordinator.job, job):
        assert ask(f"{page_url(each)}metrics", **bearer).status == 200
    assert run(HANGDOG, "ping", "--coordinator", coordinator.address, "--token-file", key)[0] == 1
    # The key in a job's output opens that job's page alone.
    assert ask(f"{page_url(coordinator.job)}metrics", **page_key(job)).status == 401


# It asks from the address that it is given, and prints the status and the body.
ASK_FROM = """
    import http.client, socket, ssl, sys
    source, port, key, *ca = sys.argv[1:]
    link = http.client.HTTPConnection(source, int(port))
    link.sock = socket.create_connection((source, int(port)), source_address=(source, 0))
    if ca:
        tls = ssl.create_default_context(cafile=ca[0])
        link.sock = tls.wrap_socket(link.sock, server_hostname="hangdog")
    link.request("GET", "/api/jobs?" + key)
    response = link.getresponse()
    print(response.status, response.read().decode())
"""


@pytest.mark.privileged
@pytest.mark.parametrize("everywhere", ["0.0.0.0", "[::]"])
def test_the_page_leaves_this_machine_only_over_tls(start, script, tmp_path, everywhere):
    token, ca = tmp_path / "token", tmp_path / "ca.pem"
    assert run(HANGDOG, "token", token)[0] == 0
    assert run(HANGDOG, "token", "--certificate", ca, "--token-file", token)[0] == 0
    network = 'ip link set lo up && ip address add 10.0.0.1/32 dev lo && exec "$@"'
    flags = ("--state-dir=state", "--token-file", token, "--http", f"{everywhere}:0")
    namespace = ("unshare", "--map-root-user", "--net", "sh", "-c", network, "sh")
    server = start(*namespace, HANGDOG, "serve", *flags)
    link = urlsplit(page_link(server))
    assert link.scheme == "https"

    def ask_from(source, *trust):
        inside = ("nsenter", f"--target={server.pid}", "--user", "--net", "--preserve-credentials")
        asker = (sys.executable, script(ASK_FROM), source, str(link.port), link.query, *trust)
        return run(*inside, *asker)[1]

    assert ask_from("10.0.0.1").startswith("400 This port needs TLS; write https://")
    assert ask_from("10.0.0.1", ca).startswith('200 {"jobs"')
    assert ask_from("127.0.0.1").startswith('200 {"jobs"')


@pytest.mark.quick
def test_names_are_resolved_by_the_system_and_the_job_is_not_told_so(serve, watch):
    port = serve().address.rpartition(":")[2]
    # getaddrinfo reads this as 127.0.0.1, and gRPC's own resolver does not.
    there = ("--coordinator", f"127.1:{port}")
    assert run(HANGDOG, "ping", *there)[0] == 0
    job = watch("sh", "-c", 'echo "[$GRPC_DNS_RESOLVER]"', flags=(*there, "--job=job"))
    assert (job.wait(), job.stdout) == (0, "[]\n")


@pytest.mark.privileged
def test_the_slurm_script_finds_its_coordinator_and_leaves_no_token(start, script, tmp_path):
    (tmp_path / "bin").mkdir()
    for name, body in {
        "srun": 'shift; SLURMD_NODENAME=node0 exec "$@"',
        "torchrun": "for _ in $(seq 100); do hangdog ping && break; sleep 0.2; done\n"
        'echo "token at $HANGDOG_TOKEN_FILE"',
    }.items():
        script(f"#!/bin/sh\n{body}\n", f"bin/{name}").chmod(0o755)
    env = {
        "PATH": f"{tmp_path}/bin:{HANGDOG.parent}:{os.environ['PATH']}",
        "HOSTNAME": "slurms-name.invalid",
        **dict.fromkeys(("SLURM_JOB_ID", "SLURM_CPUS_PER_TASK", "SLURM_JOB_NUM_NODES"), "1"),
    }
    node = 'ip link set lo up && hostname localhost && exec bash "$0" train.py'
    job = start("unshare", "-rnu", "sh", "-c", node, ROOT / "deploy/slurm.sbatch", env=env)
    assert job.wait() == 0
    assert "is serving" in job.stdout
    token = Path(re.search("token at (.*)", job.stdout)[1])
    assert "hangdog-reports" not in token.parts
    assert not token.parent.exists()
