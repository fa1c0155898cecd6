"""A `hangdog serve` on a loopback port of its own."""

import json
import re

from harness import HANGDOG


class Coordinator:
    def __init__(self, start, state_dir, flags):
        self._start, self._flags = start, flags
        self.state_dir = state_dir
        self.address = "127.0.0.1:0"
        self.start()

    def start(self, *more_flags):
        """After the first time, on the same port and with the same state."""
        place = ("--listen", self.address, "--state-dir", self.state_dir)
        self.job = self._start(HANGDOG, "serve", *place, *self._flags, *more_flags)

        def find():
            return re.search(r"listening on (\S+)\n", self.job.stderr)

        self.address = self.job.wait_for(find, "the coordinator listened")[1]

    def kill(self):
        self.job.process.kill()
        self.job.wait()

    def url(self, job):
        return f"hangdog://{self.address}/{job}"

    def flags(self, job):
        """For `hangdog run`."""
        return ("--coordinator", self.address, "--job", job)

    def incidents(self):
        """Those that it has saved as files, by job and then in order."""
        paths = sorted(self.state_dir.glob("reports/job-*/incident-*.json"))
        return [json.loads(path.read_text()) for path in paths]
