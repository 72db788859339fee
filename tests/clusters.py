"""A real Dask scheduler and workers on loopback, each with a folder of its own."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

_PATIENCE_SECONDS = 120


def wait_until(condition):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


class LoopbackCluster:
    def __init__(self, folder, environment=None, protocol="tcp"):
        self.folder = folder
        self.workers = []
        own_cache = {"KERNELGATE_CACHE_DIR": str(folder / "cache")}
        self._environment = {**os.environ, **own_cache, **(environment or {})}
        self._processes = []
        self._place = ["--host", "127.0.0.1", "--protocol", protocol, "--no-dashboard"]
        self._place += ["--dashboard-address", "127.0.0.1:0"]
        file = folder / "scheduler" / "address.json"
        self.scheduler = self._start(
            "scheduler", ["scheduler", *self._place, "--port", "0", "--scheduler-file", file]
        )
        wait_until(lambda: file.is_file() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_workers(self, count, *options, environment=None):
        names = [f"worker {len(self.workers) + index}" for index in range(count)]
        for name in names:
            words = ["worker", self.address, *self._place, "--nthreads", "1", *options]
            words += ["--local-directory", self.folder / name]
            self.workers.append(self._start(name, words, environment))
        for name in names:
            wait_until(lambda name=name: "Registered to" in self.log(name))

    def log(self, name):
        return (self.folder / name / "log").read_text()

    def kill(self, process):
        """End a worker and its nanny without warning, as the loss of a machine would."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def close(self):
        for process in self._processes:
            if process.returncode is None:
                self.kill(process)

    def _start(self, name, words, environment=None):
        (self.folder / name).mkdir(parents=True)
        with (self.folder / name / "log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *words],
                cwd=self.folder / name,
                env=self._environment | (environment or {}),
                stdout=log,
                stderr=log,
                process_group=0,
            )
        self._processes.append(process)
        return process
