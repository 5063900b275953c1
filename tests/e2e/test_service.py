"""Readiness, the watchdog, socket activation and binary upgrades, with the test as service manager."""

import contextlib
import ctypes
import json
import os
import re
import select
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import pytest

from harness import PATIENCE, RINGWAY, Client, ringway, wait_until
from harness.addresses import accepts_connections
from harness.admin import fetch, watched
from harness.load import Load

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000
OK = b"+OK\r\n"


class Manager:
    """Receives sd_notify messages as dicts, with the sender's process id under "sender"."""

    def __init__(self, lab, abstract=False):
        path = str(lab.path("notify"))
        self.socket = lab.own(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self.socket.bind("\0" * abstract + path)
        self.env = {"NOTIFY_SOCKET": "@" * abstract + path}

    def receive(self, within=PATIENCE):
        if not select.select([self.socket], [], [], within)[0]:
            return None
        message, [(_, _, credentials)], _, _ = self.socket.recvmsg(4096, 64)
        fields = dict(line.split("=", 1) for line in message.decode().splitlines())
        return {**fields, "sender": memoryview(credentials).cast("i")[0]}

    def expect(self, name):
        """The next message, skipping the watchdog's unless that is the one asked for."""
        deadline = time.monotonic() + PATIENCE
        while (message := self.receive()) and name not in message and time.monotonic() < deadline:
            assert "WATCHDOG" in message, f"expected {name}"
        assert message and name in message
        return message


@contextlib.contextmanager
def frozen_thread(thread):
    ptrace = ctypes.CDLL(None, use_errno=True).ptrace
    if ptrace(PTRACE_SEIZE, thread, None, None) != 0:
        pytest.skip(f"cannot pause a thread: {os.strerror(ctypes.get_errno())}")
    try:
        ptrace(PTRACE_INTERRUPT, thread, None, None)
        os.waitpid(thread, WAIT_FOR_THREADS)
        yield
    finally:
        ptrace(PTRACE_DETACH, thread, None, None)


def last_worker(proxy):
    return max(int(task.name) for task in Path(f"/proc/{proxy.pid}/task").iterdir()
               if (task / "comm").read_text() == "ringway-worker\n")


class Lineage:
    """A proxy started through a link that the test can repoint, and the processes that replace it."""

    def __init__(self, lab, proxy, launcher=()):
        self.lab = lab
        self.proxy = proxy
        self.program = lab.path("ringway")
        self.install(RINGWAY)
        self.handles = {}
        # libuv closes uv_spawn's pipe by a raw system call. ThreadSanitizer misses that, and takes the next
        # use of the descriptor's number for a race.
        suppressions = lab.path("suppressions")
        suppressions.write_text("race:^uv_pipe$\nrace:^uv_spawn$\n")
        proxy.env["TSAN_OPTIONS"] = f"{os.environ.get('TSAN_OPTIONS', '')} suppressions={suppressions}"
        proxy.spawn(*launcher, self.program, "serve", proxy.path)
        self.follow(proxy.pid)
        lab.on_close(self.close)

    def install(self, target):
        self.program.unlink(missing_ok=True)
        self.program.symlink_to(target)

    def install_script(self, text):
        script = self.lab.path("replacement")
        script.write_text(f"#!/bin/sh\n{text}\n")
        script.chmod(0o755)
        self.install(script)

    def follow(self, pid):
        self.handles[pid] = os.pidfd_open(pid)
        self.pid = pid

    def wait_event(self, event, since=0):
        return wait_until(lambda: self.proxy.events(event, since=since), event)[0]

    def begin_upgrade(self):
        self.mark = self.proxy.log_mark()
        os.kill(self.pid, signal.SIGUSR2)

    def await_upgrade(self):
        """The log line of the outcome."""
        outcome = self.wait_event("upgraded|upgrade_failed", self.mark)
        if found := re.search(r"process (\d+) serves now", outcome):
            self.follow(int(found[1]))
        return outcome

    def upgrade(self):
        self.begin_upgrade()
        return self.await_upgrade()

    def has_ended(self, pid, within=PATIENCE):
        return bool(select.select([self.handles[pid]], [], [], within)[0])

    def close(self):
        for handle in self.handles.values():
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGTERM)
        ended = [self.has_ended(pid) for pid in self.handles]
        # They share the first one's process group, which also holds a successor that never reported.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.proxy.pid, signal.SIGKILL)
        for handle in self.handles.values():
            os.close(handle)
        assert all(ended)


def start_lineage(lab, proxy):
    lineage = Lineage(lab, proxy)
    lineage.wait_event("ready")
    return lineage


