"""check, locate and plan as an operator runs them, and placement against its definition and a real nginx."""

import contextlib
import ctypes
import http.client
import itertools
import json
import math
import re
import shutil
import socket
from fractions import Fraction
from xml.etree import ElementTree

import pytest

from harness import node_entry, ringway, wait_until
from harness.addresses import accepts_connections
from harness.load import Load


def nodes(count, each=lambda number: {}):
    return [{"name": f"cache-{i:02}", "address": f"127.0.0.1:{7000 + i}", **each(i)}
            for i in range(1, count + 1)]


def fleet(lab, members, **settings):
    return lab.fleet_file({"pools": {"main": {"listen": "127.0.0.1:6380", "nodes": members, **settings}}})


def output(*arguments, **options):
    result = ringway(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def report(*arguments):
    return json.loads(output(*arguments, "--json"))


def locate(path, keys, *options):
    lines = output("locate", path, *options, input="\n".join(keys)).splitlines()
    return [line.split("\t")[1:] for line in lines]


def xxh3(data):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    function.restype = ctypes.c_uint64
    return function(data, ctypes.c_size_t(len(data)))


def claim_time(name, weight, arc, bits):
    """docs/placement.md's definition of arcs, taken literally."""
    def secret(number):
        value = (xxh3(name.encode()) + number * 0x9E3779B97F4A7C15) % 2**64
        value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
        return (value ^ value >> 31) >> 32

    turn = arc
    for number, multiplier in enumerate([0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35], 1):
        turn = (turn ^ secret(number)) * multiplier % 2**bits
        turn ^= turn >> (bits + 1) // 2
    left = (2**32 - 1 - (turn << 32 - bits | secret(4) >> bits)) | 1
    halvings = 32 - left.bit_length()
    segment, within = divmod((left << halvings) - 2**31, 2**25)
    low, high = (round(2**26 * math.log2(1 + i / 64)) for i in (segment, segment + 1))
    return ((halvings + 1 << 26) - low - ((high - low) * within >> 25)) / Fraction(weight)


@pytest.mark.parametrize("bits", [11, 16])
def test_arcs_follow_their_definition(lab, bits):
    members = nodes(7, lambda i: {"weight": 0.5 + i % 3})
    keys = [f"user:{i}" for i in range(150)]
    expected = [[node["name"] for node in sorted(members, key=lambda node: claim_time(
        node["name"], node["weight"], xxh3(key.encode()) >> 64 - bits, bits))] for key in keys]
    path = fleet(lab, members, ring={"arcs": 2**bits})
    assert locate(path, keys, "--owners", 99) == expected
    assert locate(path, keys) == [owners[:1] for owners in expected]


def test_nginx_places_every_key_alike(lab):
    addresses = [lab.address() for _ in range(8)] + [f"127.0.0.2:{lab.port()}", lab.address(unix=True)]
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        addresses.append(f"[::1]:{lab.port()}")
    members = [{"name": f"n{i}", "address": each, "weight": 1 + i % 3} for i, each in enumerate(addresses)]
    written = [f"unix:{each}" if each.startswith("/") else each for each in addresses]

    def upstream(name, down):
        servers = "".join(f"server {address} weight={node['weight']} {'down' * (node['name'] == down)};"
                          for node, address in zip(members, written))
        return f"upstream {name} {{ hash $http_x_key consistent; {servers} keepalive 32; }}"

    front = lab.address()
    backends = "".join(f"server {{ listen {address}; return 200 {node['name']}; }}"
                       for node, address in zip(members, written))
    temporary = "".join(f"{kind}_temp_path {lab.path(kind)};"
                        for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    lab.path("nginx.conf").write_text(f"""
        daemon off; master_process off; pid {lab.path('nginx.pid')}; error_log stderr; events {{}}
        http {{ access_log off; {temporary} {backends} {upstream('whole', None)} {upstream('degraded', 'n2')}
            proxy_http_version 1.1; proxy_set_header Connection "";
            server {{ listen {front};
                location /whole {{ proxy_pass http://whole; }}
                location /degraded {{ proxy_pass http://degraded; }} }} }}""")
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    server = lab.process(program, "-e", "stderr", "-p", lab.directory, "-c", lab.path("nginx.conf"))
    server.wait_alive(lambda: accepts_connections(front), "listening")
    connection = http.client.HTTPConnection(front)
    lab.on_close(connection.close)

    def ask(path, key):
        connection.request("GET", path, headers={"X-Key": key.encode()})
        return connection.getresponse().read().decode()

    keys = [pattern.format(i) for i in range(300) for pattern in ["user:{}", "{{tag}}{}", "clé:中{}"]]
    owners = locate(fleet(lab, members, ring={"algorithm": "nginx"}), keys, "--owners", 2)
    assert {first for first, _ in owners} == {node["name"] for node in members}
    assert [ask("/whole", key) for key in keys] == [first for first, _ in owners]
    survivors = [second if first == "n2" else first for first, second in owners]
    assert [ask("/degraded", key) for key in keys] == survivors


def test_locate_reads_keys_as_people_save_them(lab):
    path = fleet(lab, nodes(4))
    clean = output("locate", path, "a", "b c", "é", text=False)
    assert re.fullmatch("a\tcache-0.\nb c\tcache-0.\né\tcache-0.\n", clean.decode())
    assert output("locate", path, input="\ufeffa\r\nb c\r\n\r\né".encode(), text=False) == clean
    assert b"UTF-16" in ringway("locate", path, input="a\n".encode("utf-16"), text=False).stderr
    assert output("locate", path, "--", "-\x1b[2J\tx").startswith("-\\x1b[2J\\x09x\t")


def test_locate_as_json_and_with_reasons(lab):
    members = nodes(4, lambda i: {"labels": ["eu" if i < 3 else "us"]})
    path = fleet(lab, members, routes=[{"prefix": "eu:", "labels": ["eu"]}],
                 rollout={"percent": "25%", "ring": {"algorithm": "vnodes"}})
    routed, binary = json.loads(output("locate", path, "--json", "--explain", "--owners", 3,
                                       input=b"eu:{x}\n\xff\x00\n", text=False))
    assert (routed["key"], sorted(routed["owners"])) == ("eu:{x}", ["cache-01", "cache-02"])
    assert re.fullmatch(r'route "eu:", \w+ ring of 2 nodes labelled "eu", by the hash tag "x"; '
                        r"rollout at 25%: \w+ layout, changes sides at [\d.]+%", routed["why"])
    assert (binary["key_hex"], binary["node"], len(binary["owners"])) == ("ff00", binary["owners"][0], 3)


def test_pools_are_chosen_by_name(lab):
    def pools(**sizes):
        return lab.fleet_file({"pools": {name: {"listen": f"127.0.0.1:{6380 + i}", "nodes": nodes(size),
                                                "resharding": False}
                                         for i, (name, size) in enumerate(sizes.items())}})
    old, new = pools(a=1, b=2, gone=1), pools(a=1, b=3, fresh=1)
    assert output("locate", old, "--pool", "a", "key") == "key\tcache-01\n"
    for arguments in [("locate", old, "key"), ("check", old, "--pool", "z"),
                      ("plan", new, old, "--keys", old)]:
        result = ringway(*arguments)
        assert (result.returncode, result.stdout) == (1, "") and "a, b, gone" in result.stderr
    assert [pool["name"] for pool in report("check", old, "--pool", "b")["pools"]] == ["b"]
    planned = report("plan", old, new)
    assert [(pool["name"], round(pool["moved"], 1)) for pool in planned["pools"]] == [("a", 0), ("b", 0.3)]
    assert (planned["removed_pools"], planned["added_pools"]) == (["gone"], ["fresh"])


def test_mistakes_are_named(lab):
    path = fleet(lab, nodes(2))
    for arguments in [("check",), ("plan", path), ("locate", path, "--owners", 0), ("check", path, "--frob"),
                      ("plan", path, path, "--json", "--svg")]:
        result = ringway(*arguments)
        assert result.returncode == 2 and "Example" in result.stderr
    broken = fleet(lab, nodes(2, lambda i: {"weight": i}), ring={"algorithm": "jump"})
    for arguments, cause in [(("check", broken), "cannot honour weights"),
                             (("plan", path, broken), "weights"),
                             (("plan", path, path, "--keys", lab.path("absent")), "No such file"),
                             (("plan", path, path, "--keys", lab.directory), "Is a directory"),
                             (("plan", path, path, "--keys", "-"), "holds no keys")]:
        result = ringway(*arguments)
        assert (result.returncode, result.stdout) == (1, "") and cause in result.stderr


def test_check_shows_shares_for_each_ring(lab):
    members = nodes(5, lambda i: {"weight": [4, 4, 1, 1, 0][i - 1], "labels": ["small"] * (i > 2)})
    path = fleet(lab, members, routes=[{"prefix": "s:", "labels": ["small"]},
                                       {"prefix": "t:", "node": "cache-05"}])
    checked = report("check", path)
    whole, small, pin = checked["pools"][0]["rings"]
    assert checked["warnings"] == []
    assert [node["fair_share"] for node in whole["nodes"]] == [0.4, 0.4, 0.1, 0.1]
    assert [node["share"] for node in small["nodes"]] == pytest.approx([0.5, 0.5], abs=0.01)
    assert (whole["drained"], small["routes"], pin["routes"]) == (["cache-05"], ["s:"], ["t:"])
    assert 65536 < whole["memory"] < 67000
    text = output("check", path)
    assert whole["fingerprint"] in text and '"t:": all on cache-05' in text
    assert re.search(rf"cache-03 +{whole['nodes'][2]['share']:.2%} +10.00%", text)


@pytest.mark.parametrize("count, ring", [
    (600, {}), (100, {"algorithm": "vnodes", "points": 40}), (100, {"algorithm": "nginx", "points": 40}),
    (4, {"algorithm": "twemproxy", "hash": "crc32"})])
def test_the_setting_that_check_advises_cures_an_overload(lab, count, ring):
    result = ringway("check", fleet(lab, nodes(count), ring=ring))
    assert result.returncode == 0
    advice = re.search(r"of its fair share.* set ring: \{(.*)\}", result.stderr)[1]
    cured = {key: int(value) if value.isdigit() else value
             for key, value in re.findall(r"(\w+): (\w+)", advice)}
    assert report("check", fleet(lab, nodes(count), ring=cured))["warnings"] == []


@pytest.mark.parametrize("settings, warning", [
    ({"ring": {"algorithm": "twemproxy", "hash": "crc32"}}, "crc32"),
    ({"routes": [{"prefix": "q:", "together": True}, {"prefix": "q:x", "node": "cache-01"}]},
     "out of the together"),
    ({"routes": [{"prefix": "eu:"}]}, "does nothing"),
    ({"rollout": {"percent": "5%"}}, "moves nothing"),
    ({"rollout": {"percent": "5%", "labels": ["new"], "nodes": nodes(4, lambda i: {"labels": ["new"]})}},
     "both"),
    ({"rollout": {"percent": "5%", "prefixes": ["a:"], "nodes": nodes(4)}}, "hash tag")])
def test_check_warns(lab, settings, warning):
    assert warning in "".join(report("check", fleet(lab, nodes(3), **settings))["warnings"])


@pytest.mark.parametrize("first, second, warns", [
    ({"mode": "cache"}, {}, True),
    ({"mode": "cache"}, {"database": 1}, True),
    ({"mode": "store"}, {"database": 1}, True),
    ({"mode": "store", "resharding": False}, {"database": 1}, False),
    ({"mode": "cache", "database": 2}, {"database": 1}, False)])
def test_check_warns_of_a_cache_whose_keys_another_pool_reaches(lab, first, second, warns):
    pools = {"first": {"listen": "127.0.0.1:6380", "nodes": nodes(3), **first},
             "second": {"listen": "127.0.0.1:6381", "nodes": nodes(3), "mode": "cache", **second}}
    warnings = report("check", lab.fleet_file({"pools": pools}))["warnings"]
    assert ['keys of the cache "second"' in warning for warning in warnings] == [True] * warns


@pytest.mark.parametrize("algorithm, moved, flows", [
    ("arcs", 0.111, 8), ("jump", 0.111, 8), ("rendezvous", 0.111, 8), ("modulo", 0.889, 64)])
def test_plan_shows_the_cost_of_a_ninth_node(lab, algorithm, moved, flows):
    files = [fleet(lab, nodes(count), ring={"algorithm": algorithm}) for count in (8, 9)]
    (pool,) = report("plan", *files)["pools"]
    assert (pool["moved"], pool["least_possible"]) == pytest.approx((moved, 0.111), abs=0.004)
    assert len(pool["flows"]) == flows
    assert sum(flow["share"] for flow in pool["flows"]) == pytest.approx(pool["moved"])
    assert [node["reads_missed_if_down"] for node in pool["nodes"]] == pytest.approx([1 / 9] * 9, abs=0.004)


def test_plan_with_real_keys_agrees_with_locate(lab):
    old, new = fleet(lab, nodes(3)), fleet(lab, nodes(4), mode="cache")
    keys = [f"user:{i}" for i in range(2000)]
    lab.path("keys").write_text("\r\n".join(keys + keys[:1] * 2000))
    before, after = locate(old, keys), locate(new, keys)
    moved = sum(a != b for a, b in zip(before, after)) / 2000
    (pool,) = report("plan", old, new, "--keys", lab.path("keys"))["pools"]
    assert (pool["keys"], pool["moved"]) == (2000, moved)
    for node in pool["nodes"]:
        owned = after.count([node["name"]])
        assert node["after"] == owned / 2000
        assert node["reads_missed_if_down"] == (owned + 2000 * (after[0] == [node["name"]])) / 4000
    text = output("plan", old, new, "--keys", lab.path("keys"))
    assert re.search(r"cache-01 -> cache-04", text) and "█" in text and "send to the database" in text


def test_plan_understands_routes_and_rollouts(lab):
    def pinned(node, **settings):
        return fleet(lab, nodes(4), routes=[{"prefix": "t:", "node": node}], **settings)
    old = pinned("cache-01")
    assert "No key moves" in output("plan", old, old)
    (pool,) = report("plan", old, pinned("cache-02", rollout={
        "percent": "50%", "prefixes": ["in:"], "nodes": nodes(5)}))["pools"]
    assert pool["moved"] == 0
    assert {each["prefix"]: each["moved"] for each in pool["prefixes"]} == pytest.approx(
        {"t:": 1, "in:": 0.1}, abs=0.004)
    (pool,) = report("plan", old, pinned("cache-01", rollout={"percent": "25%", "nodes": nodes(5)}))["pools"]
    assert (pool["moved"], pool["nodes"][4]["fair_after"]) == pytest.approx((0.05, 0.05), abs=0.002)


def test_plan_draws_both_rings(lab):
    odd = {"name": "<b>&x", "address": "127.0.0.1:7100"}
    old, new = fleet(lab, nodes(2)), fleet(lab, [odd] + nodes(2))
    picture = ElementTree.fromstring(output("plan", old, new, "--svg"))
    rings = picture.iterfind(".//{*}g[@fill='none']")
    before, after = ({path.get("stroke") for path in ring} for ring in rings)
    assert before < after and len(after) == 3
    assert "<b>&x" in "".join(picture.itertext())


@pytest.mark.release_only
def test_two_thousand_nodes_in_thirty_two_subsets(lab):
    routes = [{"prefix": f"s{i}:", "labels": [f"l{i}"]} for i in range(32)]
    old, new = (fleet(lab, nodes(count, lambda i: {"labels": [f"l{i % 32}"]}), routes=routes)
                for count in (2048, 2049))
    (owners,) = locate(old, ["s7:key"], "--owners", 100)
    assert sorted(int(name[6:]) for name in owners) == list(range(7, 2048, 32))
    (pool,) = report("plan", old, new)["pools"]
    assert [each["prefix"] for each in pool["prefixes"] if each["moved"]] == ["s1:"]
    assert {flow["to"] for flow in pool["flows"]} == {"cache-2049"}


@pytest.mark.release_only
def test_two_thousand_nodes_reload_under_traffic(lab):
    """Each name reaches one of four servers through a symbolic link of its own."""
    servers = lab.nodes(4, unix=True)

    def entry(number, folder="a"):
        link = lab.path(f"{folder}{number}")
        link.symlink_to(servers[number % 4].address)
        return {"name": f"n{number}", "address": str(link), "labels": [f"l{number % 32}"]}
    proxy = lab.proxy([entry(i) for i in range(2048)], resharding=False,
                      health={"timeout": "30s", "interval": "2s"},
                      timeouts={"connect": "30s", "request": "30s"},
                      routes=[{"prefix": f"s{i}:", "labels": [f"l{i}"]} for i in range(32)])
    keys = [f"s{i % 32}:{i}" for i in range(128)]
    client = proxy.client()
    rounds = itertools.count(1)

    def count_up():
        assert set(client.pipeline([("INCR", key) for key in keys])) == {b":%d\r\n" % next(rounds)}
    with Load(count_up) as load:
        for number in (2048, 7):  # a node more in one subset, then a new address
            load.wait_rounds(2)
            proxy.pool["nodes"][number:number + 1] = [entry(number, "b")]
            assert proxy.reload()
        load.wait_rounds(2)
    for number, server in enumerate(servers):
        assert server.value("EXISTS", *keys[number::4]) == server.value("EXISTS", *keys) == 32


def test_a_subset_fails_over_within_itself(lab):
    first, second, outsider = lab.nodes(3)
    proxy = lab.proxy([node_entry(first, labels=["eu"]), node_entry(second, labels=["eu"]), outsider],
                      mode="cache", health={"interval": "20ms"}, failover={"max_ejected": "100%"},
                      routes=[{"prefix": "eu:", "labels": ["eu"]}])
    keys = proxy.keys_on(first, 20, "eu:")
    client = proxy.client()
    first.kill()
    wait_until(lambda: set(client.pipeline([("SET", key, 1) for key in keys])) == {b"+OK\r\n"}, "failover")
    assert second.value("EXISTS", *keys) == 20
    second.kill()
    proxy.wait_event("node_down", second.name)
    assert all(reply.startswith(b"-") for reply in client.pipeline([("SET", key, 2) for key in keys]))
    assert outsider.value("EXISTS", *keys) == 0
