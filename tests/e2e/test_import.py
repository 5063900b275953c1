"""`ringway import`, and its placement key for key against a real twemproxy."""

import json
import platform
import random
import shutil

import pytest
import yaml

from harness import decode, ringway
from harness.addresses import accepts_connections

NUTCRACKER = shutil.which("nutcracker") or "/usr/sbin/nutcracker"
HASHES = ["fnv1a_64", "fnv1_64", "fnv1a_32", "fnv1_32", "md5", "crc16", "crc32", "crc32a", "one_at_a_time",
          "murmur", "hsieh", "jenkins"]
POOLS = {f"{name}-{distribution}": {"hash": name, "distribution": distribution}
         for name in HASHES for distribution in ("ketama", "modula")}
POOLS.update({"braces": {"hash_tag": "{}"}, "dollars": {"hash": "murmur", "hash_tag": "$$"}, "equal": {}})


def sample_keys():
    chance = random.Random(4)
    letters = "abcdefgh0123:{}$é中😀"
    return sorted({"".join(chance.choices(letters, k=chance.randint(1, 30))) for _ in range(1500)})


def start_nutcracker(lab, pools):
    path = lab.fleet_file(pools)
    process = lab.process(NUTCRACKER, "-c", path, "-a", "127.0.0.1", "-s", lab.port())
    process.wait_alive(lambda: all(accepts_connections(p["listen"]) for p in pools.values()), "listening")
    return path


def imported(lab, twemproxy, *options, status=0):
    result = ringway("import", *options, lab.fleet_file(twemproxy))
    assert result.returncode == status, result.stderr
    return yaml.safe_load(result.stdout), result.stderr


def old_pool(**settings):
    return {"listen": "127.0.0.1:22121", "redis": True, "servers": ["127.0.0.1:6379:1"], **settings}


@pytest.fixture(scope="module")
def takeover(module_lab):
    """A twemproxy over 25 servers, and its import. On each server, every key holds that server's address."""
    nodes = module_lab.nodes(23) + module_lab.nodes(2, unix=True)
    for node in nodes:
        node.call("MSET", *[part for key in sample_keys() for part in (key, node.address)])
    aliases = [f" shard{i}" if i % 3 == 0 else "" for i in range(25)]
    aliases[1] = " é:/x"

    def servers(equal):
        return [f"{node.address}:{1 if equal else 1 + i * 7 % 5}{aliases[i]}" for i, node in enumerate(nodes)]
    pools = {name: old_pool(listen=module_lab.address(), servers=servers(name == "equal"), **settings)
             for name, settings in POOLS.items()}
    on_x86 = platform.machine() in ("x86_64", "i686")
    result = ringway("import", start_nutcracker(module_lab, pools), *([] if on_x86 else ["--unsigned-bytes"]))
    assert result.returncode == 0, result.stderr
    return pools, module_lab.fleet_file(result.stdout)


@pytest.mark.parametrize("name", POOLS)
def test_every_key_is_where_twemproxy_looks(module_lab, takeover, name):
    pools, fleet = takeover
    keys = sample_keys()
    replies = module_lab.client(pools[name]["listen"]).pipeline([("GET", key) for key in keys])
    expected = [decode(reply).decode() for reply in replies]

    nodes = yaml.load(fleet.read_text(), yaml.CSafeLoader)["pools"][name]["nodes"]
    addresses = {node["name"]: node["address"] for node in nodes}
    located = ringway("locate", fleet, "--pool", name, input="\n".join(keys) + "\n").stdout
    owners = [line.split("\t")[1] for line in located.splitlines()]
    assert [addresses[owner] for owner in owners] == expected
    assert len(set(expected)) > 20 or name == "crc32-ketama"


@pytest.mark.parametrize("password, database", [(None, "db3"), ('s3 "cret', "db0")])
def test_an_imported_pool_serves_what_twemproxy_wrote(lab, password, database):
    """With a password, twemproxy's SELECT fails and it carries on in database 0."""
    nodes = lab.nodes(3, password=password)
    old = old_pool(listen=lab.address(), redis_db=3, hash="md5", timeout=20000,
                   servers=[f"{node.address}:1" for node in nodes])
    if password:
        old["redis_auth"] = password
    start_nutcracker(lab, {"old": old})
    keys = sample_keys()[:200]
    twemproxy = lab.client(old["listen"], password=password)
    assert set(twemproxy.pipeline([("SET", key, key) for key in keys])) == {b"+OK\r\n"}
    assert list(nodes[0].info("keyspace")) == [database]

    fleet, _ = imported(lab, {"old": {**old, "listen": lab.address()}})
    proxy = lab.serve(fleet, password=password)
    assert proxy.client(password=None).call("GET", "k").startswith(b"-NOAUTH") == bool(password)
    assert proxy.value("MGET", *keys) == [key.encode() for key in keys]