@pytest.mark.parametrize("abstract", [False, True])
def test_the_manager_hears_of_start_reload_and_stop(lab, abstract):
    manager = Manager(lab, abstract)
    proxy = lab.serve({"pools": {"main": lab.pool(1)}}, start=False, env=manager.env).start(wait=False)
    assert manager.expect("READY")["sender"] == proxy.pid
    assert proxy.call("SET", "k", "v") == OK

    for text, applies in ((None, True), ("pools: [", False)):
        before = time.monotonic()
        assert proxy.reload(text) == applies
        assert before <= (int(manager.expect("RELOADING")["MONOTONIC_USEC"]) + 1) / 1e6 <= time.monotonic()
        assert ("failed" in manager.expect("READY")["STATUS"]) != applies
    assert proxy.stop() == 0
    manager.expect("STOPPING")


def test_a_second_daemon_fails_clearly_and_is_never_ready(lab):
    manager = Manager(lab)
    for address in (lab.address(), lab.address(unix=True)):
        first = lab.proxy(1, listen=address)
        result = ringway("serve", lab.fleet_file(first.fleet), env={**os.environ, **manager.env})
        assert result.returncode == 1
        assert f"cannot listen on {address}: Address already in use" in result.stderr
        assert first.call("SET", "k", "v") == OK
    assert manager.receive(within=0) is None


def test_the_watchdog_starves_while_a_worker_is_stuck(lab):
    manager = Manager(lab)
    proxy = lab.serve({"workers": 2, "pools": {"main": lab.pool(1)}},
                      env={**manager.env, "WATCHDOG_USEC": "100000"})
    manager.expect("READY")
    manager.expect("WATCHDOG")
    with frozen_thread(last_worker(proxy)):
        wait_until(lambda: manager.receive(within=0.5) is None, "the watchdog's messages to end")
    manager.expect("WATCHDOG")


def test_the_liveness_probe_fails_while_a_worker_is_stuck(lab):
    proxy = watched(lab, 1, top={"workers": 2})
    admin = proxy.fleet["admin"]
    with ThreadPoolExecutor(3) as threads, frozen_thread(last_worker(proxy)):
        asking = threads.submit(ringway, "status", proxy.path)
        answers = threads.map(lambda path: fetch(admin, path), ["/healthz", "/metrics"])
        assert [(code, "worker" in body) for code, body in answers] == [(503, True)] * 2
        assert asking.result().returncode == 1 and "worker" in asking.result().stderr
    assert fetch(admin, "/healthz") == (200, "ok\n")


def test_activated_sockets_serve_and_outlive_reloads_and_upgrades(lab):
    tcp, unix, spare = lab.address(), lab.address(unix=True), lab.address()
    proxy = lab.proxy(1, start=False, listen=[tcp, unix])
    lineage = Lineage(lab, proxy, ["systemd-socket-activate", "-l", tcp, "-l", unix, "-l", spare])
    wait_until(lambda: proxy.log().count("Listening on") == 3, "the sockets")
    assert proxy.call("SET", "k", "v") == OK
    assert spare in proxy.wait_event("socket_unused")

    proxy.pool["listen"] = [tcp]
    assert proxy.reload()
    assert "serves now" in lineage.upgrade() and proxy.wait() == 0
    with Client(unix) as early:
        early.send("GET", "k")
        proxy.pool["listen"] = [tcp, unix]
        proxy.path.write_text(lab.fleet_file(proxy.fleet).read_text())
        os.kill(lineage.pid, signal.SIGHUP)
        assert early.read() == b"$1\r\nv\r\n"
    os.kill(lineage.pid, signal.SIGTERM)
    assert lineage.has_ended(lineage.pid) and Path(unix).is_socket()


@pytest.mark.threaded
def test_upgrades_under_load_refuse_no_connection_and_lose_no_request(lab):
    addresses = [lab.address(), lab.address(unix=True)]
    proxy = lab.proxy(2, top={"workers": 2, "drain_timeout": "1m"}, start=False, listen=addresses)
    lineage = start_lineage(lab, proxy)
    lasting = proxy.client()

    def count(client):
        assert all(reply.startswith(b":") for reply in client.pipeline([("INCR", "counter")] * 4))

    def visit(address):
        with Client(address) as client:
            count(client)

    visits = [lambda address=address: visit(address) for address in addresses * 2]
    with Load(lambda: count(lasting), *visits) as load:
        for _ in range(5):
            load.wait_rounds(20)
            replaced = lineage.pid
            assert "serves now" in lineage.upgrade()
            assert replaced == proxy.pid or lineage.has_ended(replaced)
        load.wait_rounds(20)

    assert proxy.running
    lasting.close()
    assert proxy.wait() == 0
    assert int(proxy.client(addresses[1]).value("GET", "counter")) == 4 * sum(load.rounds)
    os.kill(lineage.pid, signal.SIGTERM)
    assert lineage.has_ended(lineage.pid) and not Path(addresses[1]).exists()


