"""Users held to prefixes, changes to users, and where secrets must not show."""

import json

from harness import encode, ringway
from harness.admin import fetch

OK = b"+OK\r\n"
OUTSIDE = [
    ("DEL", "t:a", "x"), ("MSET", "t:a", 1, "x", 2), ("COPY", "x", "t:a"), ("SMOVE", "t:a", "x", "m"),
    ("BLPOP", "t:a", "x", 1), ("BLMOVE", "t:a", "x", "LEFT", "LEFT", 1), ("BZMPOP", 1, 2, "t:a", "x", "MIN"),
    ("XREAD", "BLOCK", 1, "STREAMS", "t:a", "x", 0, 0), ("XGROUP", "CREATE", "x", "g", "$"),
    ("OBJECT", "ENCODING", "x"), ("MEMORY", "USAGE", "x"), ("DUMP", "x"), ("MOVE", "x", 1),
    ("SORT", "t:a", "STORE", "x"), ("SORT", "t:a", "BY", "x*"), ("SORT_RO", "t:a", "GET", "*"),
    ("GEORADIUS", "t:a", 0, 0, 1, "m", "STOREDIST", "x"), ("BITOP", "OR", "t:a", "x"),
    ("PFMERGE", "t:a", "x"),
    ("SINTERCARD", 2, "t:a", "x"), ("LCS", "t:a", "x"), ("JSON.MGET", "t:a", "x", "$"), ("WATCH", "t:a", "x"),
    ("PUBLISH", "x", 1), ("SPUBLISH", "x", 1), ("SSUBSCRIBE", "x"), ("PUBSUB", "NUMSUB", "x"),
    ("FLUSHALL",), ("FUNCTION", "FLUSH"), ("CLIENT", "LIST"), ("CLIENT", "KILL", "USER", "default"),
    ("CLIENT", "UNBLOCK", 1), ("SLOWLOG", "RESET"), ("CONFIG", "SET", "maxmemory", 1),
]


def tenancy(lab, nodes=2, **rules):
    """Returns the proxy, a client that may do everything, and a client of the user `tenant`."""
    proxy = lab.proxy(nodes, password="r", users=[{"name": "tenant", "passwords": ["p"], **rules}],
                      commands={"allow": ["CONFIG", "ACL", "DEBUG"]}, transactions="split")
    return proxy, proxy.client(password="r"), proxy.client(user="tenant", password="p")


def is_forbidden(reply):
    return reply.startswith(b"-NOPERM")


def test_prefixes_hold_for_every_kind_of_command_and_inside_multi(lab):
    _, root, tenant = tenancy(lab, keys=["t:"])
    for command in OUTSIDE:
        assert is_forbidden(tenant.call(*command)), command
        replies = tenant.pipeline([("MULTI",), ("SET", "t:a", 1), command, ("EXEC",)])
        assert is_forbidden(replies[2]) and replies[3].startswith(b"-EXECABORT"), command
    assert root.value("DBSIZE") == 0
    assert tenant.value("ROLE")[0] == b"master"


def test_listings_show_only_the_users_keys_inside_multi_too(lab):
    _, root, tenant = tenancy(lab, 1, keys=["t:"])
    root.pipeline([("SET", "t:a", 1), *[("SET", f"secret{i}", 1) for i in range(20)]])
    listings = [("KEYS", "*"), ("SCAN", 0, "COUNT", 100), ("RANDOMKEY",)]
    assert tenant.pipeline([("MULTI",), *listings, ("EXEC",)])[-1] == b"*3\r\n" + b"".join(
        [encode("t:a"), b"*2\r\n$1\r\n0\r\n" + encode("t:a"), b"$3\r\nt:a\r\n"])
    assert b"secret" not in tenant.call("INFO", "everything")


def test_scripts_and_administration_are_granted_only_by_name(lab):
    proxy, _, tenant = tenancy(lab, 1, keys=["t:"])
    script, listing = ("EVAL", "return 1", 1, "t:a"), ("CLIENT", "LIST")
    for rules, forbidden in [(["@all"], [True, True]), (["-@write"], [True, True]), (["@slow"], [True, True]),
                             (["eval"], [False, True]), (["client list"], [True, False]),
                             (["@all", "@scripting", "@admin"], [False, False])]:
        proxy.pool["users"][0]["commands"] = rules
        assert proxy.reload()
        assert [is_forbidden(reply) for reply in tenant.pipeline([script, listing])] == forbidden, rules
    for command in [("EVAL", "return 1", 1, "x"), ("FLUSHDB",), ("SLOWLOG", "GET"), ("ACL", "LOG"),
                    ("DEBUG", "OBJECT", "x")]:
        assert is_forbidden(tenant.call(*command)), command


