"""Logs what happens to a benchmark, whichever tool runs it. Each project gets a copy."""

import gc
import json
import os

_LOG = os.open(os.environ["EVENTS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def log(case, *what):
    os.write(_LOG, json.dumps([os.getpid(), case, " ".join(map(str, what))]).encode() + b"\n")


def note(*what):
    """Log an event of the running pytest test."""
    log(os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0], *what)


def work(*args, **kwargs):
    note("call", args, kwargs, "collecting" if gc.isenabled() else "not collecting")
    return args


class Counting:
    """Returns how often it has been called."""

    calls = 0

    def __call__(self, *args):
        work(*args)
        self.calls += 1
        return self.calls