def test_settings_and_names_carry_over(lab):
    fleet, notes = imported(lab, {
        "my cache": old_pool(listen="0.0.0.0:22121", auto_eject_hosts=True, server_failure_limit=5, backlog=9,
                             server_retry_timeout=2000, timeout=400, redis_db=2,
                             servers=["10.0.0.1:11211:1", "::1:6379:2", "/run/r.sock:3", "h:11211:1 alias"]),
        "store": old_pool(listen="/run/t.sock 0666", redis_auth="hunter2"),
    }, "--unsigned-bytes")
    assert fleet["pools"]["my-cache"] == {
        "listen": "0.0.0.0:22121", "allow_unauthenticated": True, "mode": "cache", "database": 2,
        "ring": {"algorithm": "twemproxy", "distribution": "ketama", "hash": "fnv1a_64",
                 "unsigned_bytes": True},
        "health": {"failures": 5, "max_backoff": "2000ms"},
        "timeouts": {"connect": "400ms", "request": "400ms"},
        "nodes": [{"name": "10.0.0.1", "address": "10.0.0.1:11211", "weight": 1},
                  {"name": "::1:6379", "address": "[::1]:6379", "weight": 2},
                  {"name": "/run/r.sock:", "address": "/run/r.sock", "weight": 3},
                  {"name": "alias", "address": "h:11211", "weight": 1}],
    }
    store = fleet["pools"]["store"]
    assert (store["listen"], store["mode"], store["password"]) == ("/run/t.sock", "store", "hunter2")
    assert all(subject in notes for subject in ("no password", "backlog", "permissions", "waited for ever"))
    assert "hunter2" not in notes


def test_pools_that_cannot_be_carried_over_are_named(lab):
    pools = {"memory": old_pool(redis=False), "dice": old_pool(distribution="random"), "good": old_pool(),
             "twins": old_pool(servers=["h:1:1 a", "h:1:1 b"])}
    fleet, notes = imported(lab, pools, status=1)
    assert list(fleet["pools"]) == ["good"]
    report = json.loads(ringway("import", "--json", lab.fleet_file(pools)).stdout)
    assert yaml.safe_load(report["fleet"]) == fleet
    causes = [('"memory"', "memcached"), ('"dice"', "random"), ('"twins"', "duplicate address")]
    for line, (pool, cause) in zip(report["skipped"], causes, strict=True):
        assert pool in line and cause in line and f"not imported: {line}\n" in notes


def test_pools_that_share_a_server_leave_each_other_alone(lab):
    def pool(port, server, **settings):
        return old_pool(listen=f"127.0.0.1:{port}", servers=[f"{server}:1:1"], **settings)
    fleet, notes = imported(lab, {
        "orders": pool(1, "h", redis_db=1), "pages": pool(2, "h", auto_eject_hosts=True),
        "apart": pool(3, "h", auto_eject_hosts=True, redis_db=2),
        "alone": pool(4, "i", auto_eject_hosts=True)})
    assert {name: (each["mode"], each.get("resharding", True)) for name, each in fleet["pools"].items()} == {
        "orders": ("store", True), "pages": ("store", False), "apart": ("cache", True),
        "alone": ("cache", True)}
    assert '"pages": it shares a server with pool "orders"' in notes and notes.count("shares a server") == 1


def test_crc32_with_ketama_is_kept_with_a_warning(lab):
    fleet, notes = imported(lab, {"a": old_pool(hash="crc32")})
    assert fleet["pools"]["a"]["ring"]["hash"] == "crc32"
    assert "nearly every key on one node" in notes


@pytest.mark.parametrize("twemproxy, cause", [
    ({"a": old_pool(servers=["127.0.0.1:6379"])}, ":5:5: servers: expected"),
    ({"a": old_pool(servers=["h:1:0"])}, "above 0"),
    ({"a": old_pool(hash="sha1")}, 'not "sha1"'),
    ({"a": old_pool(hash_tag="{")}, "two characters"),
    ({"a": old_pool(distrbution="modula")}, 'nearest known one is "distribution"'),
    ({"a": old_pool(), "b": old_pool()}, "the pools conflict"),
    ({"pools": {"a": {}}}, "a fleet file already"),
])
def test_a_mistake_prints_no_fleet(lab, twemproxy, cause):
    fleet, message = imported(lab, twemproxy, status=1)
    assert fleet is None and cause in message
