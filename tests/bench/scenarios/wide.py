"""Each feature beside the peers that have it, or else beside direct Redis."""

from ..scenario import Scenario
from ..workload import (CURSOR, HELLO_3, INTEGER, OK, Exchange, Load, Operation, Starts, array, bulk, call,
                        command, get, key, set_, value)

QUEUED = "+QUEUED\r\n"
TRANSACTION = Operation(
    call("MULTI", reply=OK) + call("SET", key(), value(64), reply=QUEUED) + call("GET", key(), reply=QUEUED)
    + call("EXEC", reply=array(OK, bulk(value(64)))))

SCRIPT = command("EVAL", "return redis.call('GET', KEYS[1])", 1, key(), reply=bulk(value(64)))

QUEUE = key(prefix="queue:")
HAND_OVER = Operation(call("RPUSH", QUEUE, value(64), reply=INTEGER),
                      follower=call("BLPOP", QUEUE, 0, reply=array(bulk(QUEUE), bulk(value(64)))))

SUBSCRIBED = array(bulk("subscribe"), bulk("news"), ":1\r\n")
SUBSCRIBE = Operation(Exchange(), follower=call("SUBSCRIBE", "news", reply=SUBSCRIBED))
PUBLISH = Operation(call("PUBLISH", "news", value(64), reply=INTEGER),
                    follower=Exchange(replies=[array(bulk("message"), bulk("news"), bulk(value(64)))]))


def fan_out(subscribers: int) -> Scenario:
    """A request here is one message reaching one subscriber."""
    load = Load([PUBLISH], clients=1, pipeline=4, followers=subscribers, greeting=SUBSCRIBE)
    return Scenario(f"pubsub-{subscribers}", load, peers=["predixy"])


def scan(count: int) -> Scenario:
    load = Load([command("SCAN", CURSOR, "COUNT", count, reply=Starts("*2\r\n$"))], clients=10, keys=50_000)
    return Scenario(f"scan-{count}", load, set_(), peers=["predixy"])


def whole_list(length: int) -> Scenario:
    items = [value(16), *(f"item:{i:011}" for i in range(1, length))]
    read = command("LRANGE", key(), 0, -1, reply=array(*map(bulk, items)))
    # DEL first, because filling may visit a key twice.
    fill = Operation(call("DEL", key(), reply=INTEGER) + call("RPUSH", key(), *items, reply=INTEGER))
    return Scenario(f"lrange-{length}", Load([read], clients=4, keys=8), fill)


SCENARIOS = [
    Scenario("resp3-p16", Load([get()], pipeline=16, greeting=HELLO_3), set_(), peers=[]),
    Scenario("tls", Load([get()]), set_(), peers=[], tls=True),
    Scenario("tls-16k", Load([get(16384)], keys=1000), set_(16384), peers=[], tls=True),
    Scenario("unix", Load([get()]), set_(), unix=True),
    Scenario("zipf-p16", Load([get(weight=9), set_()], pipeline=16, keys=100_000, zipf=1.2), set_()),
    Scenario("transaction", Load([TRANSACTION]), peers=[]),
    Scenario("script", Load([SCRIPT]), set_()),
    Scenario("blocking-pop", Load([HAND_OVER], clients=25, followers=1), peers=["predixy"]),
    fan_out(100),
    fan_out(1000),
    scan(100),
    scan(1000),
    whole_list(10_000),
    whole_list(100_000),
    Scenario("reconnect", Load([get()], clients=10, reconnect=True, greeting=Operation(Exchange())), set_()),
    Scenario("clients-1000", Load([get()], clients=1000), set_()),
    Scenario("clients-10000", Load([get()], clients=10_000), set_(), length=2),
    Scenario("nodes-256", Load([get()], pipeline=16), set_(), nodes=256, direct=False),
    Scenario("workers-2", Load([get()], pipeline=16), set_(), workers=2, direct=False),
]
