import abc
from asyncio import timeout  # noqa: F401
from importlib.metadata import version  # noqa: F401

from asv_runner.benchmarks.mark import parameterize


class _Base:
    params = ((1, "a"), (None,))

    def track_inherited(self, first, second):
        return len(repr(first))


class Child(_Base):
    def timed(self):
        raise AssertionError


class Abstract(abc.ABC):
    @abc.abstractmethod
    def time_it(self): ...


@parameterize({"thing": [object(), object()]})
def TrackCamel(thing):
    return 2


def anything():
    return {"samples": [1.0, 9.0, 2.0], "number": 1}


anything.benchmark_name = "my.track_name"
