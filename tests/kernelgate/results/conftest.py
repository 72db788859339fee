import json

import pytest

from kernelgate.results.store import read_run


@pytest.fixture
def read(tmp_path):
    """Reads bytes, text or a JSON document from a file whose name tells nothing."""

    def read_content(content):
        text = json.dumps(content, indent=2) if isinstance(content, dict) else content
        path = tmp_path / "results"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_run(path)

    return read_content
