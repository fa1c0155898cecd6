"""Real limits on memory and on /dev/shm, in containers that borrow this machine's files."""

import io
import os
import subprocess
import tarfile
import uuid
from pathlib import Path

import pytest

from harness import HANGDOG, PYTHON, text_of

pytestmark = pytest.mark.privileged


def docker(*arguments, **options):
    return subprocess.run(["docker", *arguments], capture_output=True, **options)


@pytest.fixture(scope="module")
def image():
    """One with nothing in it but the links into /usr, so that nothing is downloaded."""
    assert docker("info").returncode == 0, "no Docker engine answers"
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name in ("bin", "lib", "lib64"):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            tar.addfile(link)
    name = f"hangdog-test-{uuid.uuid4().hex[:8]}"
    docker("import", "-", name, input=archive.getvalue(), check=True)
    yield name
    docker("rmi", "--force", name)


@pytest.fixture
def contain(image, start, torch_script, tmp_path):
    """contain(source, *docker_options) watches a `torch_script` in a container."""
    name = f"{image}-{uuid.uuid4().hex[:8]}"
    package = HANGDOG.parents[2]
    py_spy = (package / "bin/py-spy").resolve()
    folders = {
        "/usr",
        package,
        py_spy.parent,
        *(p.parents[1] for p in (Path(PYTHON), Path(PYTHON).resolve())),
    }
    mounts = [f"--volume={folder}:{folder}:ro" for folder in folders]

    def start_container(source, *options):
        return start(
            *("docker", "run", "--rm", f"--name={name}", "--network=none", *mounts, *options),
            *(f"--volume={tmp_path}:/job", "--workdir=/job", "--env=TMPDIR=/job"),
            *(f"--user={os.getuid()}", image, HANGDOG, "run", "--report-dir=reports"),
            *("--", PYTHON, torch_script(source).name),
        )

    yield start_container
    docker("rm", "--force", name)


LIMIT = ("--memory=1g", "--memory-swap=1g")


def test_a_leak_is_warned_of_before_the_kill(contain):
    job = contain(
        """
        def worker(rank):
            kept = []
            while True:
                if rank == 1:
                    kept.append(torch.ones(1 << 20))
                time.sleep(0.1)
                dist.barrier()
        launch(worker)
        """,
        *LIMIT,
    )
    assert job.wait() != 0
    warning, verdict = job.incidents()
    for incident, severity in ((warning, "warning"), (verdict, "fatal")):
        assert (incident["kind"], incident["severity"]) == ("host_out_of_memory", severity)
        assert incident["culprit_ranks"] == [1]
        assert "1.0 GB" in text_of(incident)
    assert not warning["recovered"]


def test_a_job_that_levels_off_gets_no_warning(contain):
    job = contain(
        """
        kept = [(torch.ones(1 << 21), time.sleep(0.05)) for _ in range(50)]
        launch(lambda rank: time.sleep(4))
        """,
        *LIMIT,
    )
    job.assert_healthy()


def test_a_script_with_no_group_is_killed_for_memory(contain):
    job = contain("everything = torch.ones(1 << 29)", *LIMIT)
    assert job.wait() == 137
    assert job.incidents()[-1]["kind"] == "host_out_of_memory"
    assert "--memory" in text_of(job.incidents()[-1])


@pytest.mark.every_torch
def test_dockers_small_dev_shm(contain):
    job = contain("""
        images = [torch.zeros(1 << 23)] * 8
        list(DataLoader(images, batch_size=4, num_workers=1, multiprocessing_context="fork"))
    """)
    text = text_of(job.verdict("shm_exhausted", []))
    assert "64 MB" in text
    assert "--ipc=host" in text
