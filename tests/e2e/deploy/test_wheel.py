"""The release wheel needs glibc 2.28 at most, by its symbols and in use."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from containers import CONFINED, TORCH_MOUNT, docker, import_image, prepared
from harness import ROOT, line_of

pytestmark = pytest.mark.wheel

EXAMPLE = ROOT / "examples/checkpoint_hang.py"
PYTHON = "/opt/torch/bin/python"
HANGDOG = "/opt/installed/hangdog/bin/hangdog"


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel") / "installed"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
    subprocess.check_call([*pip, folder, wheel])
    shutil.copy(Path(sys.executable).with_name("py-spy"), folder / "bin")
    return folder


@pytest.fixture(scope="module")
def glibc_2_28(engine, tmp_path_factory):
    """An image with nothing in it but that."""
    archive = tmp_path_factory.mktemp("glibc") / "image.tar"
    with tarfile.open(archive, "w") as tar:
        tar.add(prepared("HANGDOG_OLD_GLIBC") / "lib64", "lib64")
    return import_image(archive)


@pytest.fixture(params=["2.28", "2.31"])
def contain(request, installed, start, tmp_path):
    """contain(*command) runs it on glibc 2.28, and again on Debian 11."""
    image = request.getfixturevalue({"2.28": "glibc_2_28", "2.31": "debian_11"}[request.param])
    options = [
        *("run", "--rm", "--network=none", *CONFINED, f"--user={os.getuid()}", "--tmpfs=/tmp"),
        *(f"--volume={TORCH_MOUNT}", f"--volume={installed}:/opt/installed:ro"),
        *(f"--volume={tmp_path}:/job", "--workdir=/job", "--env=USER=trainer", image),
    ]
    version = "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))"
    assert docker(*options, PYTHON, "-c", version) == f"glibc {request.param}"
    return lambda *command: start("docker", *options, *command)


def test_auditwheel_finds_nothing_newer_than_the_tag(wheel):
    assert re.fullmatch(r"hangdog-[\d.]+-py3-none-manylinux_2_28_x86_64\.whl", wheel.name)
    report = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    report = " ".join(report.split())
    found = re.search(r'consistent with the following platform tag: "manylinux_2_(\d+)_', report)
    assert int(found[1]) <= 28
    # auditwheel would have put here any library that it had to add.
    assert not any(".libs/" in name for name in zipfile.ZipFile(wheel).namelist())


def test_it_carries_the_licences_of_what_is_linked_in(installed):
    (folder,) = installed.glob("*.dist-info/licenses/linked")
    link = ["ninja", "-C", ROOT / "build-release", "-t", "commands", "hangdog"]
    archives = re.findall(r"/usr/[^\s,]+\.a\b", subprocess.check_output(link, text=True))
    owners = subprocess.check_output(["dpkg-query", "--search", *archives], text=True)
    packages = {line.split(":")[0] for line in owners.splitlines()}
    assert "libgrpc++-dev" in packages
    for package in (
        *packages,
        "cpp-httplib",
        "libcli11-dev",
        "libutfcpp-dev",
        "nlohmann-json3-dev",
        "libstdc++-12-dev",
    ):
        assert "copyright" in (folder / f"{package}.txt").read_text().lower()
    assert "TERMS AND CONDITIONS" in (folder / "common-licenses/Apache-2.0").read_text()


def test_a_hang_is_caught_with_stacks(contain, tmp_path):
    shutil.copy(EXAMPLE, tmp_path)
    job = contain(HANGDOG, "run", "--report-dir=reports", "--", PYTHON, EXAMPLE.name, "--ranks=3")
    assert job.wait() == 124
    incident = job.verdict("mismatch", [0])
    assert incident["locations"][0]["line"] == line_of(EXAMPLE, "dist.barrier()")
    assert [p["source"] for p in incident["processes"] if p["role"] == "rank"] == ["attached"] * 3


def test_a_mistake_in_the_flags_is_thrown_and_caught(contain):
    job = contain(HANGDOG, "run", "--stall-after=soon", "--", "true")
    assert job.wait() == 125
    assert "--stall-after must be a time" in job.stderr


def test_each_library_loads(contain, installed):
    libraries = sorted(path.name for path in installed.glob("hangdog/lib/*.so"))
    needed = {"libhangdog_probe.so", "libhangdog_recorder.so", "libnccl-profiler-hangdog.so"}
    assert needed <= set(libraries)
    load = f"for name in {json.dumps(libraries)}: ctypes.CDLL('/opt/installed/hangdog/lib/' + name)"
    assert contain(PYTHON, "-c", f"import ctypes\n{load}").wait() == 0
