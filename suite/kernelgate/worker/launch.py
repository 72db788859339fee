"""Run as a script: `launch.py MODULE` calls that harness module's `main`.

The harness is loaded from beside this file, so both sides of a comparison run today's, even in
an old environment that has another version installed, or none.
"""

import importlib
import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location(
        "kernelgate", Path(__file__).parent.parent / "__init__.py"
    )
    assert spec is not None
    assert spec.loader is not None
    sys.modules["kernelgate"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["kernelgate"])
    importlib.import_module(sys.argv.pop(1)).main()
