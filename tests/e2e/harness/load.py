"""Clients that keep working on threads while a test changes something under them."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

from .waiting import wait_until


class Load:
    """Repeats each step on a thread of its own. A step that raises fails the test."""

    def __init__(self, *steps):
        self.rounds = [0] * len(steps)
        self._steps = steps
        self._stop = threading.Event()
        self._stack = contextlib.ExitStack()

    def _repeat(self, index):
        while not self._stop.is_set():
            self._steps[index]()
            self.rounds[index] += 1

    def __enter__(self):
        threads = self._stack.enter_context(ThreadPoolExecutor(len(self._steps)))
        self._runs = [threads.submit(self._repeat, index) for index in range(len(self._steps))]
        return self

    def wait_rounds(self, count):
        """Waits until every step has run `count` more times."""
        goals = [done + count for done in self.rounds]
        wait_until(lambda: any(run.done() for run in self._runs) or
                   all(done >= goal for done, goal in zip(self.rounds, goals)), "the load to go on")
        for run in self._runs:
            assert not run.done(), repr(run.exception())

    def __exit__(self, *_):
        self._stop.set()
        self._stack.close()
        for run in self._runs:
            run.result()
