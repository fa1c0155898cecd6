"""The page's port, as programs and careless users meet it, and `hangdog report --html`."""

import contextlib
import http.server
import json
import select
import socket
import ssl
import subprocess
import threading
from urllib.parse import urlsplit

import pytest

from harness import HANGDOG, PYTHON, ROOT, TIMEOUT_S
from page import ANY_PORT, ask, page_key, page_link, page_url

FORMAT_1 = (ROOT / "tests/server/render/format-1.json").read_text()


@pytest.fixture
def token(tmp_path):
    path = tmp_path / "token.txt"
    subprocess.run([HANGDOG, "token", path], check=True)
    return path


def bearer(token):
    return {"Authorization": f"Bearer {token.read_text().strip()}"}


def certificate(folder, name="IP:127.0.0.1"):
    """Self-signed, with its key."""
    cert, key = folder / "cert.pem", folder / "key.pem"
    subject = ("-subj", "/CN=test", "-addext", f"subjectAltName={name}")
    new_key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key)
    subprocess.run(["openssl", "req", "-x509", *subject, *new_key, "-out", cert], check=True)
    return cert, key


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), TIMEOUT_S)


@pytest.mark.quick
def test_key_and_origin_are_checked(serve):
    job = serve(*ANY_PORT).job
    url, key = page_url(job), page_key(job)
    assert json.loads(ask(f"{url}api/jobs", **key).text) == {"jobs": []}
    accept = (
        "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.3,*/*;q=0.2"
    )
    metrics = ask(f"{url}metrics", Accept=accept, **key)
    assert metrics.getheader("Content-Type").startswith("text/plain; version=0.0.4")
    assert ask(url).getheader("X-Frame-Options") == "DENY"
    assert ask(url, "HEAD").text == ""
    assert "hangdog token --page-key" in ask(f"{url}metrics").text
    assert ask(f"{url}api/stacks", "POST", Origin="http://other.test", **key).status == 403
    assert ask(f"{url}api/stacks", "POST", Origin=url[:-1], **key).status == 404


def test_the_token_guards_a_run_too(watch, token):
    url = page_url(watch("sleep", "600", flags=(*ANY_PORT, "--token-file", token)))
    assert ask(f"{url}metrics").status == 401
    assert ask(f"{url}metrics", Authorization="Bearer wrong").status == 401
    assert ask(f"{url}metrics", **bearer(token)).status == 200


def test_a_run_lets_an_open_page_see_its_end(watch):
    job = watch("sh", "-c", "until [ -e go ]; do sleep 0.05; done", flags=ANY_PORT)
    url = page_url(job)

    def states():
        jobs = json.loads(ask(f"{url}api/jobs", Referer=url, **page_key(job)).text)["jobs"]
        return [each["state"] for each in jobs]

    job.wait_for(lambda: states() == ["starting"], "the job was listed")
    (job.folder / "go").touch()
    job.wait_for(lambda: states() == ["ended"], "the page saw the end")
    assert job.wait() == 0


def test_a_run_shows_the_coordinator_that_it_joined(serve, watch):
    job = watch("sleep", "600", flags=(*ANY_PORT, *serve().flags("elsewhere")))
    url, key = page_url(job), page_key(job)
    job.wait_for(lambda: "elsewhere" in ask(f"{url}api/jobs", **key).text, "the job was listed")


@pytest.mark.parametrize("mutual", [False, True])
def test_tls(serve, token, tmp_path, mutual):
    cert, key = certificate(tmp_path)
    flags = ["--token-file", token, "--tls-cert", cert, "--tls-key", key]
    url = page_url(serve(*ANY_PORT, *flags, *(["--tls-ca", cert] if mutual else [])).job)
    assert url.startswith("https://")
    tls = ssl.create_default_context(cafile=cert)
    if mutual:
        with pytest.raises(OSError):
            ask(f"{url}metrics", tls=tls, **bearer(token))
        tls.load_cert_chain(cert, key)
    assert ask(f"{url}metrics", tls=tls, **bearer(token)).status == 200
    assert ask(f"{url}metrics", tls=tls).status == 401
    assert ask(f"{url}metrics", **bearer(token)).status == 400


def test_a_certificate_is_sent_with_its_chain(serve, tmp_path):
    def issue(name, issuer=None):
        cert, key = tmp_path / f"{name}.pem", tmp_path / f"{name}.key"
        new_key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key)
        names = ("-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1")
        signer = ("-CA", issuer[0], "-CAkey", issuer[1]) if issuer else ()
        usage = ("-addext", "keyUsage=digitalSignature,keyCertSign")
        subprocess.run(
            ["openssl", "req", "-x509", *names, *usage, *new_key, *signer, "-out", cert], check=True
        )
        return cert, key

    root = issue("root")
    middle = issue("middle", root)
    cert, key = issue("leaf", middle)
    cert.write_text(cert.read_text() + middle[0].read_text())
    job = serve(*ANY_PORT, "--tls-cert", cert, "--tls-key", key).job
    tls = ssl.create_default_context(cafile=root[0])
    assert ask(f"{page_url(job)}metrics", tls=tls, **page_key(job)).status == 200


def test_a_token_may_look_like_an_escape(serve, token):
    token.write_text("a-token-with-%41-in-it")
    url = page_url(serve(*ANY_PORT, "--token-file", token).job)
    assert ask(f"{url}metrics", **bearer(token)).status == 200


