import gc
import os
from pathlib import Path

from events import log

WARMED = []


def setup(*arguments):
    log("hooks", "module setup", arguments)


def teardown(*arguments):
    log("hooks", "module teardown", arguments)


class Levels:
    number = 3

    def setUp(self):
        log("hooks", "class setup")

    def teardown(self):
        log("hooks", "class teardown")

    def time_it(self):
        log("hooks", "call", gc.isenabled())

    time_it.setup = lambda: log("hooks", "function setup")
    time_it.teardown = lambda: log("hooks", "function teardown")


class Cached:
    params = (1, 2)

    def setup_cache(self):
        log("hooks", "setup_cache")
        WARMED.append(1)
        Path("made").write_text("by the cache")
        return [7]

    def track_it(self, cache, size):
        log("hooks", "track", cache, size, WARMED, Path("made").read_text())
        cache.append(size)
        return sum(cache)

    def count_it(self, cache, size):
        log("hooks", "count", cache, size)
        return cache * size


def track_variables():
    """asv sets its own `ASV_*` variables only in environments that it has built."""
    log("hooks", *map(os.environ.get, ("BUILT", "ENGINE", "UNSET")))
    return 0
