"""The Python versions that pyproject.toml claims, oldest first."""

import re
from pathlib import Path

_PYPROJECT = Path(__file__).parent.parent.parent / "pyproject.toml"
CLAIMED_PYTHONS = re.findall(r"Language :: Python :: (3\.\d+)", _PYPROJECT.read_text())
