"""The command table, key finders, inline quoting and glob patterns, against a real server.

$REDIS_SERVER names another server to compare with, such as a newer Redis or Valkey.
"""

import io
import random
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from harness import RINGWAY, ROOT, Client, Error, decode, encode
from harness.client import read_frame

PROBE = str(Path(RINGWAY).with_name("command-probe"))

# The table has the widest arity of any server, and Redis 7.0's flags and categories.
WIDER_ARITY = {"zrank", "zrevrank", "command|getkeys", "command|getkeysandflags", "script|debug",
               "cluster|replicate"}
NO_MULTI_IN_VALKEY = {"multi", "watch", "client|reply"}
KEYS_IN_NAME_ONLY = {"spublish", "ssubscribe", "sunsubscribe", "clusterscan"}
SCRIPTS = {"eval", "evalsha", "fcall", "eval_ro", "evalsha_ro", "fcall_ro"}

MOVABLE = """
eval s 0 a; eval s 2 a b c; eval_ro s 1 a; evalsha s 1 a b; evalsha_ro s 2 a b; fcall f 2 a b c
fcall_ro f 1 a; zunion 2 a b weights 1 2; zinter 1 a withscores; zdiff 3 a b c; zintercard 2 a b limit 1
sintercard 2 a b limit 1; zunionstore d 2 a b aggregate max; zinterstore d 1 a; zdiffstore d 2 a b
lmpop 2 a b left count 2; zmpop 1 a min; blmpop 1 2 a b left; bzmpop 1 3 a b c max; xread streams a 0
xread COUNT 1 block 5 STREAMS a streams 0 0; xreadgroup group g c noack streams a b > >; sort a
sort a limit 0 1 alpha STORE d; sort a store x store d; sort a by store get store desc; sort_ro a by w get g
georadius a 1 2 3 km; georadius a 1 2 3 km count 1 store d; georadius a 1 2 3 km storedist d
georadiusbymember a store 1 km asc; georadiusbymember a m 1 km STORE d; migrate h 1 a 0 5 copy
migrate h 1 '' 0 5 auth2 u p keys a b; msetex 2 a 1 b 2 ex 5
"""

BROKEN_COUNTS = """
eval s x; eval s -1; eval s 2 a; eval s 01 a; eval_ro s 9223372036854775807 a; evalsha {sha} 1; fcall f x
fcall f -1; fcall_ro f 2 a; zunion x a; zunion 0 a; zinter 2 a; zdiff -1 a; zintercard 0 a; zintercard 2 a
zunionstore d 0 a; zinterstore d 0 a; zdiffstore d 0 a; zunionstore d 2 a; zinter 0 a; sintercard x a
sintercard 0 a; sintercard 2 a; lmpop 0 a left; lmpop x a left; lmpop 2 a left; zmpop 3 a min
blmpop 1 0 a left; bzmpop 1 2 a min; xread count 1 block 1; xread count 1 streams; mset a 1 b; msetnx a 1 b
"""

# Later servers each word these in their own way.
AS_IN_REDIS_7_0 = "xread streams a b 0; xreadgroup group g c streams a b >"


def requests_in(text):
    return [shlex.split(request) for request in text.strip().replace("\n", ";").split(";")]


def probe_bytes(mode, data):
    output = subprocess.run([PROBE, mode], input=data, stdout=subprocess.PIPE, check=True).stdout
    stream = io.BytesIO(output)
    replies = []
    while stream.tell() < len(output):
        replies.append(read_frame(stream))
    return replies


def probe(mode, requests):
    """Each request with the probe's decoded answer."""
    replies = probe_bytes(mode, b"".join(encode(*request) for request in requests))
    return [(request, decode(reply)) for request, reply in zip(requests, replies, strict=True)]


@pytest.fixture(scope="module")
def node(module_lab):
    return module_lab.node()


@pytest.fixture(scope="module")
def client(node):
    return node.client()


@pytest.fixture(scope="module")
def theirs(client):
    """COMMAND's entry for each command and subcommand."""
    return {entry[0].decode().lower(): entry for top in client.value("COMMAND") for entry in [top, *top[9]]}


@pytest.fixture(scope="module")
def ours():
    lines = subprocess.check_output([PROBE, "table"], text=True).splitlines()
    return {line.split("\t")[0]: line.split("\t")[2:6] for line in lines}


def test_every_command_of_the_server_has_the_same_row(ours, theirs):
    assert len(theirs) > 350 and not theirs.keys() - ours.keys()
    for name, (_, arity, flags, first, last, step, categories, tips, *_) in theirs.items():
        our_arity, our_keys, our_flags, our_categories = (column.split() for column in ours[name])
        assert int(our_arity[0]) == (-3 if name in WIDER_ARITY else arity), name
        keys = [0, 0, 0] if name in KEYS_IN_NAME_ONLY else [first, last, step]
        assert list(map(int, our_keys)) == keys, name

        flags = set(flags) - ({"no_multi"} if name in NO_MULTI_IN_VALKEY else set())
        if name in SCRIPTS:
            flags.add("readonly" if name.endswith("_ro") else "write")
        compared = {"write", "readonly", "no_auth", "no_multi"}
        assert compared & set(our_flags) == compared & flags, name
        assert ("finder" in our_flags) == ("movablekeys" in flags or name in ("mset", "msetnx")), name
        assert ("one_key" in our_flags) == (our_keys == ["1", "1", "1"] and "movablekeys" not in flags), name
        if "cacheable" in our_flags:
            assert "readonly" in flags and b"nondeterministic_output" not in tips, name
        if "module" not in flags:
            assert set(our_categories) == set(categories) - ({"@blocking"} if name == "wait" else set()), name