def test_the_manager_follows_an_upgrade_and_the_deadline_ends_it(lab):
    manager = Manager(lab)
    proxy = lab.serve({"drain_timeout": "300ms", "pools": {"main": lab.pool(1)}}, start=False,
                      env={**manager.env, "WATCHDOG_USEC": "1000000"},
                      wrapper=["sh", "-c", 'WATCHDOG_PID=$$ exec "$@"', "sh"])
    lineage = start_lineage(lab, proxy)
    manager.expect("READY")
    idle = proxy.client()
    assert idle.call("SET", "k", "v") == OK

    lineage.begin_upgrade()
    handover = manager.expect("MAINPID")
    lineage.await_upgrade()
    assert handover == {"MAINPID": str(lineage.pid), "sender": proxy.pid}
    assert manager.expect("READY")["sender"] == lineage.pid
    assert idle.read_to_end() == b"" and proxy.wait() == 0
    heard = [manager.expect("WATCHDOG"), *iter(lambda: manager.receive(within=0), None)]
    assert {message["sender"] for message in heard} == {lineage.pid}


def test_the_admin_address_and_the_control_socket_pass_to_the_successor(lab):
    admin = lab.address()
    proxy = lab.proxy(1, top={"admin": admin, "drain_timeout": "1m"}, start=False)
    lineage = start_lineage(lab, proxy)
    lasting = proxy.client()
    assert lasting.call("SET", "k", "v") == OK

    def status_over_http():
        with contextlib.closing(HTTPConnection(admin, timeout=PATIENCE)) as connection:
            connection.request("GET", "/status")
            return json.load(connection.getresponse())

    with Load(status_over_http) as load:
        assert "serves now" in lineage.upgrade()
        load.wait_rounds(5)
    assert {status_over_http()["pid"] for _ in range(5)} == {lineage.pid}
    assert json.loads(ringway("status", proxy.path, "--json").stdout)["pid"] == lineage.pid
    lasting.close()
    assert proxy.wait() == 0
    assert ringway("reload", proxy.path).returncode == 0


def test_a_failed_upgrade_leaves_the_old_process_serving(lab):
    proxy = lab.proxy(1, start=False, listen=lab.address(unix=True))
    lineage = start_lineage(lab, proxy)
    good_file = proxy.path.read_text()

    lineage.install(lab.path("absent"))
    assert "No such file" in lineage.upgrade()
    lineage.install_script("kill -KILL $$")
    assert "signal 9" in lineage.upgrade()
    lineage.install(RINGWAY)
    proxy.path.write_text("pools: [")
    assert "status 1" in lineage.upgrade()
    assert proxy.running and proxy.call("SET", "k", "v") == OK

    proxy.path.write_text(good_file)
    assert "serves now" in lineage.upgrade() and proxy.wait() == 0
    assert proxy.value("GET", "k") == b"v"


def test_an_edit_made_during_an_upgrade_reaches_the_successor(lab):
    proxy = lab.proxy(1, start=False)
    lineage = start_lineage(lab, proxy)
    lineage.install_script(f'read go <gate; exec "{RINGWAY}" "$@"')
    os.mkfifo(lab.path("gate"))
    lineage.begin_upgrade()
    lineage.wait_event("upgrading")
    assert proxy.reload()
    mark = proxy.log_mark()
    lab.path("gate").write_text("go\n")
    assert "serves now" in lineage.await_upgrade()
    lineage.wait_event("reloaded", since=mark)


def test_a_slow_upgrade_is_not_doubled_and_ends_with_a_stop(lab):
    proxy = lab.proxy(1, start=False)
    lineage = start_lineage(lab, proxy)
    lineage.install_script("exec sleep 600")
    lineage.begin_upgrade()
    successor = int(lineage.wait_event("upgrading").split()[-1])
    proxy.signal(signal.SIGUSR2)
    proxy.wait_event("upgrade_ignored")
    assert proxy.call("SET", "k", "v") == OK
    lineage.follow(successor)
    assert proxy.stop() == 0 and lineage.has_ended(successor)
    assert not accepts_connections(proxy.address)
