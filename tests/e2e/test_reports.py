"""Reports and alerts: no secret in them, and no folder or proxy in their way."""

import contextlib
import http.server
import json
import os
import re
import ssl
import subprocess
import threading
import time
from pathlib import Path

import pytest

from coordinator import Coordinator
from harness import HANGDOG, PYTHON, read_proc

MISMATCH = "launch(lambda rank: dist.barrier() if rank else dist.all_reduce(torch.ones(1)))"
VERDICT = "hangdog: fatal: rank 0 called all_reduce"
# A mount whose server never answers.
DEAD_MOUNT = """
    exec 3<>/dev/fuse
    mount -icn -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 dead "$1"
    echo mounted
    exec sleep infinity
"""
LEAKY = '''
    def worker(rank):
        os.environ["LATE_TOKEN"] = "MADEUP-late"
        if rank == 1:
            note = """
                MADEUP-above



                MADEUP-within"""
            headers = {"Authorization": f"Bearer MADEUP-{rank}"}; auth = ("me", b"MADEUP")
            url = "https://me:MADEUP@example.test/x?Signature=MADEUP"  # password MADEUP
            raise RuntimeError(f"403: {url} hf_{'MADEUP' * 5} " + os.environ["DB_PASSWORD"]
                               + " " + os.environ["LATE_TOKEN"])
        dist.barrier()
    launch(worker)
'''


class Hook(http.server.BaseHTTPRequestHandler):
    """A webhook, and a proxy that is itself the far end of each tunnel."""

    def do_CONNECT(self):
        self.server.tunnels.append((self.path, self.headers["Proxy-Authorization"]))
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            Hook(inner, self.client_address, self.server)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posts.append((self.path, self.headers["Proxy-Authorization"], body))
        self.server.times.append(time.monotonic())
        waits = self.server.waits
        self.send_response(429 if waits else 204)
        if waits:
            self.send_header("Retry-After", waits.pop())
        self.end_headers()


@pytest.fixture
def hook():
    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.tunnels, server.posts, server.times, server.waits = [], [], [], []
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def mount_dead(machine, folder):
    folder.mkdir(parents=True)
    machine.start("sh", "-ec", DEAD_MOUNT, "sh", folder).wait_for_output("mounted")


def saved_instead(machine, stderr):
    """The incident that the verdict names, which must be in a private temporary folder."""
    assert "it does not answer" in stderr
    path = machine.path(re.search(r"Stacks and history: (/tmp/\S+)", stderr)[1])
    assert path.parent.stat().st_mode & 0o777 == 0o700
    return json.loads(path.with_suffix(".json").read_text())


def test_a_mismatch_is_printed_and_ended_while_the_report_folder_hangs(
    machine, torch_script, tmp_path
):
    mount_dead(machine, tmp_path / "reports")
    flags = ("--report-dir=reports", "--on-incident", 'cp "$1" told.json')
    job = machine.start(HANGDOG, "run", *flags, "--", PYTHON, torch_script(MISMATCH))
    assert job.wait() == 124
    assert VERDICT in job.stderr
    assert "no longer watched" not in job.stderr
    assert saved_instead(machine, job.stderr)["kind"] == "mismatch"
    assert json.loads((tmp_path / "told.json").read_text())["kind"] == "mismatch"
    job.assert_nothing_left()


def test_a_mismatch_is_printed_and_ended_while_the_working_folder_hangs(
    machine, script, torch_script, tmp_path
):
    (tmp_path / "work").mkdir()
    server = script(Path(__file__).with_name("dead_mount.py").read_text(), "dead_mount.py")
    machine.start(PYTHON, server, "work").wait_for_output("mounted")
    command = ("env", "-C", tmp_path, PYTHON, torch_script(MISMATCH))
    job = machine.start("env", "-C", "work", HANGDOG, "run", "--", *command)
    assert job.wait() == 124
    assert VERDICT in job.stderr
    assert saved_instead(machine, job.stderr)["kind"] == "mismatch"


def test_a_coordinator_goes_on_while_its_report_folder_hangs(
    machine, torch_script, tmp_path, monkeypatch
):
    # To look for leaks at exit, ASan waits for every thread to stop, and one here cannot.
    monkeypatch.setenv("ASAN_OPTIONS", os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=0")
    mount_dead(machine, tmp_path / "state/reports")
    coordinator = Coordinator(machine.start, tmp_path / "state", ())
    run = (HANGDOG, "run", *coordinator.flags("bert"), "--")
    job = machine.start(*run, PYTHON, torch_script(MISMATCH))
    assert job.wait() == 124
    assert coordinator.job.stop() == 0
    assert saved_instead(machine, coordinator.job.stderr)["kind"] == "mismatch"


def test_a_mismatch_is_saved_and_ended_while_stderr_hangs(watch, torch_script):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writer, bytes(4096))
    os.set_blocking(writer, True)
    with open(reader), open(writer, "w") as full:
        quiet = ("sh", "-c", 'exec "$@" 2>/dev/null', "sh")
        job = watch(*quiet, PYTHON, torch_script(MISMATCH), stderr=full)
        assert job.wait() == 124
    assert job.incidents()[0]["kind"] == "mismatch"


