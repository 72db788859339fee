import re

from asv_runner.benchmarks._base import Benchmark


class Count(Benchmark):
    name_regex = re.compile("^count_.+$")

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.type, self.unit = "count", "items"

    def run(self, *parameters):
        return len(self.func(*parameters))


export_as_benchmark = [Count]