def test_notifications_name_only_the_users_keys(lab):
    node = lab.node(args=["--notify-keyspace-events", "KEA"])
    _, root, tenant = tenancy(lab, [node], keys=["t:"], channels=["__key"])
    assert tenant.value("PSUBSCRIBE", "__key*")[0] == b"psubscribe"
    root.pipeline([("SET", "secret", 1), ("SET", "t:a", 1)])
    assert [tenant.read(), tenant.read()] == [encode("pmessage", "__key*", "__keyspace@0__:t:a", "set"),
                                              encode("pmessage", "__key*", "__keyevent@0__:set", "t:a")]


def test_a_user_held_to_channels_cannot_read_the_slow_log(lab):
    _, _, tenant = tenancy(lab, 1, channels=["t:"])
    assert is_forbidden(tenant.call("SLOWLOG", "GET"))


def test_a_reload_reaches_a_queued_transaction(lab):
    proxy, root, tenant = tenancy(lab, 1, keys=["t:"])
    tenant.pipeline([("MULTI",), ("DBSIZE",), ("SET", "t:a", 1)])
    proxy.pool["users"][0]["keys"] = ["u:"]
    assert proxy.reload()
    assert b"NOPERM" in tenant.call("EXEC") and root.value("DBSIZE") == 0
    assert tenant.pipeline([("MULTI",), ("SET", "u:a", 1), ("EXEC",)])[-1] == b"*1\r\n" + OK


def test_a_reload_says_which_users_and_rules_changed(lab):
    users = [{"name": name, "passwords": ["p"]} for name in ("kept", "rekeyed", "narrowed", "gone")]
    proxy = lab.proxy(1, users=users)
    users[1]["passwords"], users[2]["commands"], users[3]["name"] = ["q"], ["@read"], "new"
    proxy.pool["commands"] = {"deny": ["KEYS"]}
    assert proxy.reload({**proxy.fleet, "drain_timeout": "3s"}) and proxy.reload()
    first, second = proxy.events("reloaded")
    assert first.endswith("; changed drain_timeout; pool main: added user new, removed user gone, "
                          "changed user rekeyed narrowed, changed commands")
    assert second.endswith("as before")


def test_secrets_come_from_files_and_variables_and_show_nowhere(lab):
    lab.path("password").write_text("secret-one\r\n")
    pool = lab.pool([lab.node(password="secret-node")], node_password={"env": "NODE_PASSWORD"},
                    password={"file": "password"}, slowlog={"slower_than": "0ms"},
                    commands={"allow": ["CONFIG"]})
    proxy = lab.serve({"admin": lab.address(), "log": {"level": "debug", "format": "json"},
                       "pools": {"main": pool}}, env={"NODE_PASSWORD": "secret-node"})
    client = proxy.client(password="secret-one")
    lab.path("password").write_text("secret-two")
    assert proxy.reload() and proxy.events("reloaded", "changed user default")
    assert client.pipeline([("AUTH", "secret-one"), ("AUTH", "secret-two")])[1] == OK
    client.pipeline([("HELLO", 2, "AUTH", "default", "secret-two"),
                     ("CONFIG", "SET", "masterauth", "secret-three"),
                     ("MIGRATE", "127.0.0.1", 1, "k", 0, 1, "AUTH", "secret-four"),
                     ("SET", "private-key", "v")])
    slow = str(client.value("SLOWLOG", "GET", -1))
    assert "MIGRATE" in slow and "private-key" in slow and "secret" not in slow
    shown = [proxy.log(), ringway("status", proxy.path).stdout, str(client.value("CLIENT", "LIST")),
             str(client.value("INFO", "everything")),
             *(fetch(proxy.fleet["admin"], path)[1] for path in ("/metrics", "/status"))]
    assert not [text for text in shown if "secret" in text or "private-key" in text]
    assert all(json.loads(line)["event"] for line in proxy.log().splitlines())
