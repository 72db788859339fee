import os

from events import log


def time_without_setup():
    log("time", "call")


class Raw:
    env = {"GIVEN": "1"}  # noqa: RUF012

    def timeraw_it(self):
        return "assert os.environ['GIVEN'] == '1'", "import os"


class Memory:
    def setup(self):
        log("memory", "setup", os.listdir())

    def mem_list(self):
        log("memory", "mem")
        return [None] * 1000

    def peakmem_bytes(self):
        log("memory", "peakmem")
