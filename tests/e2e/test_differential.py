"""Random command streams, cut at random bytes, get the same replies from three nodes as from one Redis."""

import random

import pytest

from harness import decode, encode

# {k} is any key; {t} is a key under the stream's current hash tag; {v} a value; {n} a small number.
DATA = """
SET {k} {v}|SET {k} {v} NX GET|GET {k}|GET {k}|GETDEL {k}|APPEND {k} {v}|INCR {k}|INCRBYFLOAT {k} 1.5
STRLEN {k}
GETRANGE {k} {n} {n}|SETBIT {k} {n} 1|BITCOUNT {k}|TYPE {k}|PERSIST {k}|EXPIREAT {k} 4000000000|EXPIRETIME {k}
MGET {k} {k} {k} {k}|MGET {k}|MSET {k} {v} {k} {v} {k} {v}|DEL {k} {k}|UNLINK {k} {k} {k}|EXISTS {k} {k} {k}
TOUCH {k} {k}|HSET {k} {n} {v}|HGET {k} {n}|HMGET {k} {n} {n}|HLEN {k}|HINCRBY {k} {n} {n}|HGETALL hash:{n}
HSET hash:{n} {n} {n}|RPUSH {k} {v} {v}|LPOP {k}|LPOP {k} {n}|LRANGE {k} 0 -1|LPOS {k} {v}|SADD {k} {n} {n}
SMEMBERS {k}|SISMEMBER {k} {n}|ZADD {k} {n} {n}|ZSCORE {k} {n}|ZRANGE {k} 0 -1 WITHSCORES|ZPOPMIN {k}
XADD {k} 1-* f {v}|XRANGE {k} - +|XREAD STREAMS {t} {t} 0 0|PFADD log:{n} {v}|PFCOUNT log:{n}
OBJECT REFCOUNT none
RENAME {t} {t}|COPY {t} {t} REPLACE|MSETNX {t} {v} {t} {v}|LMOVE {t} {t} LEFT RIGHT|SUNIONSTORE {t} {t} {t}
ZUNION 2 {t} {t} WITHSCORES|LMPOP 2 {t} {t} LEFT|SORT {t} ALPHA STORE {t}
EVAL return{KEYS[2],ARGV[1]} 2 {t} {t} {v}
PING|PING {v}|ECHO {v}|PUBLISH {k} {v}|DBSIZE|GET|MSET {k}|MSET {k} {v} {k}|NOSUCH {v}|SET {k} {v} BOGUS
"""
OTHER = """
SELECT {n}|SELECT 0|SELECT 0|SELECT 99|SELECT x|MOVE {k} 1|KEYS key:*|CLIENT SETNAME {v}|CLIENT GETNAME
HELLO 4
CLIENT NOSUCH|EXEC|DISCARD|UNWATCH|FLUSHDB|EVAL return{1} 0|SCRIPT EXISTS nothing|BLPOP {k} {k} 0.001
CLUSTER INFO
"""


def templates(text):
    return [line.split() for line in text.strip().replace("\n", "|").split("|")]


def command_from(rng, template):
    tag = rng.choice("abc")
    makers = {
        "{k}": lambda: rng.choice([f"key:{rng.randrange(25)}", f"{{{tag}}}{rng.randrange(4)}",
                                   b"\xff\r\n", ""]),
        "{t}": lambda: f"{{{tag}}}{rng.randrange(4)}",
        "{v}": lambda: rng.choice([rng.randrange(9), "", rng.randbytes(rng.choice([3, 30, 200, 5000]))]),
    }
    return [makers[word]() if word in makers else word.replace("{n}", str(rng.randrange(4)))
            for word in template]


def stream_of(rng, length):
    data, other = templates(DATA), templates(OTHER)
    commands = []
    while len(commands) < length:
        roll = rng.random()
        if roll < 0.04:
            body = [command_from(rng, rng.choice(data)) for _ in range(rng.randrange(6))]
            commands += [["MULTI"], *body, [rng.choice(["EXEC", "EXEC", "EXEC", "DISCARD"])]]
        else:
            commands.append(command_from(rng, rng.choice(other if roll < 0.1 else data)))
    return commands


def replies_to(client, commands, rng):
    stream = b"".join(encode(*command) for command in commands)
    while stream:
        cut = rng.choice([1, 7, 100, 3000])
        client.send_raw(stream[:cut])
        stream = stream[cut:]
    replies = [client.read() for _ in commands]
    return [sorted(decode(reply)) if command[0] == "KEYS" else reply
            for command, reply in zip(commands, replies)]


@pytest.mark.parametrize("protocol", [2, 3])
def test_random_streams_get_the_replies_of_one_redis(lab, protocol):
    servers = lab.proxy(3, transactions="split"), lab.node()
    clients = [server.client(protocol=protocol) for server in servers]
    for seed in range(30):
        commands = stream_of(random.Random(seed * 10 + protocol), 200)
        got, expected = (replies_to(client, commands, random.Random(seed)) for client in clients)
        for index, command in enumerate(commands):
            assert got[index] == expected[index], (seed, index, command)
