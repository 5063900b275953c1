import os

import redis


def use(**options):
    client = redis.from_url(os.environ["REDIS_URL"], decode_responses=True, client_name="app", **options)
    client.flushall()
    values = {f"key:{i}": str(i) for i in range(200)}
    client.mset(values)
    assert client.mget(list(values)) == list(values.values())
    assert set(client.scan_iter("key:*")) == set(values)
    assert client.info()["db0"]["keys"] == client.dbsize() == 200
    assert client.client_info()["name"] == "app"
    client.hset("hash", mapping={"a": 1})
    assert client.hgetall("hash") == {"a": "1"}
    assert client.pipeline().incr("{t}a").incr("{t}b").execute() == [1, 1]

    def copy(pipeline):
        value = pipeline.get("{t}a")
        pipeline.multi()
        pipeline.set("{t}b", value + "0")

    assert client.transaction(copy, "{t}a") == [True] and client.get("{t}b") == "10"
    with client.lock("lock", timeout=10) as lock:
        assert lock.extend(10) and not client.lock("lock").acquire(blocking=False)
    assert not client.exists("lock")

    client.rpush("q3", "job")
    assert list(client.blpop(["q1", "q2", "q3", "q4"], 5)) == ["q3", "job"]
    client.xgroup_create("stream", "group", mkstream=True)
    entry = client.xadd("stream", {"a": 1})
    assert entry in str(client.xreadgroup("group", "me", {"stream": ">"}, block=5000))
    assert client.xack("stream", "group", entry) == 1

    with client.pubsub() as listener:
        listener.subscribe("news")
        assert listener.get_message(timeout=20)["type"] == "subscribe"
        assert client.publish("news", "hi") == 1
        assert listener.get_message(timeout=20)["data"] == "hi"
        listener.unsubscribe()
        assert listener.get_message(timeout=20)["type"] == "unsubscribe"


use()
if redis.VERSION >= (5,):
    use(protocol=3)
print("passed")