class Hook(http.server.BaseHTTPRequestHandler):
    """A webhook's server, or a proxy that leads every tunnel to `server.tunnel_to`."""

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.requests.append(self)
        self.send_response(204, self.server.reason)
        self.end_headers()

    def do_CONNECT(self):
        self.server.requests.append(self)
        self.send_response(200)
        self.end_headers()
        with socket.create_connection(self.server.tunnel_to) as far, contextlib.suppress(OSError):
            other = {self.connection: far, far: self.connection}
            while ready := select.select(list(other), [], [], TIMEOUT_S)[0]:
                if not (data := ready[0].recv(65536)):
                    break
                other[ready[0]].sendall(data)


@contextlib.contextmanager
def hook_server(cert=None, key=None, reason=None):
    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.requests, server.reason = [], reason
        if cert:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(cert, key)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def post_an_incident(watch, url, env):
    """Returns what hangdog has printed."""
    failure = "import torch; raise RuntimeError('CUDA out of memory. Tried to allocate 2.00 GiB')"
    job = watch(PYTHON, "-c", failure, flags=("--webhook", url), env=env)
    job.wait()
    return job.stderr


@pytest.mark.parametrize(
    ("address", "trusted", "delivered"),
    [("127.0.0.1", True, True), ("127.0.0.1", False, False), ("127.0.0.2", True, False)],
    ids=["trusted", "unknown-authority", "another-host"],
)
def test_an_https_webhook_checks_the_certificate(watch, tmp_path, address, trusted, delivered):
    cert, key = certificate(tmp_path, f"IP:{address}")
    with hook_server(cert, key) as hook:
        env = {"SSL_CERT_FILE": str(cert)} if trusted else {}
        stderr = post_an_incident(watch, f"https://127.0.0.1:{hook.server_port}/hook", env)
    assert any("gpu_out_of_memory" in post.body for post in hook.requests) == delivered
    assert ("is not trusted" in stderr) != delivered


@pytest.mark.parametrize("name", ["chat.test", "other.test"])
def test_a_tunnel_checks_the_name_and_keeps_the_two_passwords_apart(watch, tmp_path, name):
    cert, key = certificate(tmp_path, f"DNS:{name}")
    with hook_server(cert, key) as hook, hook_server() as proxy:
        proxy.tunnel_to = hook.server_address
        env = {
            "SSL_CERT_FILE": str(cert),
            "https_proxy": f"http://p:1@127.0.0.1:{proxy.server_port}",
            "no_proxy": "unused.test",
        }
        stderr = post_an_incident(watch, "https://h:2@chat.test/hook?sig=%2F%20", env)

    def seen(server):
        names = ("Proxy-Authorization", "Authorization")
        return [(each.path, *map(each.headers.get, names)) for each in server.requests]

    assert seen(proxy) == [("chat.test:443", "Basic cDox", None)]
    if name == "chat.test":
        assert seen(hook) == [("/hook?sig=%2F%20", None, "Basic aDoy")]
    else:
        assert not hook.requests
        assert "is not trusted" in stderr


def test_an_endless_status_line_fails_only_the_webhook(watch):
    with hook_server(reason="x" * 60_000) as hook:
        stderr = post_an_incident(watch, f"http://127.0.0.1:{hook.server_port}/", {})
    assert "--webhook failed for incident 1: no answer" in stderr
    assert "no longer watched" not in stderr


@pytest.mark.sanitized
def test_idle_and_broken_clients_lock_nobody_out(serve):
    coordinator = serve(*ANY_PORT)
    url = page_url(coordinator.job)
    with contextlib.ExitStack() as idle:
        for _ in range(200):
            idle.enter_context(connect(url)).sendall(b"GET / HT")
        with connect(url) as broken:
            broken.sendall(b"\x00\xff nonsense\r\n\r\n")
            assert broken.recv(100).startswith(b"HTTP/1.1 400")
        assert ask(url, Cookie="x" * 100_000).status == 413
        assert ask(page_link(coordinator.job)).status == 200
        assert coordinator.job.stop() == 0


def test_without_its_port_a_job_runs_and_a_coordinator_does_not(watch, start):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flag = f"--http=127.0.0.1:{taken.getsockname()[1]}"
        job = watch("sh", "-c", "echo trained; exit 7", flags=[flag])
        assert (job.wait(), job.stdout) == (7, "trained\n")
        assert "give --http another address or port" in job.stderr
        refused = start(HANGDOG, "serve", "--listen=127.0.0.1:0", "--state-dir=state", flag)
        assert refused.wait() == 125
        assert "give --http another address or port" in refused.stderr


@pytest.mark.parametrize(
    ("address", "fix"), [("0.0.0.0:0", "needs a token"), ("8080", "must be HOST:PORT")]
)
def test_an_open_or_malformed_address_is_refused(start, watch, address, fix):
    for job in (
        start(HANGDOG, "serve", "--listen=127.0.0.1:0", "--state-dir=state", "--http", address),
        watch("echo", "trained", flags=("--http", address)),
    ):
        assert (job.wait(), job.stdout) == (125, "")
        assert fix in job.stderr


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (FORMAT_1[:500], "damaged"),
        (FORMAT_1.replace('"format_version": 1', '"format_version": 2'), "upgrade hangdog"),
    ],
    ids=["damaged", "newer"],
)
def test_a_file_that_cannot_be_read_gives_no_page(start, tmp_path, content, error):
    (tmp_path / "incident-001.json").write_text(content)
    job = start(HANGDOG, "report", "--html", "incident-001.json")
    assert (job.wait(), job.stdout) == (125, "")
    assert error in job.stderr
