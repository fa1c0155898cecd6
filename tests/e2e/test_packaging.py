"""Each way to install hangdog gives one that works away from the checkout."""

import email
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from harness import HANGDOG, PYTHON, ROOT, clean_environment

BUILD = HANGDOG.parents[3]
EXAMPLE = ROOT / "examples/checkpoint_hang.py"

pytestmark = pytest.mark.packaging


def run(*argv, **variables):
    argv = [str(word) for word in argv]
    return subprocess.check_output(argv, env={**clean_environment(), **variables}, text=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    # With the same settings, in a folder beside the first, ccache has every object already.
    names = "CMAKE_CXX_(?:COMPILER|COMPILER_LAUNCHER|FLAGS_RELEASE)|HANGDOG_WERROR"
    settings = re.findall(rf"^({names}):\w+=(.+)$", (BUILD / "CMakeCache.txt").read_text(), re.M)
    options = [f"--config-settings=cmake.define.{name}={value}" for name, value in settings]
    folder = tmp_path_factory.mktemp("wheel")
    build = BUILD.with_name(BUILD.name + "-wheel")
    try:
        run(
            *(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT),
            *(f"--config-settings=build-dir={build}", *options),
            CCACHE_BASEDIR=str(ROOT),
            CCACHE_NOHASHDIR="1",
        )
    finally:
        shutil.rmtree(build, ignore_errors=True)
    (path,) = folder.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def venv(wheel, tmp_path_factory):
    """The scripts folder of a new environment that holds the wheel, and no torch."""
    folder = tmp_path_factory.mktemp("with space") / "venv"
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/python", "-m", "pip", "install", wheel)
    return folder / "bin"


def verdict_on_example(watch, hangdog, env=None):
    job = watch(PYTHON, EXAMPLE, "--ranks=3", hangdog=hangdog, env=env)
    assert job.wait() == 124
    job.assert_nothing_left()
    (incident,) = job.incidents()
    assert (incident["kind"], incident["culprit_ranks"]) == ("mismatch", [0])
    return incident


@pytest.fixture
def metadata(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("/METADATA"))
        return email.message_from_bytes(archive.read(name))


def test_the_demo_works_in_a_new_checkout(start, tmp_path):
    # With the same settings, ccache has every object already.
    shutil.copytree(ROOT, tmp_path / "clone", ignore=shutil.ignore_patterns(".git", "build*"))
    names = ("HANGDOG_CACHE_DIR", "HANGDOG_WERROR")
    job = start("clone/scripts/demo", env={name: os.environ.get(name, "") for name in names})
    assert job.wait(timeout=1800) == 0
    assert "hangdog: fatal: rank 0 called barrier where ranks 1-3 called all_reduce" in job.stderr


def test_the_page_on_pypi_says_how_to_install_and_has_no_dead_link(metadata):
    assert "pip install hangdog\n" in metadata.get_payload()
    assert re.findall(r"\]\((?!https://).*?\)", metadata.get_payload()) == []


def test_one_wheel_serves_every_python_and_does_not_need_torch(wheel, metadata):
    assert re.fullmatch(r"hangdog-[\d.]+-py3-none-linux_\w+\.whl", wheel.name)
    assert [re.match(r"[\w-]+", need)[0] for need in metadata.get_all("Requires-Dist")] == [
        "py-spy"
    ]
    assert metadata["Requires-Python"] == ">=3.8"
    assert run(HANGDOG, "--version") == f"hangdog {metadata['Version']}\n"


def test_the_installed_executable_is_stripped_and_needs_only_the_c_library(venv):
    (executable,) = venv.parent.glob("lib/*/site-packages/hangdog/bin/hangdog")
    contents = run("readelf", "--dynamic", "--sections", executable, LC_ALL="C")
    needed = re.findall(r"Shared library: \[(.*)\]", contents)
    assert {name for name in needed if not name.startswith("ld-")} <= {"libc.so.6", "libm.so.6"}
    assert ".symtab" not in contents


def test_the_wheel_gives_a_verdict_with_its_own_py_spy(watch, venv):
    env = {"PATH": "/usr/bin:/bin", "HANGDOG_PY_SPY": ""}
    incident = verdict_on_example(watch, venv / "hangdog", env)
    assert {p["source"] for p in incident["processes"] if p["role"] == "rank"} == {"attached"}


def test_py_spy_is_found_in_an_environment_below(watch, wheel, venv, tmp_path):
    """As below a venv that was made with --system-site-packages."""
    upper = tmp_path / "upper"
    run(sys.executable, "-m", "venv", upper)
    run(upper / "bin/python", "-m", "pip", "install", "--no-deps", wheel)
    (packages,), (below,) = (each.glob("lib/*/site-packages") for each in (upper, venv.parent))
    (packages / "below.pth").write_text(str(below))
    env = {"PATH": "/usr/bin:/bin", "HANGDOG_PY_SPY": ""}
    incident = verdict_on_example(watch, upper / "bin/hangdog", env)
    assert {p["source"] for p in incident["processes"] if p["role"] == "rank"} == {"attached"}


def test_python_leaves_no_trace_on_the_command(start, watch, venv):
    command = ["sh", "-c", 'grep SigIgn /proc/self/status; echo "<$LC_CTYPE>"']
    # In this locale Python sets LC_CTYPE for itself and its children.
    env = {"LANG": "C", "LC_ALL": "", "LC_CTYPE": ""}
    alone, watched = start(*command, env=env), watch(*command, env=env, hangdog=venv / "hangdog")
    assert alone.wait() == watched.wait() == 0
    assert watched.stdout == alone.stdout


def test_cmake_install_can_be_moved(watch, tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "first", "--strip")
    prefix = (tmp_path / "first").rename(tmp_path / "second")
    verdict_on_example(watch, prefix / "bin/hangdog")


# The packages that the build asks for do not include make.
CONFIGURE = ("cmake", "-S", ROOT, "-B", "build", "-G", "Ninja")


def test_missing_build_dependencies_are_named_in_one_command(start, tmp_path):
    # CMake then looks for headers only in an empty folder.
    hide = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    job = start(*CONFIGURE, *hide)
    assert job.wait() != 0
    (command,) = (line.split() for line in job.stderr.splitlines() if "apt-get install" in line)
    assert {"libgrpc++-dev", "libcli11-dev", "libdw-dev"} <= set(command)


def test_a_grpc_that_is_too_old_is_refused_before_the_build(start, tmp_path):
    (tmp_path / "grpc++.pc").write_text("Name: gRPC++\nDescription: old\nVersion: 1.30.2\n")
    job = start(*CONFIGURE, env={"PKG_CONFIG_PATH": str(tmp_path)})
    assert job.wait() != 0
    words = " ".join(job.stderr.split())
    assert "this system has 1.30.2" in words and "scripts/in-debian scripts/build-wheel" in words
