"""Client libraries and frameworks at real work. Each program in programs/ checks its own results."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT, Lab

PROGRAMS = Path(__file__).parent / "programs"
INSTALLED = ROOT / "build/clients"
CURRENT_PYTHON = INSTALLED / "python/bin/python"

either_mode = pytest.mark.parametrize(
    "settings", [{"mode": "store"}, {"mode": "cache"}], ids=["store", "cache"])
split_transactions = pytest.mark.parametrize(
    "settings", [{"mode": "store", "transactions": "split"}, {"mode": "cache"}], ids=["store", "cache"])
either_python = pytest.mark.parametrize("python", [
    pytest.param(sys.executable, id="debian"),
    pytest.param(CURRENT_PYTHON, id="current",
                 marks=pytest.mark.skipif(not CURRENT_PYTHON.exists(), reason="it needs micromamba")),
])


@pytest.fixture
def lab():
    with Lab() as made:
        yield made


def through_proxy(lab, **settings):
    proxy = lab.proxy(3, top={"workers": 2}, **settings)
    return {"PORT": str(proxy.port), "REDIS_URL": f"redis://{proxy.address}/0", "PYTHONPATH": str(PROGRAMS),
            "PYTHONDONTWRITEBYTECODE": "1", "NODE_PATH": str(INSTALLED / "node_modules")}


def run(lab, env, interpreter, program, *arguments):
    command = [interpreter, PROGRAMS / program, *arguments]
    result = subprocess.run(command, env={**os.environ, **env}, cwd=lab.directory, timeout=90, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    logs = "".join(f"\n{path.name}:\n{path.read_text()[-3000:]}" for path in lab.directory.glob("*.log")
                   if not path.name.startswith("node-"))
    assert result.returncode == 0 and result.stdout.endswith("passed\n"), result.stdout + logs


def together(prefix):
    return [{"prefix": prefix, "together": True}]


@either_mode
@pytest.mark.parametrize("program", ["use_ioredis.js", "use_node_redis.js"])
def test_javascript_library(lab, settings, program):
    run(lab, through_proxy(lab, **settings), "node", program)


@either_mode
def test_bullmq(lab, settings):
    run(lab, through_proxy(lab, routes=together("bull:"), **settings), "node", "use_bullmq.js")


@either_mode
@either_python
def test_redis_py(lab, settings, python):
    run(lab, through_proxy(lab, **settings), python, "use_redis_py.py")


@split_transactions
@either_python
def test_django_cache(lab, settings, python):
    run(lab, through_proxy(lab, **settings), python, "use_django.py")


@either_python
def test_django_on_a_store_is_told_what_to_set(lab, python):
    with pytest.raises(AssertionError, match="set 'transactions: split'"):
        run(lab, through_proxy(lab), python, "use_django.py")


@either_mode
@either_python
def test_rq(lab, settings, python):
    run(lab, through_proxy(lab, routes=together("rq:"), **settings), python, "use_rq.py")


@split_transactions
@either_python
def test_celery(lab, settings, python):
    env = through_proxy(lab, **settings)

    def start_worker(queues):
        worker = lab.process(python, "-m", "celery", "-A", "use_celery", "worker", "--pool", "solo",
                             "--queues", queues, "--hostname", queues, "--loglevel", "info", env=env)
        worker.wait_alive(lambda: " ready." in worker.log(), "its start")
        return worker

    workers = [start_worker("celery,urgent,bulk")]
    run(lab, env, python, "use_celery.py", "work")

    # A worker that stops puts the tasks it has reserved back on their queue.
    workers.append(start_worker("later"))
    run(lab, env, python, "use_celery.py", "reserve")
    assert workers[-1].stop() == 0
    run(lab, env, python, "use_celery.py", "requeued")
    assert not [worker.log() for worker in workers if "Traceback" in worker.log()]


@split_transactions
def test_sidekiq(lab, settings):
    env = through_proxy(lab, **settings)
    worker = lab.process("sidekiq", "-r", PROGRAMS / "use_sidekiq.rb", "-q", "critical", "-q", "default",
                         "-q", "low", env=env)
    run(lab, env, "ruby", "use_sidekiq.rb")
    assert worker.stop() == 0
    assert "Redis::" not in worker.log()
