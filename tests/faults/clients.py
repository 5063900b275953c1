"""Clients that send a seeded mix of commands and record each key's part in them."""

import itertools
import random
import time

from harness import Client, Error, decode, encode

from .history import DELETE, ERROR, INCREMENT, LOST, OK, READ, REFUSED, WRITE, Operation, Violation

# A failed delete could explain any later miss, so most keys are never deleted.
KEPT = [f"kept:{i}" for i in range(40)]
DELETED = [f"deleted:{i}" for i in range(20)]
EXPIRING = [f"expiring:{i}" for i in range(15)]
COUNTERS = [f"counter:{i}" for i in range(10)]
PAIRS = [[f"{{pair{i}}}a", f"{{pair{i}}}b"] for i in range(8)]
HOT = [KEPT[0], DELETED[0]]
KEYS = KEPT + DELETED + EXPIRING + COUNTERS + [key for pair in PAIRS for key in pair]
DATABASES = (0, 3)
TTL_SECONDS = 100000


class Command:
    """The result is the reply to the last of `lines`. `check` may return a complaint about it."""

    def __init__(self, kind, keys, *lines, value=None, check=lambda result: None):
        self.kind, self.keys, self.lines, self.value, self.check = kind, keys, lines, value, check


def get(key):
    return Command(READ, [key], ("GET", key))


def check_ttl(key):
    def check(left):
        if left != -2 and (left > TTL_SECONDS / 2 if key not in EXPIRING else left < TTL_SECONDS / 2):
            return f"{key} has a TTL of {left}"
    return Command(None, [], ("TTL", key), check=check)


class Actor:
    """One connection, opened again whenever it breaks."""

    def __init__(self, name, proxy_index, address, database, seed, profile):
        self.name, self.proxy, self.address, self.database = name, proxy_index, address, database
        self.profile = profile
        self.random = random.Random(f"{seed} {name}")
        self.numbers = itertools.count()
        self.client = None
        self.history = []
        self.violations = []

    def choose(self, focus=None):
        pick, sample = self.random.choice, self.random.sample
        value = f"{self.name}.{next(self.numbers)}".encode()
        key, pair, counter = focus or pick(KEPT + DELETED), pick(PAIRS), pick(COUNTERS)
        some, doomed, expiring = sample(KEPT + DELETED, 4), sample(DELETED, 2), pick(EXPIRING)
        choices = [
            (20, get(key)),
            (10, Command(WRITE, [key], ("SET", key, value), value=value)),
            (4 * (key in DELETED), Command(DELETE, [key], ("DEL", key))),
            (8, Command(READ, some, ("MGET", *some))),
            (2, Command(WRITE, some, ("MSET", *(part for each in some for part in (each, value))),
                        value=value)),
            (1, Command(DELETE, doomed, ("DEL", *doomed))),
            (6, Command(INCREMENT, [counter], ("INCR", counter))),
            (2, get(counter)),
            (3, Command(WRITE, [expiring], ("SET", expiring, value, "EX", TTL_SECONDS), value=value)),
            (3, get(expiring)),
            (2, check_ttl(pick([key, expiring]))),
            (2, Command(WRITE, pair, ("MULTI",), *(("SET", each, value) for each in pair), ("EXEC",),
                        value=value)),
            (3, Command(READ, pair, ("MULTI",), *(("GET", each) for each in pair), ("EXEC",),
                        check=self.check_pair)),
            (5 * self.profile.keeps_copies, Command(READ, HOT, ("MGET", *HOT))),
        ]
        return self.random.choices([command for _, command in choices], [weight for weight, _ in choices])[0]

    def check_pair(self, values):
        if values[0] != values[1] and (self.profile.mode == "store" or None not in values):
            return f"a transaction saw half of another: {values}"

    def step(self):
        if self.profile.keeps_copies and self.random.random() < 0.5:
            key = self.random.choice(HOT)
            commands = [get(key)] * 16
            if self.random.random() < 0.1:
                commands[self.random.randrange(16)] = self.choose(key)
        elif self.random.random() < 0.7:
            commands = [self.choose()]
        else:
            focus = self.random.choice(KEPT + DELETED)
            commands = [self.choose(focus) for _ in range(self.random.randint(2, 8))]
        # After a failure, so that an outage does not fill the history with writes that may have run.
        time.sleep(0.001 if self.perform(commands) else 0.02)

    def connect(self):
        if not self.client:
            self.client = Client(self.address)
            if self.database and self.client.value("SELECT", self.database) != "OK":
                raise ConnectionError("SELECT failed")

    def close(self):
        if self.client:
            self.client.close()
        self.client = None

    def perform(self, commands):
        """Sends them as one pipeline. True if all succeeded."""
        try:
            self.connect()
        except ConnectionError:
            self.close()
            return False
        batch, start, outcomes = (self.name, next(self.numbers)), time.monotonic(), []
        try:
            self.client.send_raw(b"".join(encode(*line) for command in commands for line in command.lines))
            for command in commands:
                result = [decode(self.client.read()) for _ in command.lines][-1]
                outcomes.append(self.outcome(command, result))
                self.record(command, result, outcomes[-1], start, batch, len(outcomes))
        except ConnectionError:
            self.close()
            for command in commands[len(outcomes):]:
                self.record(command, None, LOST, start, batch, 0)
        return outcomes == [OK] * len(commands)

    def outcome(self, command, result):
        if not any(isinstance(part, Error) for part in (result if isinstance(result, list) else [result])):
            return OK
        # A store says this only of a command that it has not sent.
        unsent = self.profile.mode == "store" and len(command.keys) == 1 and result.endswith("it is down")
        return REFUSED if unsent else ERROR

    def record(self, command, result, outcome, start, batch, position):
        end = time.monotonic()
        results = result if isinstance(result, list) else [result] * len(command.keys)
        operations = []
        for key, seen in zip(command.keys, results):
            value = seen if outcome == OK and command.kind in (READ, INCREMENT) else command.value
            if key in COUNTERS and value is not None:
                value = int(value)
            operations.append(Operation(command.kind, value, start, end, outcome, self.proxy,
                                        (self.database, key), batch, position))
        self.history += operations
        if outcome == OK and (complaint := command.check(result)):
            self.violations.append(Violation(f"{end:.4f} {complaint}", operations))
