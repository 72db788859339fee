from asv_runner.benchmarks.mark import SkipNotImplemented, skip_benchmark, skip_for_params
from events import log


class SkippedInSetup:
    def setup(self):
        log("skipped", "setup")
        raise NotImplementedError

    def teardown(self):
        log("skipped", "teardown")

    def time_it(self):
        log("skipped", "call")


class Failing:
    def teardown(self):
        log("failing", "teardown")

    def time_it(self):
        log("failing", "call")
        raise NotImplementedError


def time_skipped_late():
    raise SkipNotImplemented


@skip_benchmark
def time_marked(): ...


@skip_for_params([(1,)])
def track_some(size):
    return size


track_some.params = [1, 2]


def track_nan():
    return float("nan")


def timeraw_wrong():
    return "1 / 0"
