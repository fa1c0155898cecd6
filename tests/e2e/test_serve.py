"""The coordinator as a server: its start, its door and its limits. No torch is needed."""

import signal
import stat
import subprocess

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from channels import Fault, open_channel
from harness import HANGDOG, TIMEOUT_S

pytestmark = pytest.mark.quick


@pytest.fixture
def hangdog(start):
    def run(*arguments, **options):
        job = start(HANGDOG, *arguments, **options)
        return job.wait(), job.stdout + job.stderr

    return run


@pytest.fixture
def token(hangdog, tmp_path):
    assert hangdog("token", "token.txt")[0] == 0
    return tmp_path / "token.txt"


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """Two authorities, `ours` and `theirs`, each with a certificate that it has signed."""
    folder = tmp_path_factory.mktemp("pki")

    def make(name, *options):
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-nodes", "-subj", f"/CN={name}"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        curve = ["-pkeyopt", "ec_paramgen_curve:prime256v1"]
        subprocess.run([*command, *files, *curve, *options], cwd=folder, check=True)

    for name in ("ours", "theirs"):
        make(f"{name}-ca")
        signer = ("-CA", f"{name}-ca.pem", "-CAkey", f"{name}-ca.key")
        make(name, *signer, "-addext", "subjectAltName=IP:127.0.0.1")
    return folder


@pytest.fixture
def standard_client(hangdog, serve, token, tmp_path):
    """A channel to a coordinator, set up as the docs say, which sends the token or not."""
    address = serve("--token-file", token).address
    assert hangdog("token", "--certificate", "ca.pem", "--token-file", token)[0] == 0

    def connect(with_token=True):
        credentials = grpc.ssl_channel_credentials((tmp_path / "ca.pem").read_bytes())
        if with_token:
            bearer = grpc.access_token_call_credentials(token.read_text().strip())
            credentials = grpc.composite_channel_credentials(credentials, bearer)
        options = [("grpc.enable_http_proxy", 0), ("grpc.ssl_target_name_override", "hangdog")]
        return grpc.secure_channel(address, credentials, options)

    return connect


def identity(pki, name):
    return "--tls-cert", pki / f"{name}.pem", "--tls-key", pki / f"{name}.key"


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0", "127.0.0.1.invalid:0"])
def test_any_other_address_than_loopback_needs_a_token(hangdog, tmp_path, address):
    status, text = hangdog("serve", "--listen", address, "--state-dir", "state")
    assert status == 125
    assert "needs a token. Make one with: hangdog token" in text
    assert not (tmp_path / "state").exists()


def test_a_token_is_private_and_never_overwritten(hangdog, token):
    before = token.read_text()
    assert len(before.strip()) == 64
    assert stat.S_IMODE(token.stat().st_mode) == 0o600
    assert hangdog("token", token)[0] == 125
    assert token.read_text() == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_token_is_read_as_editors_save_it(hangdog, serve, token, tmp_path, encoding):
    coordinator = serve("--token-file", token)
    (tmp_path / "copy").write_bytes(f" {token.read_text().strip()}\r\n".encode(encoding))
    assert hangdog("ping", "--coordinator", coordinator.address, "--token-file", "copy")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("serve", "--listen", "29600"), "must be HOST:PORT"),
        (("serve", "--token-file", "nowhere"), "hangdog token FILE"),
        (("serve", "--token-file", "short"), "one word of 16 to"),
        (("serve", "--tls-cert", "short"), "--tls-cert and --tls-key together"),
        (("serve", "--tls-cert", "short", "--tls-key", "short"), "no certificate in short"),
        (("serve", "--listen", "127.0.0.1:0", "--state-dir", "short"), "another folder"),
        (("run", "--coordinator", "127.0.0.1:1", "--", "true"), "also give --job NAME"),
        (("run", "--job", "j" * 129, "--", "true"), "up to 128 bytes"),
        (("run", "--token-file", "nowhere", "--", "true"), "cannot read the token file"),
    ],
)
def test_bad_flags_name_the_fix(hangdog, tmp_path, arguments, advice):
    (tmp_path / "short").write_text("hunter2\n")
    status, text = hangdog(*arguments)
    assert (status, text.count("\n")) == (125, 1)
    assert advice in text
    assert "hunter2" not in text


def test_a_port_and_a_state_have_one_coordinator(hangdog, serve):
    first = serve()
    _, text = hangdog("serve", "--listen", first.address, "--state-dir", "other")
    assert "the port may be in use" in text
    _, text = hangdog("serve", "--listen", "127.0.0.1:0", "--state-dir", first.state_dir)
    assert "another coordinator is using it" in text


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.sanitized
def test_it_ends_in_good_order_with_streams_open(hangdog, serve, number):
    coordinator = serve()
    open_channel(coordinator).call("set", "k", "v", timeout=TIMEOUT_S)
    coordinator.job.process.send_signal(number)
    assert coordinator.job.wait() == 0
    status, text = hangdog("ping", "--coordinator", coordinator.address)
    assert status == 1
    assert "nothing listens there" in text