@pytest.mark.sanitized
def test_secrets_stay_out_of_reports(train, serve, hook):
    coordinator = serve("--webhook", f"http://{hook.address}/")
    job = train(LEAKY, flags=coordinator.flags("bert"), env={"DB_PASSWORD": "MADEUP-early"})
    incident = job.verdict("rank_crashed", [1])
    job.wait()
    assert coordinator.job.stop() == 0
    assert "RuntimeError: 403: https://(hidden)@example.test/x?(hidden)" in incident["summary"]
    assert 'auth = ("...", b"...")' in "".join(incident["sources"][0]["lines"])
    reports = [job.reports, *job.reports.iterdir(), *coordinator.state_dir.glob("reports/*/*")]
    for path in (*reports, *coordinator.state_dir.iterdir()):
        assert path.is_dir() or b"MADEUP" not in path.read_bytes(), path
    assert [path for path in reports if path.stat().st_mode & 0o077] == []
    assert "MADEUP" not in coordinator.job.stderr
    alert = hook.posts[0][2]
    assert re.search(r"rank 1 raised RuntimeError at train\.py:\d+ in worker$", alert["text"])
    assert "example.test" not in json.dumps(alert)


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_secrets_stay_out_of_explain(start, tmp_path, flags):
    (tmp_path / "log").write_text(
        "[rank1]: Traceback (most recent call last):\n"
        '[rank1]:   File "train.py", line 3, in <module>\n'
        "[rank1]: ValueError: bad https://me:MADEUP@host/a, MADEUP-1 or token=MADEUP\n"
    )
    job = start(HANGDOG, "explain", *flags, "log", env={"HF_TOKEN": "MADEUP-1"})
    assert job.wait() == 0
    assert "ValueError" in job.stdout
    assert "@host/a" in job.stdout
    assert "MADEUP" not in job.stdout


def test_secrets_from_arguments_and_numbered_variables_stay_out_of_reports(watch):
    crash = """if True:
        import os, re, sys, torch
        given = " ".join([*sys.argv[1:], os.environ["HF_TOKEN_2"], os.environ["DATABASE_URL"]])
        words = re.findall(r"(?:MADEUP|kept)\\w+", given)
        raise RuntimeError("CUDA out of memory " + " ".join(words))
    """
    arguments = ("--api-key", "MADEUP1", "hub.token=MADEUP2", "--token-file", "kept_file1")
    env = {"HF_TOKEN_2": "MADEUP3", "DATABASE_URL": "postgres://me:MADEUP4@db/kept_name2"}
    job = watch(PYTHON, "-c", crash, *arguments, env=env)
    job.wait()
    report = json.dumps(job.incidents())
    assert "MADEUP" not in report
    assert "(hidden) (hidden) kept_file1 (hidden) (hidden) kept_name2" in report


def test_hooks_are_not_shown_in_ps(watch, serve):
    flags = ("--webhook", "http://127.0.0.1:1/MADEUP", "--on-incident=echo MADEUP")
    coordinator = serve(*flags)
    job = watch("sh", "-c", "echo started; exec sleep 600", flags=flags)
    job.wait_for_output("started")

    def hidden(pid):
        words = read_proc(pid, "cmdline")
        return b"--webhook" in words and b"MADEUP" not in words

    assert hidden(coordinator.job.pid)
    assert hidden(job.pid)
    job.wait_for(lambda: hidden(job.agent_pid()), "the agent to hide its flags")


def alert(watch, url, env):
    proxies = {name: "" for name in os.environ if name.lower().endswith("_proxy")}
    crash = "import torch; raise RuntimeError('CUDA out of memory')"
    job = watch(PYTHON, "-c", crash, flags=("--webhook", url), env={**proxies, **env})
    job.wait()
    assert "--webhook" not in job.stderr


def test_an_https_alert_goes_through_the_proxy_in_its_services_form(watch, hook, tmp_path):
    host, cert, key = "chat.googleapis.com", tmp_path / "cert.pem", tmp_path / "key.pem"
    subject = ("-subj", "/CN=test", "-addext", f"subjectAltName=DNS:{host}")
    new_key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key)
    subprocess.run(["openssl", "req", "-x509", *new_key, *subject, "-out", cert], check=True)
    hook.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    hook.tls.load_cert_chain(cert, key)
    env = {"HTTPS_PROXY": f"http://me:p%40ss@{hook.address}", "SSL_CERT_FILE": str(cert)}
    alert(watch, f"https://{host}/v1/spaces/a/messages?key=b", env)
    assert hook.tunnels == [(f"{host}:443", "Basic bWU6cEBzcw==")]
    ((path, credentials, body),) = hook.posts
    assert (path, credentials, list(body)) == ("/v1/spaces/a/messages?key=b", None, ["text"])


def test_an_http_alert_goes_through_the_proxy_and_waits_as_it_is_told(watch, hook):
    hook.waits = ["3"]
    alert(watch, "http://hooks.test/a", {"http_proxy": f"me:p%40ss@{hook.address}"})
    assert [post[:2] for post in hook.posts] == [("http://hooks.test/a", "Basic bWU6cEBzcw==")] * 2
    assert hook.times[1] - hook.times[0] >= 3
