"""A coordinator and two trainers, each in a container made from deploy/'s Dockerfiles.

The trainers share one network with the coordinator, and another with each other alone. So either
link can be cut without the other.
"""

import io
import json
import re
import subprocess
import tarfile
from pathlib import Path

from containers import CONFINED, LABEL, PATH_WITH_TORCH, TORCH_MOUNT, docker, unique
from harness import wait_for

SCRIPT = Path(__file__).with_name("train.py")
ADDRESS = "coordinator:29600"
TOKEN = "/run/secrets/hangdog-token"


def make_network(name, *options):
    name = unique(name)
    docker("network", "create", "--internal", f"--label={LABEL}", *options, name)
    return name


def write_token(path, text):
    path.write_text(text * 64)
    path.chmod(0o644)
    return path


class Coordinator:
    def __init__(self, image, token):
        self.name = unique("coordinator")
        self.token = token
        self.network = make_network("control")
        volume = docker("volume", "create", f"--label={LABEL}", unique("state"))
        docker(
            *("create", f"--name={self.name}", "--read-only", *CONFINED),
            *(f"--network={self.network}", "--network-alias=coordinator"),
            *(f"--volume={volume}:/var/lib/hangdog", f"--volume={token}:{TOKEN}:ro", image),
        )

    def start(self):
        docker("start", self.name)
        ping = ["docker", "exec", self.name, "hangdog", "ping", "--coordinator=127.0.0.1:29600"]

        def answers():
            assert docker("inspect", "--format={{.State.Running}}", self.name) == "true", self.log
            return subprocess.run(ping, capture_output=True).returncode == 0

        wait_for(answers, "the coordinator to answer")

    @property
    def log(self):
        return subprocess.check_output(
            ["docker", "logs", self.name], stderr=subprocess.STDOUT, text=True
        )

    def incidents(self):
        """Those that it has saved as files, of all jobs, by path."""
        copy = ["docker", "cp", f"{self.name}:/var/lib/hangdog/reports", "-"]
        result = subprocess.run(copy, capture_output=True)
        if result.returncode:
            return {}
        with tarfile.open(fileobj=io.BytesIO(result.stdout)) as archive:
            files = (file for file in archive if Path(file.name).match("incident-*.json"))
            return {file.name: json.load(archive.extractfile(file)) for file in files}


class Training:
    """train.py, with rank N on the host trainer-N. jobs[N] is that container's harness.Job."""

    def __init__(self, coordinator, image, start, folder, token=None, init_method=None):
        self.coordinator = coordinator
        self._control = folder / "control"
        self._control.mkdir()
        self._control.chmod(0o755)
        self._job = job = unique("job")
        self.network = make_network(
            "training", "--opt=com.docker.network.container_iface_prefix=training"
        )
        self.names, self.jobs = [], []
        for rank in range(2):
            name, reports = unique(f"trainer-{rank}"), folder / f"trainer-{rank}"
            reports.mkdir()
            reports.chmod(0o777)
            docker(
                *("create", f"--name={name}", f"--hostname=trainer-{rank}", "--init", *CONFINED),
                *(f"--network={self.network}", f"--network-alias=trainer-{rank}"),
                *(f"--env=PATH={PATH_WITH_TORCH}", "--env=GLOO_SOCKET_IFNAME=training0"),
                *(f"--volume={TORCH_MOUNT}", f"--volume={SCRIPT}:/job/train.py:ro"),
                *(f"--volume={self._control}:/control:ro", f"--volume={reports}:/reports"),
                *(f"--volume={token or coordinator.token}:{TOKEN}:ro", image),
                *("hangdog", "run", f"--coordinator={ADDRESS}", f"--job={job}"),
                *(f"--token-file={TOKEN}", "--report-dir=/reports", "--stall-after=5s", "--"),
                *("python", "/job/train.py", init_method or f"hangdog://{ADDRESS}/{job}", rank),
            )
            self.names.append(name)
            docker("network", "connect", coordinator.network, name)
            self.jobs.append(start("docker", "start", "--attach", name))
            self.jobs[-1].reports = reports
        for container in self.jobs:
            container.wait_for_output("ready")
        self.tell("meet")

    def tell(self, order):
        (self._control / order).touch()

    def wait_for_steps(self):
        """Returns when both ranks have made more of them."""
        for job in self.jobs:
            enough = job.stdout.count("step") + 3
            job.wait_for(lambda j=job, n=enough: j.stdout.count("step") >= n, "more steps")

    def finish(self):
        """Checks that it ends well, with the same weights on both ranks."""
        self.tell("finish")
        assert [job.wait() for job in self.jobs] == [0, 0]
        first, second = (job.stdout.splitlines()[-1] for job in self.jobs)
        assert first.startswith("finished after")
        assert first == second

    def saved_by_coordinator(self):
        folder = re.search(rf"in job {self._job}:.*?/(job-\d+)/", self.coordinator.log, re.S)
        incidents = sorted(self.coordinator.incidents().items())
        return [incident for path, incident in incidents if folder and folder[1] in path]

    def wait_for_coordinator(self, **fields):
        """Returns the first incident of the coordinator's whose fields have these values."""

        def find():
            saved = self.saved_by_coordinator()
            return next((i for i in saved if fields.items() <= i.items()), None)

        return wait_for(find, f"the coordinator to save an incident with {fields}")

    def remove(self):
        docker("rm", "--force", *self.names)
        docker("network", "rm", self.network)
