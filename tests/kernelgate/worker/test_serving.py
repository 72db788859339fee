import json
import subprocess
import sys
from pathlib import Path

import kernelgate


def test_a_worker_needs_only_the_standard_library(tmp_path):
    (tmp_path / "cases.py").write_text("import kernelgate\nkernelgate.benchmark(name='A')(print)")
    launcher = Path(kernelgate.__file__).parent / "worker/launch.py"
    request = {
        "root": str(tmp_path),
        "import_path": [str(tmp_path)],
        "suites": ["cases.py"],
        "bytecode": str(tmp_path / "bytecode"),
    }

    replies = subprocess.check_output(
        [sys.executable, "-I", "-S", launcher, "kernelgate.worker.serving"],
        input=json.dumps(["Load", request]) + "\n",
        text=True,
    )

    imported = dict(map(json.loads, replies.splitlines()[1:]))["Imported"]
    assert [case["name"] for case in imported["cases"]] == ["A"]
    assert not (tmp_path / "__pycache__").exists()
