"""A child process whose output goes to a file, and that cannot outlive the test run."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .waiting import PATIENCE, wait_until

# The parent-death signal fires when the forking thread ends, so one lasting thread does all the forking.
_spawner = ThreadPoolExecutor(1)


class Process:
    """`wrapper` is a command that goes in front and ends by exec, such as prlimit or taskset."""

    def __init__(self, lab, label, wrapper=(), env=None):
        self.lab = lab
        self.label = label
        self.log_path = lab.path(f"{label}.log")
        self.log_path.touch()
        self.wrapper = wrapper
        self.env = env or {}
        self.process = None

    def spawn(self, *command, **options):
        assert not self.running, f"{self.label} is already running"
        command = ["setpriv", "--pdeathsig", "KILL", *map(str, [*self.wrapper, *command])]
        with self.log_path.open("ab") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "cwd": self.lab.directory,
                       "env": {**os.environ, **self.env}, "start_new_session": True, **options}
            self.process = _spawner.submit(subprocess.Popen, command, **options).result()
        return self

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_alive(self, condition, what):
        """As wait_until, but fails at once, showing the log, if the process ends."""
        def check():
            ended = not self.running
            result = condition()
            assert result or not ended, \
                f"{self.label} ended with status {self.process.returncode} before {what}:\n{self.log()}"
            return result
        return wait_until(check, f"{self.label}: {what}")

    def status(self, field):
        """The first word of a field in /proc/PID/status, such as State or VmRSS (KiB)."""
        return Path(f"/proc/{self.pid}/status").read_text().split(f"\n{field}:")[1].split()[0]

    def signal(self, number):
        self.process.send_signal(number)

    def freeze(self):
        self.signal(signal.SIGSTOP)
        wait_until(lambda: self.status("State") == "T", f"{self.label} to freeze")

    def thaw(self):
        self.signal(signal.SIGCONT)

    def wait(self):
        """Waits for the process to end, and returns its exit status."""
        wait_until(lambda: not self.running, f"{self.label} to end", PATIENCE)
        return self.process.returncode

    def stop(self):
        """SIGTERM; returns the exit status."""
        # Thaw first: a SIGCONT during the exit hangs LeakSanitizer, which is stopping the threads then.
        self.thaw()
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        if self.running:
            self.process.kill()
            self.process.wait()

    def close(self):
        self.kill()
