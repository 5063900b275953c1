"""The control socket, and the commands that use it."""

import http.client
import json
import os
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE, RINGWAY, ringway, wait_until
from harness.addresses import connect, host_and_port
from harness.admin import fetch, status, watched
from harness.proxy import write_fleet

NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs to act as another user")


def automatic_socket(proxy):
    return Path(proxy.events("control_socket")[-1].split()[-1])


def test_reload_waits_and_says_what_changed(lab, proxy):
    proxy.add_node(lab.node("newcomer"))
    write_fleet(proxy.path, proxy.fleet)
    result = ringway("reload", proxy.path)
    assert result.returncode == 0 and "newcomer" in result.stdout
    assert proxy.call("SET", proxy.key_on("newcomer"), "v") == b"+OK\r\n"


def test_a_broken_file_is_reported_by_the_daemon(lab):
    proxy = watched(lab, 1, top={"control_socket": lab.address(unix=True)})
    write_fleet(proxy.path, "pools: [")
    result = ringway("reload", proxy.path)
    assert result.returncode == 1 and not result.stdout
    assert f"{proxy.path}:" in result.stderr and "stays in force" in result.stderr
    assert "the last reload failed" in ringway("status", proxy.path).stdout
    assert json.loads(fetch(proxy.fleet["admin"], "/status")[1])["reloads"] == \
        {"applied": 0, "failed": 1, "last_failed": True}
    assert proxy.reload()
    assert status(proxy)["reloads"] == {"applied": 1, "failed": 1, "last_failed": False}


def test_each_file_finds_its_own_daemon_by_any_spelling(lab):
    node = lab.node()
    first, second = lab.proxy([node]), lab.proxy([node])
    assert [status(each)["pid"] for each in (first, second)] == [first.pid, second.pid]
    lab.path("alias").symlink_to(lab.directory)
    name = first.path.name
    for spelling in (name, f"./{name}", f"alias/{name}", automatic_socket(first)):
        assert f"process {first.pid}," in ringway("status", spelling, cwd=lab.directory).stdout
    first.stop()
    result = ringway("status", first.path)
    assert result.returncode == 1 and "no daemon is serving" in result.stderr
    assert not automatic_socket(first).exists()


@pytest.mark.parametrize("served", ["fleet.yaml", "..data/fleet.yaml"])
def test_the_socket_is_found_after_a_symlink_swap(lab, served):
    proxy = lab.proxy(1, start=False)

    def publish(version):
        lab.path(version).mkdir()
        write_fleet(lab.path(version) / "fleet.yaml", {**proxy.fleet, "version": version})
        lab.path("..next").symlink_to(version)
        lab.path("..next").replace(lab.path("..data"))

    publish("one")
    lab.path("fleet.yaml").symlink_to("..data/fleet.yaml")
    proxy.path = lab.path(served)
    proxy.spawn(RINGWAY, "serve", proxy.path).wait_event("ready")
    publish("two")
    assert ringway("reload", proxy.path).returncode == 0
    assert status(proxy)["version"] == "two"


def test_a_killed_daemons_socket_is_reused(lab):
    proxy = lab.proxy(1)
    path = automatic_socket(proxy)
    proxy.kill()
    assert "no daemon is serving" in ringway("status", proxy.path).stderr
    proxy.start()
    assert status(proxy)["pid"] == proxy.pid and automatic_socket(proxy) == path


def test_the_configured_socket_is_private_and_follows_reloads(lab):
    old, new = lab.address(unix=True), lab.address(unix=True)
    proxy = lab.proxy(1, top={"control_socket": old})
    for path in (old, automatic_socket(proxy)):
        assert stat.S_IMODE(os.stat(path).st_mode) == 0o600
    proxy.fleet["control_socket"] = new
    write_fleet(proxy.path, proxy.fleet)
    assert ringway("reload", old).returncode == 0
    assert not os.path.exists(old)
    assert f"process {proxy.pid}," in ringway("status", lab.fleet_file(proxy.fleet)).stdout


@as_root
def test_another_users_socket_under_the_name_is_neither_obstacle_nor_trusted(lab):
    proxy = lab.proxy(1)
    path = automatic_socket(proxy)
    proxy.stop()
    squatter = lab.own(socket.socket(socket.AF_UNIX))
    squatter.bind(str(path))
    lab.on_close(path.unlink)
    squatter.listen()
    squatter.setblocking(False)
    os.chown(path, NOBODY, NOBODY)
    if path.parent.stat().st_mode & stat.S_IWOTH == 0:
        pytest.skip(f"{path.parent} is not shared between users")

    assert f"belongs to user {NOBODY}" in ringway("reload", proxy.path).stderr
    proxy.start()
    assert status(proxy)["pid"] == proxy.pid
    with pytest.raises(BlockingIOError):
        squatter.accept()