def test_standard_clients_find_health_and_reflection(standard_client):
    with standard_client() as channel:
        health = health_pb2_grpc.HealthStub(channel)
        request = health_pb2.HealthCheckRequest(service="hangdog.v1.RendezvousService")
        assert health.Check(request).status == health_pb2.HealthCheckResponse.SERVING
        assert next(health.Watch(request)).status == health_pb2.HealthCheckResponse.SERVING
        reflection = ProtoReflectionDescriptorDatabase(channel)
        assert "hangdog.v1.CoordinatorService" in reflection.get_services()
        file = reflection.FindFileContainingSymbol("hangdog.v1.RendezvousService")
        assert [method.name for method in file.service[0].method] == ["Call", "CallMany"]


def test_a_client_may_send_its_calls_one_to_a_message(standard_client):
    # Client "c" of job "j" counts the keys, in its first call.
    count = b"\x0a\x01j\x12\x01c\x18\x01\x82\x01\x00"
    with standard_client() as channel:
        call = channel.stream_stream("/hangdog.v1.RendezvousService/Call")
        assert list(call(iter([count]), timeout=60)) == [b"\x0a\x01c\x10\x01"]


def test_every_method_checks_the_token(standard_client, token):
    with standard_client() as channel:
        reflection = ProtoReflectionDescriptorDatabase(channel)
        methods = [
            f"/{name}/{method.name}"
            for name in reflection.get_services()
            for method in reflection.FindFileContainingSymbol(name).service[0].method
        ]
    methods.append("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo")
    assert len(methods) >= 6
    right = token.read_text().strip()
    with standard_client(with_token=False) as channel:
        for method in methods:
            for offered in (None, "", right[:-1], right + "0", right[::-1]):
                metadata = [] if offered is None else [("authorization", f"Bearer {offered}")]
                call = channel.stream_stream(method)(iter([b""]), TIMEOUT_S, metadata)
                with pytest.raises(grpc.RpcError) as refusal:
                    next(call)
                assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED, method


def test_a_wrong_token_is_refused_and_the_job_runs(watch, serve, token, tmp_path, monkeypatch):
    coordinator = serve("--token-file", token)
    (tmp_path / "wrong").write_text("0" * 64)
    flags = (*coordinator.flags("job"), "--token-file", "wrong")
    job = watch("sh", "-c", "read line; echo trained", flags=flags, stdin=subprocess.PIPE)
    job.wait_for_output(f"the coordinator at {coordinator.address} refused the token")
    job.process.stdin.close()
    assert (job.wait(), job.stdout) == (0, "trained\n")

    monkeypatch.setenv("HANGDOG_TOKEN_FILE", str(tmp_path / "wrong"))
    with pytest.raises(Fault, match="refused the token"):
        open_channel(coordinator).call("count")
    monkeypatch.setenv("HANGDOG_TOKEN_FILE", str(token))
    assert open_channel(coordinator).call("count") == [b"0"]


def test_tls(hangdog, serve, pki):
    ping = ("ping", "--coordinator", serve(*identity(pki, "ours")).address)
    assert hangdog(*ping, "--tls-ca", pki / "ours-ca.pem")[0] == 0
    status, text = hangdog(*ping, "--tls-ca", pki / "theirs-ca.pem")
    assert (status, "TLS failed" in text) == (1, True), text
    status, text = hangdog(*ping)
    assert (status, "give --tls-ca" in text) == (1, True), text


def test_mutual_tls(hangdog, serve, pki, monkeypatch):
    trust = ("--tls-ca", pki / "ours-ca.pem")
    coordinator = serve(*identity(pki, "ours"), *trust)
    ping = ("ping", "--coordinator", coordinator.address, *trust)
    assert hangdog(*ping, *identity(pki, "ours"))[0] == 0
    for offered in ((), identity(pki, "theirs")):
        status, text = hangdog(*ping, *offered)
        assert (status, "--tls-cert" in text) == (1, True), text

    for name, file in (("CA", "ours-ca.pem"), ("CERT", "ours.pem"), ("KEY", "ours.key")):
        monkeypatch.setenv(f"HANGDOG_TLS_{name}", str(pki / file))
    assert open_channel(coordinator).call("add", "n", 2, timeout=TIMEOUT_S) == [b"2"]


def test_a_key_that_is_not_the_certificates_is_refused(hangdog, pki):
    files = ("--tls-cert", pki / "ours.pem", "--tls-key", pki / "theirs.key")
    status, text = hangdog("serve", "--listen", "127.0.0.1:0", "--state-dir", "state", *files)
    assert (status, "--tls-key does not belong" in text) == (125, True), text


def test_limits_are_refused_even_with_no_coordinator(serve):
    coordinator = serve()
    channel = open_channel(coordinator)
    largest = b"v" * (8 << 20)
    channel.call("set", "k", largest, timeout=TIMEOUT_S)
    assert channel.call("get", "k", timeout=TIMEOUT_S) == [largest]
    with pytest.raises(Fault, match="an answer may carry 24 MB"):
        channel.call("get", *["k"] * 4, timeout=TIMEOUT_S)
    coordinator.kill()
    with pytest.raises(Fault, match="limit of 8 MB"):
        channel.call("set", "k", largest + b"v")
    with pytest.raises(Fault, match="limit of 4096"):
        channel.call("get", "k" * 4097)
    with pytest.raises(Fault, match="limit of 131072"):
        channel.join("ranks", "me", (131073, 131073))
    with pytest.raises(Fault, match="timed out: cannot reach the coordinator"):
        channel.call("count", timeout=0.1)
