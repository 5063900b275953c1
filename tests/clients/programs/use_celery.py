"""The application that the workers load, and the steps that its caller runs."""

import os
import sys
import time

import redis
from celery import Celery, chain, chord, group

URL = os.environ["REDIS_URL"]
app = Celery("use_celery", broker=URL, backend=URL)


@app.task(name="add")
def add(a, b):
    return a + b


@app.task(name="total")
def total(numbers):
    return sum(numbers)


@app.task(name="flaky", bind=True)
def flaky(self):
    if self.request.retries == 0:
        raise self.retry(countdown=0)
    return "recovered"


def work():
    for n, queue in enumerate(["celery", "urgent", "bulk"] * 5):
        assert add.apply_async((n, n), queue=queue, priority=n % 9).get(timeout=30) == 2 * n
    assert group(add.s(n, 1) for n in range(30))().get(timeout=30) == list(range(1, 31))
    assert chord(add.s(n, 0) for n in range(10))(total.s()).get(timeout=30) == 45
    assert chain(add.s(1, 2), add.s(3))().get(timeout=30) == 6
    assert flaky.delay().get(timeout=30) == "recovered"
    assert len(app.control.ping(limit=1, timeout=30)) == 1


def reserve():
    for n in range(5):
        add.apply_async((n, n), queue="later", countdown=600)
    inspect = app.control.inspect(["celery@later"], limit=1, timeout=30)
    while len(inspect.scheduled()["celery@later"]) < 5:
        time.sleep(0.05)
    assert redis.Redis.from_url(URL).llen("later") == 0


def requeued():
    client = redis.Redis.from_url(URL)
    assert (client.llen("later"), client.hlen("unacked")) == (5, 0)


if __name__ == "__main__":
    {"work": work, "reserve": reserve, "requeued": requeued}[sys.argv[1]]()
    print("passed")
