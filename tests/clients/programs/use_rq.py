import operator
import os

import redis
from rq import Queue, Retry, Worker

connection = redis.Redis.from_url(os.environ["REDIS_URL"])
high, low = queues = [Queue(name, connection=connection) for name in ("high", "low")]
jobs = [queues[n % 2].enqueue(operator.mul, n, 2) for n in range(20)]
dependent = high.enqueue(operator.add, 1, 2, depends_on=jobs[-1])
failing = low.enqueue(operator.truediv, 1, 0, retry=Retry(max=1))

worker = Worker(queues, connection=connection)
worker.work(max_jobs=len(jobs) + 3, logging_level="CRITICAL")

assert [job.return_value() for job in jobs] == [n * 2 for n in range(20)]
assert dependent.return_value() == 3
assert low.failed_job_registry.get_job_ids() == [failing.id]
low.failed_job_registry.requeue(failing.id)
assert low.job_ids == [failing.id]
print("passed")
