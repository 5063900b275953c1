"""A cache node that leaves the file while it is out."""

import itertools

import pytest

from harness import ringway, wait_until
from test_failover import bring_back, put, take_out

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


def lose_hints(proxy, dead):
    for node in proxy.nodes:
        if node is not dead:
            assert node.value("DEL", HINTS) == 1


def replace_node(lab, proxy, dead, settle=True):
    newcomer = lab.node()
    proxy.remove_node(dead)
    proxy.add_node(newcomer, weight=3)
    assert proxy.reload(settle=settle)
    return newcomer


@pytest.mark.parametrize("database", [0, 3])
def test_copies_whose_hints_were_lost_do_not_return_with_a_later_ring(lab, database):
    proxy, dead = cache_with_a_dead_node(lab)
    client, keys = proxy.client(), proxy.keys_on(dead, 5000)
    assert client.value("SELECT", database) == "OK"
    client.pipeline([("SET", key, "old") for key in keys])
    lose_hints(proxy, dead)

    newcomer = replace_node(lab, proxy, dead)
    wait_until(lambda: isinstance(client.value("DEL", *keys), int))

    proxy.remove_node(newcomer)
    assert proxy.reload()
    assert client.value("EXISTS", *keys) == 0


@pytest.mark.parametrize("mode", ["cache", "store"])
def test_the_search_for_them_spares_every_other_key(lab, mode):
    proxy, dead = cache_with_a_dead_node(lab)
    stand_ins, old_owners = proxy.nodes[1:], proxy.locate(KEYS)
    stray = proxy.key_on(stand_ins[1], "stray:")
    stand_ins[0].call("SET", stray, "not a copy")
    proxy.client().pipeline([("SET", key, "value") for key in KEYS])
    holders = {key.decode(): node.name for node in stand_ins for key in node.keys()}
    lose_hints(proxy, dead)

    proxy.pool["mode"] = mode
    replace_node(lab, proxy, dead, settle=False)
    if mode == "store":
        assert ringway("forget", proxy.path, dead.name).returncode == 0
    proxy.wait_for_ring()
    owners = proxy.locate(KEYS)
    kept = {key for key in KEYS if old_owners[key] != dead.name}
    on_new_owners = {key for key in KEYS if owners[key] == holders[key]} - kept
    assert on_new_owners and len(kept | on_new_owners) < len(KEYS)
    if mode == "store":
        kept |= on_new_owners
    assert stand_ins[0].value("GET", stray) == b"not a copy"
    for node in proxy.nodes:
        assert node.keys("key:*") == {key.encode() for key in kept if owners[key] == node.name}


def test_the_move_waits_for_that_search_and_a_starting_proxy_takes_it_up(lab):
    proxy, dead = cache_with_a_dead_node(lab)
    stand_in, keys = proxy.nodes[1], proxy.keys_on(dead, 100)
    proxy.client().pipeline([("SET", key, "old") for key in keys])
    lose_hints(proxy, dead)
    proxy.remove_node(dead)
    proxy.add_node(lab.node(), weight=3)
    proxy.write_file()
    owners = proxy.locate(keys)
    stand_in.call("DEL", *(key for key in keys if owners[key] == stand_in.name))
    # This stops the search, but not the scan before the move or the sweep, which find no key of theirs there.
    assert stand_in.value("ACL", "SETUSER", "default", "resetkeys", "~ringway:*") == "OK"

    assert proxy.reload(settle=False)
    proxy.wait_event("ring_waiting", f"the scan of node {stand_in.name} ")
    assert proxy.info("ringway")["ring_phase"] == "moving"
    proxy.kill()
    assert stand_in.value("ACL", "SETUSER", "default", "allkeys") == "OK"
    assert any(owners[key.decode()] != stand_in.name for key in stand_in.keys())

    proxy.start()
    proxy.wait_for_ring()
    assert all(owners[key.decode()] == node.name for node in proxy.nodes for key in node.keys())


def test_a_second_stand_ins_old_copy_does_not_return_with_the_move_that_gives_its_home_up(lab):
    proxy, dead = cache_with_a_dead_node(lab, failover={"depth": 2})
    first, second = proxy.nodes[1:3]
    client, keys = proxy.client(), proxy.keys_on(dead, 300)
    put(client, keys, "older")
    keys = [key.decode() for key in first.keys()]
    take_out(proxy, first, first.kill)
    put(client, keys, "old")
    assert second.value("DEL", HINTS) == 1
    bring_back(proxy, first, first.start)
    put(client, keys, "new")

    proxy.remove_node(dead)
    proxy.remove_node(second)
    proxy.add_node(second, weight=10)
    assert proxy.reload()
    assert b"old" not in client.value("MGET", *keys)
