"""A real redis-server."""

import os

from .addresses import is_unix
from .client import Client, Endpoint
from .process import Process


class Node(Process, Endpoint):
    def __init__(self, lab, name, address=None, password=None, unix=False, args=(), **options):
        super().__init__(lab, name, **options)
        self.name = name
        self.address = address or lab.address(unix)
        self.password = password
        self.args = list(args)
        self.directory = lab.path(name)
        self.directory.mkdir()

    def start(self, wait=True):
        """Starts on the same address as before: empty, unless save() was called."""
        if is_unix(self.address):
            listen = ["--port", 0, "--unixsocket", self.address]
        else:
            listen = ["--port", self.port, "--bind", "127.0.0.1", "-::1"]
        password = ["--requirepass", self.password] if self.password else []
        self._log_start = len(self.log())
        self.spawn(os.environ.get("REDIS_SERVER", "redis-server"), *listen, *password,
                   "--dir", self.directory, "--save", "", "--enable-debug-command", "local",
                   "--repl-diskless-sync-delay", 0, *self.args)
        return self.wait_ready() if wait else self

    def wait_ready(self):
        # From the log, so that it holds whatever `args` did to authentication or TLS.
        self.wait_alive(lambda: "ready to accept connections" in self.log()[self._log_start:].lower(),
                        "accepting connections")
        return self

    def save(self):
        """Writes the data to disk, where every later start() finds it."""
        with Client(self.address, password=self.password) as client:
            assert client.call("SAVE") == b"+OK\r\n"

    def restart(self, keep_data=True):
        if keep_data:
            self.save()
        else:
            (self.directory / "dump.rdb").unlink(missing_ok=True)
        self.kill()
        return self.start()

    def keys(self, pattern="*"):
        """The keys in database 0, without the proxy's own records."""
        return {key for key in self.value("KEYS", pattern) if not key.startswith(b"ringway:")}
