"""Our speed beside TensorFlow's C++ and other peers: `python -m scripts.versus [REGEX]`.

| Module | Job |
|---|---|
| `races` | The list of races: which case of ours meets which peer, on how many cores |
| `cases`, `cpp/` | The work that is raced, beside the ports themselves |
| `builds`, `sides`, `serve` | Building, starting and driving the process of each side |
| `first_use` | Timing whole processes that must compile |
| `timing`, `answers` | Alternating the sides, and checking that they agree |
| `figures`, `tables`, `chart`, `publish` | The file of raw figures, and what the docs show of it |

To add a race, register a case in `cases`, write its peer there or as a `FAMILY` in `cpp/`, and list
the pair in `races`.
"""

from pathlib import Path

ROOT = Path(__file__).parents[2]


class VersusError(Exception):
    """A side is missing, does not build, fails, or gives another answer than the other."""