def test_keys_are_those_that_the_server_finds(client, theirs):
    requests = [request for request in requests_in(MOVABLE) if request[0] in theirs]
    movable = {name for name, entry in theirs.items() if "movablekeys" in entry[2]}
    assert {request[0] for request in requests} == movable
    for name, (_, arity, _, first, _, step, *_) in theirs.items():
        if first and name not in movable | KEYS_IN_NAME_ONLY:
            words = name.split("|")
            count = arity if arity > 0 else 2 * step - arity
            requests.append(words + [f"k{i}" for i in range(len(words), count)])
    for request, keys in probe("keys", requests):
        assert keys == client.value("COMMAND", "GETKEYS", *request), request


def test_broken_key_counts_get_the_servers_errors(node, client):
    client.call("FUNCTION", "LOAD", "#!lua name=l\nredis.register_function('f', function() end)")
    sha = client.value("SCRIPT", "LOAD", "return 1").decode()
    requests = requests_in(BROKEN_COUNTS.format(sha=sha))
    if node.info()["redis_version"].startswith("7.0."):
        requests += requests_in(AS_IN_REDIS_7_0)
    for request, error in probe("keys", requests):
        assert isinstance(error, Error) and error == client.value(*request), request


def test_unknown_commands_get_the_servers_errors(client):
    requests = [["nope", "x"], ["", ""], ["no\r\npe", "a\nb", "c\0d"], ["n" * 200, "x" * 100, "y" * 100, "z"],
                ["nope", *range(100)], ["config|get", "x"], ["CLIENT", "nope"], ["object", "n" * 200, "k"]]
    for request, error in probe("keys", requests):
        assert error.startswith("ERR unknown") and error == client.value(*request), request


def test_wrong_argument_counts_get_the_servers_errors(client, theirs):
    requests = []
    for name, (_, arity, flags, *_) in theirs.items():
        words = name.upper().split("|")
        if name not in WIDER_ARITY and "module" not in flags:
            requests += [words + ["x"] * (count - len(words)) for count in (abs(arity) - 1, arity + 1)
                         if count >= len(words)]
    assert len(requests) > 400
    for request, error in probe("keys", requests):
        assert "wrong number" in error and error == client.value(*request), request


@pytest.mark.parametrize("request_bytes", [
    b"*01\r\n", b"*x\r\n", b"*2147483648\r\n", b"*1\r\n$04\r\n", b"*1\r\n$+4\r\n", b"*1\r\n$-1\r\n",
    b"*1\r\n$536870913\r\n", b"*1\r\nPING\r\n", b"a" * 65537,
], ids=lambda data: repr(data[:20]))
def test_malformed_requests_get_the_servers_errors(node, request_bytes):
    with Client(node.address) as client:
        client.send_raw(request_bytes)
        assert probe_bytes("frame", request_bytes)[0] == client.read()


def test_inline_commands_split_as_on_the_server(node):
    if "valkey_version" in node.info():
        pytest.skip("Valkey, unlike Redis, lets a word go on after its closing quote")
    chooser = random.Random(1)
    pieces = [b" ", b" ", b"\t", b"\r", b"\v", b'"', b'"', b"'", b"\\", b"\\x",
              b"4", b"f", b"n", b"\xe9", b'"a b" ']
    lines = [b"rpush l . " + b"".join(chooser.choices(pieces, k=chooser.randrange(9))) + b"\r\n"
             for _ in range(600)]
    accepted = 0
    for line, frame in zip(lines, probe_bytes("frame", b"".join(lines)), strict=True):
        with Client(node.address) as client:
            client.send_raw(line)
            if (reply := client.read()).startswith(b"-"):
                assert frame == reply, line
            else:
                assert decode(frame)[2:] == client.value("LPOP", "l", 100), line
                accepted += 1
    assert 100 < accepted < 500


def test_patterns_match_as_on_the_server(node):
    chooser = random.Random(1)
    client = node.client()
    client.call("SELECT", 1)
    keys = sorted({bytes(chooser.choices(b"aabbc-]^[\\*", k=chooser.randrange(5))) for _ in range(150)})
    client.call("MSET", *(word for key in keys for word in (key, 1)))
    patterns = {bytes(chooser.choices(b"aabc***??[[]]^-\\", k=chooser.randrange(8))) for _ in range(2500)}
    matching = 0
    for (pattern, *_), matches in probe("glob", [[pattern, *keys] for pattern in sorted(patterns - {b"*"})]):
        assert matches == sorted(client.value("KEYS", pattern)), pattern
        matching += bool(matches)
    assert matching > 300


def test_the_reference_page_is_in_step():
    page = subprocess.check_output([sys.executable, ROOT / "tests/commands/reference.py", PROBE], text=True)
    assert (ROOT / "docs/commands.md").read_text() == page, "run `make command-reference`"


def test_each_command_is_served_or_refused_as_its_row_says(lab):
    proxy = lab.proxy([lab.mock()])
    refusals = {"refused": b"is not available through Ringway", "admin": b"is turned off in this pool"}
    for line in subprocess.check_output([PROBE, "table"], text=True).splitlines():
        name, kind, arity = line.split("\t")[:3]
        words = name.split("|")
        with Client(proxy.address) as client:
            client.send_raw(encode(*words, *["1"] * (abs(int(arity)) - len(words))) + encode("QUIT"))
            reply = client.read_to_end()
        if b"unknown subcommand" not in reply:
            assert [key for key in refusals if refusals[key] in reply] == [kind] * (kind in refusals), name
