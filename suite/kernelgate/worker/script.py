"""The process that runs a logged Python benchmark as `__main__`."""

import json
import runpy
import sys
from pathlib import Path

from kernelgate.worker.loading import load_suites
from kernelgate.worker.usage import UsageLog


def main() -> None:
    """`sys.argv` holds the driver's request as JSON, then the script and its arguments."""
    request = json.loads(sys.argv[1])
    del sys.argv[:2]
    usage = UsageLog(audit=False)
    load_suites(request)
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        Path(request["imports_file"]).write_text(json.dumps(usage.take().modules))
