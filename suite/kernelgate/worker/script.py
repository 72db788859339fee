"""The process that runs a logged Python benchmark as `__main__`."""

import json
import runpy
import sys
from pathlib import Path

from kernelgate.worker.imports import prepare_imports
from kernelgate.worker.protocol import Load
from kernelgate.worker.usage import UsageLog


def main() -> None:
    """`sys.argv` holds a `Load` as JSON, a file for the list of imports, and the command."""
    request, imports_file = Load(**json.loads(sys.argv[1])), Path(sys.argv[2])
    del sys.argv[:3]
    usage = UsageLog(audit=False)
    prepare_imports(request)
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        imports_file.write_text(json.dumps(usage.take().modules))
