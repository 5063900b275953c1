"""Sentinel groups, and reads from replicas."""

import pytest

from harness import Error, encode, node_entry, wait_until
from harness.addresses import accepts_connections
from harness.load import Load

QUICK = {"interval": "50ms", "max_backoff": "100ms"}


def replica_of(lab, primary, path=None):
    replica = lab.node(args=["--replicaof", "127.0.0.1", (path or primary).port])
    wait_until(lambda: replica.info("replication")["master_link_status"] == "up")
    return replica


def start_sentinel(lab, primary):
    """Returns its address, once it could promote the primary's one replica."""
    port = lab.port()
    address = f"127.0.0.1:{port}"
    file = lab.path(f"sentinel-{port}.conf")
    file.write_text(f"port {port}\nbind 127.0.0.1\nrequirepass watchword\n"
                    f"sentinel monitor group 127.0.0.1 {primary.port} 1\n"
                    "sentinel down-after-milliseconds group 1000\n")
    lab.process("redis-sentinel", file)
    wait_until(lambda: accepts_connections(address))
    client = lab.client(address, password="watchword")
    wait_until(lambda: any(b"ok" in replica for replica in client.value("SENTINEL", "REPLICAS", "group")))
    return address


def group(*addresses, **settings):
    return {"name": "shard", "sentinel": {"group": "group", "addresses": list(addresses), **settings}}


def say(sentinel, primary, epoch):
    """Makes a mock answer as a Sentinel does."""
    answers = {b"MASTER": encode("config-epoch", epoch),
               b"GET-MASTER-ADDR-BY-NAME": encode("127.0.0.1", primary.port)}
    sentinel.replies["SENTINEL"] = lambda request: answers[request[1]]
    return sentinel


def wait_for_questions(sentinel):
    asked = len(sentinel.received("SENTINEL"))
    wait_until(lambda: len(sentinel.received("SENTINEL")) > asked + 6)


def reads_at(node):
    return int(node.info("commandstats").get("cmdstat_get", "calls=0").split(",")[0].removeprefix("calls="))


def wait_for_reader(client, node):
    before = reads_at(node)
    wait_until(lambda: client.call("GET", "k") and reads_at(node) > before, f"a read at {node.name}")


@pytest.mark.threaded
def test_a_dead_primary_is_replaced_without_a_reload(lab):
    primary = lab.node()
    replica = replica_of(lab, primary)
    proxy = lab.proxy([group(lab.address(), start_sentinel(lab, primary), password="watchword")],
                      replica_reads=True, health=QUICK)
    client = proxy.client()
    assert client.value("SET", "k", "before") == "OK"
    wait_for_reader(client, replica)
    wait_until(lambda: replica.value("GET", "k") == b"before")
    primary.kill()
    proxy.wait_event("primary_changed", replica.address)
    wait_until(lambda: client.value("APPEND", "k", "+") == len("before+"))
    assert client.value("GET", "k") == b"before+"
    assert "watchword" not in proxy.log()


def test_a_planned_failover_is_followed_by_events_and_the_old_primary_gets_no_more_writes(lab):
    primary = lab.node()
    replica = replica_of(lab, primary)
    address = start_sentinel(lab, primary)
    proxy = lab.proxy([group(address, password="watchword")], health={"interval": "1h", "window": "24h"})
    sentinel = lab.client(address, password="watchword")
    wait_until(lambda: b"cmd=subscribe" in sentinel.value("CLIENT", "LIST"))
    client = proxy.client()
    with Load(lambda: client.call("INCR", "n")):
        assert sentinel.value("SENTINEL", "FAILOVER", "group") == "OK"
        proxy.wait_event("node_down", "promoting a replica")
        proxy.wait_event("node_up", replica.address)
    assert client.value("SET", "after", 1) == "OK"
    assert b"after" in replica.keys()
    assert primary.info("replication")["role"] == "slave" or b"after" not in primary.keys()


def test_a_named_primary_that_is_a_replica_takes_no_write(lab):
    primary = lab.node()
    demoted = replica_of(lab, primary)
    demoted.value("CONFIG", "SET", "replica-read-only", "no")
    sentinel = say(lab.mock(), demoted, 1)
    proxy = lab.proxy([group(sentinel.address)], health=QUICK)
    proxy.wait_event("node_down", "role:master")
    assert isinstance(proxy.value("SET", "k", 1), Error)
    say(sentinel, primary, 2)
    proxy.wait_event("node_up", primary.address)
    assert proxy.value("SET", "k", 1) == "OK"


def test_a_sentinel_with_an_old_epoch_is_not_believed(lab):
    old, new = lab.nodes(2)
    stale, fresh = say(lab.mock(), old, 1), say(lab.mock(), new, 2)
    proxy = lab.proxy([group(stale.address, fresh.address)], health=QUICK)
    fresh.kill()
    proxy.wait_event("sentinel_lost", fresh.address)
    wait_for_questions(stale)
    stale.kill()
    proxy.wait_event("sentinel_lost", stale.address)
    assert proxy.value("SET", "k", 1) == "OK"
    assert (old.keys(), new.keys()) == (set(), {b"k"})

    stale.start()
    say(fresh, old, 0).start()
    proxy.wait_event("primary_changed", f"with {old.address}")


def test_an_unknown_group_is_named(lab):
    sentinel = lab.mock(SENTINEL=b"-ERR No such master with that name\r\n")
    proxy = lab.proxy([group(sentinel.address)])
    proxy.wait_event("node_down", "No such master")
    assert "shard" in proxy.value("GET", "k")


def test_reads_from_replicas_are_opt_in_and_prefer_our_zone(lab):
    primary = lab.node()
    far, near = replica_of(lab, primary), replica_of(lab, primary)
    replicas = [{"address": far.address, "zone": "b"}, {"address": near.address, "zone": "a"}]
    proxy = lab.proxy([node_entry(primary, zone="c", replicas=replicas)], top={"zone": "a"}, health=QUICK)
    client = proxy.client()
    assert client.value("GET", "k") is None
    assert reads_at(primary) == 1

    proxy.pool["replica_reads"] = True
    assert proxy.reload()
    wait_for_reader(client, near)
    assert client.value("SET", "k", 1) == "OK"
    near.kill()
    wait_for_reader(client, far)
    proxy.fleet["zone"] = "c"
    assert proxy.reload()
    wait_for_reader(client, primary)


def test_a_replica_that_lags_or_follows_another_primary_is_skipped(lab):
    primary = lab.node()
    path = lab.relay(primary)
    replica = replica_of(lab, primary, path)
    proxy = lab.proxy([node_entry(primary, replicas=[replica.address])], health=QUICK,
                      replica_reads={"enabled": True, "max_lag": "200ms"})
    client = proxy.client()
    wait_for_reader(client, replica)
    path.cut()
    assert client.value("SET", "k", "new") == "OK"
    wait_until(lambda: client.value("GET", "k") == b"new")
    assert replica.value("GET", "k") is None
    path.heal()
    wait_for_reader(client, replica)

    stranger = lab.node()
    stranger.value("SET", "k", "foreign")
    replica.value("REPLICAOF", "127.0.0.1", stranger.port)
    wait_until(lambda: replica.value("GET", "k") == b"foreign")
    wait_until(lambda: client.value("GET", "k") == b"new")
