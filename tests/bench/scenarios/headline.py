"""Everyday loads, with the goal for each: how many times less CPU a request than the best peer."""

from ..scenario import Scenario
from ..workload import INTEGER, Load, Starts, bulk, command, get, key, mget, mset, set_, value

KIB = 1024
MIB = 1024 * KIB

PING = command("PING", reply="+PONG\r\n")
EVERY_TYPE = [
    get(),
    set_(),
    command("INCR", key(prefix="counter:"), reply=INTEGER),
    command("EXPIRE", key(), 3600, reply=":1\r\n"),
    command("HSET", key(prefix="hash:"), "field", value(16), reply=INTEGER),
    command("HGETALL", key(prefix="hash:"), reply=Starts("*")),
    command("LPUSH", key(prefix="list:"), value(16), reply=INTEGER),
    command("SADD", key(prefix="set:"), value(16), reply=INTEGER),
    command("ZADD", key(prefix="sorted:"), 1, value(16), reply=INTEGER),
    command("GETRANGE", key(), 0, 15, reply=bulk(value(16))),
]

SCENARIOS = [
    Scenario("get-c50", Load([get()]), set_(), goal=2),
    Scenario("set-c50", Load([set_()]), goal=2),
    Scenario("get-c500", Load([get()], clients=500), set_(), goal=2),
    Scenario("set-c500", Load([set_()], clients=500), goal=2),
    Scenario("get-p16", Load([get()], pipeline=16), set_(), goal=2.5),
    Scenario("set-p16", Load([set_()], pipeline=16), goal=2.5),
    Scenario("mixed-p16", Load(EVERY_TYPE, pipeline=16), set_(), goal=2.5),
    Scenario("get-p128", Load([get()], pipeline=128), set_(), goal=4),
    Scenario("set-p128", Load([set_()], pipeline=128), goal=4),
    Scenario("mget-20", Load([mget(20)]), set_(), goal=2),
    Scenario("mset-20", Load([mset(20)]), goal=2),
    Scenario("mget-1000", Load([mget(1000)], clients=10), set_(), goal=2),
    Scenario("mset-1000", Load([mset(1000)], clients=10), goal=2),
    Scenario("get-16k", Load([get(16 * KIB)], keys=1000), set_(16 * KIB), goal=1.5),
    Scenario("set-16k", Load([set_(16 * KIB)], keys=1000), goal=1.5),
    Scenario("get-1m", Load([get(MIB)], clients=10, keys=32), set_(MIB), goal=1.5),
    Scenario("set-1m", Load([set_(MIB)], clients=10, keys=32), goal=1.5),
    Scenario("get-c1", Load([get()], clients=1), set_(), goal=1),
    # The proxy answers PING itself, which leaves only the client's socket: a floor for any proxy.
    Scenario("floor-c50", Load([PING]), peers=[], direct=False),
    Scenario("floor-p16", Load([PING], pipeline=16), peers=[], direct=False),
    Scenario("rate-5000", Load([get(weight=9), set_()], rate=5000), set_()),
    Scenario("rate-40000", Load([get(weight=9), set_()], rate=40_000), set_()),
]
