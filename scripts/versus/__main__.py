"""Print the table on standard output, and progress on standard error."""

import argparse
import hashlib
import os
import re
import shutil
import sys
import time
from pathlib import Path

from scripts.versus.comparisons import VersusError, discover
from scripts.versus.peers import BUILD_FOLDER
from scripts.versus.table import Row, markdown


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.versus",
        description="Race our kernels against TensorFlow and other peers.",
        epilog="Exits 0 if the answers agree, targets met or not, and 2 otherwise.",
    )
    parser.add_argument("regex", nargs="?", default="", help="run the comparisons that it finds")
    try:
        pattern = re.compile(parser.parse_args().regex)
    except re.error as error:
        parser.error(f"not a regular expression: {error}")
    if "NUMBA_CACHE_DIR" not in os.environ:
        os.environ["NUMBA_CACHE_DIR"] = str(_compilation_cache())
    known = discover()
    chosen = [comparison for comparison in known if pattern.search(comparison.name)]
    if not chosen:
        names = ", ".join(comparison.name for comparison in known)
        parser.error(f"{pattern.pattern!r} finds none of: {names}")

    rows: list[Row] = []
    status = 0
    try:
        for number, comparison in enumerate(chosen, start=1):
            _log(f"[{number}/{len(chosen)}] {comparison.name}", end=" ")
            start = time.perf_counter()
            try:
                rows.extend(comparison.run())
            except VersusError as error:
                _log(f"failed: {error}")
                status = 2
            else:
                _log(f"({time.perf_counter() - start:.0f} s)")
    finally:  # an interrupted run keeps its finished rows
        print(markdown(rows))
    targets = [row for row in rows if row.target]
    _log(f"{sum(not row.missed for row in targets)} of {len(targets)} targets met")
    return status


def _log(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


def _compilation_cache() -> Path:
    """A folder named after the harness's barrier: the ports inline it, and no stamp covers it."""
    digest = hashlib.sha256()
    for path in sorted((Path(__file__).parents[2] / "suite/kernelgate/cases").rglob("*.py")):
        digest.update(path.read_bytes())
    current = BUILD_FOLDER / "numba" / digest.hexdigest()[:16]
    for stale in current.parent.glob("*"):
        if stale != current:
            shutil.rmtree(stale, ignore_errors=True)
    return current


if __name__ == "__main__":
    sys.exit(main())
