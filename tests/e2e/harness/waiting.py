"""Waiting on conditions instead of on the clock."""

import time

# Seconds. Only a failing test waits this long, so it is sized for a sanitizer on a busy machine.
PATIENCE = 20


def wait_until(condition, what=None, timeout=PATIENCE):
    """Polls `condition` and returns its first true result."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.3, 0.05)
    return result
