"""A cache node that leaves the file while it is out."""

import itertools

import pytest

from harness import wait_until

QUICK = {"interval": "50ms", "timeout": "2s", "failures": 2, "max_backoff": "100ms"}
KEYS = [f"key:{i}" for i in range(300)]
HINTS = "ringway:hints:1"


def leave_hints(stand_in, home, count, with_copies=True):
    """As writes to `home`'s keys would. These sort before the hints for KEYS."""
    script = r"""for i = ARGV[2] + 1, ARGV[3] do
                     local home, key = ARGV[1], 'copy:' .. ARGV[1] .. ':' .. i
                     redis.call('ZADD', KEYS[1], 0, '@' .. home, 0, 'h' .. home .. '\0' .. '0\0' .. key)
                     if ARGV[4] == '1' then redis.call('SET', key, 'old') end
                 end"""
    for start in range(0, count, 10000):
        end = min(start + 10000, count)
        assert stand_in.value("EVAL", script, 1, HINTS, home, start, end, int(with_copies)) is None


def hint_count(stand_in, home):
    return stand_in.value("ZLEXCOUNT", HINTS, f"[h{home}\0", f"(h{home}\1")


def cache_with_a_dead_node(lab, **settings):
    proxy = lab.proxy(4, mode="cache", health=QUICK, **settings)
    dead = proxy.nodes[0]
    dead.kill()
    proxy.wait_event("node_ejected")
    return proxy, dead


@pytest.mark.parametrize("earlier_hints", [0, 150000])
def test_its_stand_ins_copies_do_not_return_with_a_later_ring(lab, earlier_hints):
    proxy, dead = cache_with_a_dead_node(lab)
    client, newcomer = proxy.client(), lab.node()
    client.pipeline([("SET", key, "old") for key in KEYS])
    leave_hints(proxy.nodes[1], dead.name, earlier_hints, with_copies=False)

    proxy.remove_node(dead)
    proxy.add_node(newcomer, weight=3)
    assert proxy.reload()
    proxy.wait_for_ring()
    wait_until(lambda: isinstance(client.value("DEL", *KEYS), int))

    proxy.remove_node(newcomer)
    assert proxy.reload()
    proxy.wait_for_ring()
    assert client.value("EXISTS", *KEYS) == 0


def test_its_copies_are_deleted_a_few_at_a_time(lab):
    proxy, dead = cache_with_a_dead_node(lab, resharding=False)
    stand_in = proxy.nodes[1]
    leave_hints(stand_in, dead.name, 2200)
    monitor = stand_in.client()
    assert monitor.value("MONITOR") == "OK"

    proxy.remove_node(dead)
    assert proxy.reload()
    wait_until(lambda: hint_count(stand_in, dead.name) == 0)
    assert stand_in.keys() == set()

    stand_in.call("ECHO", "the end")
    commands = itertools.takewhile(lambda line: b"the end" not in line, iter(monitor.read, None))
    scripts = itertools.groupby(commands, lambda line: b" lua] " in line)
    deleted = [sum(b'"UNLINK" "copy:' in line for line in lines) for _, lines in scripts]
    assert (sum(deleted), max(deleted)) == (2200, 500)


def test_a_starting_proxy_goes_on_deleting_them(lab):
    stand_in = lab.node()
    leave_hints(stand_in, "given-up", 1200)
    stand_in.call("ZADD", HINTS, 0, "pgiven-up\0lost")
    leave_hints(stand_in, "in-another-file", 3)

    lab.proxy([stand_in], mode="cache", health=QUICK)
    wait_until(lambda: hint_count(stand_in, "given-up") == 0)
    assert len(stand_in.keys()) == hint_count(stand_in, "in-another-file") == 3
    assert stand_in.value("ZSCORE", HINTS, "pgiven-up\0lost") is not None