def test_a_read_only_root_still_has_a_socket(lab):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode != 0:
        pytest.skip("needs a mount namespace")
    sealed = 'mount --bind -o ro /tmp /tmp && mount --bind -o ro /run /run && exec "$@"'
    proxy = lab.serve({"pools": {"main": lab.pool(1)}},
                      wrapper=["unshare", "--mount", "sh", "-c", sealed, "-"])
    assert automatic_socket(proxy).parent == Path("/dev/shm")
    assert status(proxy)["pid"] == proxy.pid


@pytest.mark.parametrize("request_bytes, cause", [
    (b"", "expected 1 to"), (b"status", "expected 1 to"), (b"a\0" * 9, "expected 1 to"),
    (b"dance\xff\0", "no control command"), (b"explain\0", "wrong number"),
    (b"x" * (256 * 1024 + 1), "at most"),
], ids=["empty", "unended", "many words", "unknown", "too few", "huge"])
def test_a_malformed_call_is_refused(shared, request_bytes, cause):
    client = shared.client(str(automatic_socket(shared)))
    client.send_raw(request_bytes)
    client.finish_sending()
    assert cause in json.loads(client.read_to_end())["error"]


@pytest.fixture(scope="module")
def shared(module_lab):
    return module_lab.proxy(1)


def test_explain_gives_the_rule_and_the_owners_health(lab):
    proxy = lab.proxy(3, routes=[{"prefix": "bull:", "together": True}])
    owner = proxy.locate(["bull:1"])["bull:1"]
    said = ringway("explain", proxy.path, "bull:1").stdout
    assert f"pool main: goes to {owner}\n" in said and 'route "bull:"' in said
    lab.backends[owner].kill()
    proxy.call("GET", "bull:1")
    proxy.wait_event("node_down")
    route, = json.loads(ringway("explain", proxy.path, "bull:1", "--json", "--pool", "main").stdout)
    assert route["node"] is None and [each["state"] for each in route["owners"]] == ["down", "up", "up"]
    assert route["owners"][0]["fault"] in ringway("status", proxy.path).stdout
    assert "no pool 'other'" in ringway("explain", proxy.path, "k", "--pool", "other").stderr
    assert "\x1b" not in ringway("explain", proxy.path, "{\x1b[2J}").stdout


def test_an_upgrade_lets_a_long_http_answer_end(lab):
    absent = [{"name": f"absent-{i}", "address": lab.address(unix=True)} for i in range(500)]
    proxy = lab.proxy(absent, top={"admin": lab.address(unix=True)})
    with connect(proxy.fleet["admin"]) as scraper:
        scraper.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        answer = http.client.HTTPResponse(scraper)
        answer.begin()
        assert answer.length > 2 * scraper.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)
        path = automatic_socket(proxy)
        proxy.signal(signal.SIGUSR2)
        successor = int(proxy.wait_event("upgrading").split()[-1])
        try:
            proxy.wait_event("upgraded")
            assert status(proxy)["pid"] == successor
            assert answer.read().endswith(b"\n")
            proxy.wait_event("retired")
        finally:
            os.kill(successor, signal.SIGTERM)
    proxy.wait()
    wait_until(lambda: not path.exists(), "the successor to remove its socket")


def test_an_upgrade_hands_over_http_and_the_control_socket(lab):
    proxy = watched(lab, 1)
    path = automatic_socket(proxy)
    early = socket.create_connection(host_and_port(proxy.fleet["admin"]), PATIENCE)
    assert fetch(proxy.fleet["admin"], "/healthz")[0] == 200  # so the old process has accepted both
    proxy.signal(signal.SIGUSR2)
    successor = int(proxy.wait_event("upgrading").split()[-1])
    try:
        proxy.wait_event("upgraded")
        assert status(proxy)["pid"] == successor
        with early:
            early.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            assert b" 200 " in early.makefile("rb").readline()
        while proxy.running:
            assert fetch(proxy.fleet["admin"], "/healthz")[0] == 200
        assert status(proxy)["pid"] == successor and automatic_socket(proxy) == path
        assert json.loads(fetch(proxy.fleet["admin"], "/status")[1])["pid"] == successor
    finally:
        os.kill(successor, signal.SIGTERM)
    wait_until(lambda: not path.exists(), "the successor to remove its socket")
