"""Times a warm one-case comparison in a large repository, and in one with much ignored data.

nox -s script -- scripts/large_repository.py [PYTHON]...

Each PYTHON has another version of kernelgate installed, and takes turns with this one.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_TURNS = 3
_SETTINGS = '[tool.kernelgate]\nsuites = ["benches"]\nsources = ["lib"]\n'
# A manual time makes every comparison take the same number of pairs.
_SUITE = """
from kernelgate import benchmark

import lib

@benchmark(manual_time=True)
def BM_Work(state):
    for count in state.batches():
        state.set_iteration_time(count * lib.SECONDS)
        sum(range(count * 10_000))
"""


def make_project(root: Path, file_count: int, ignored_gigabytes: int) -> None:
    texts = {f"pages/{n // 100}/{n}.txt": f"Page {n}\n" * 20 for n in range(file_count)}
    texts |= {"pyproject.toml": _SETTINGS, "benches/bench.py": _SUITE, ".gitignore": "data/\n"}
    for name, text in (texts | {"lib/__init__.py": "SECONDS = 0.001\n"}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "data").mkdir()
    for number in range(ignored_gigabytes * 10):
        with (root / f"data/{number}.bin").open("wb") as file:
            file.truncate(10**8)
    user = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "gc.auto=0"]
    for words in (["init", "--quiet"], ["add", "--all"], ["commit", "--quiet", "--message=First"]):
        subprocess.run(["git", *user, *words], cwd=root, check=True)
    (root / "lib/__init__.py").write_text("SECONDS = 0.001  # edited\n")


def compare(python: str, root: Path, cache: Path) -> tuple[float, float]:
    """Return the seconds that a comparison took, and the most MiB that a process of it held."""
    began = time.monotonic()
    process = subprocess.Popen(
        [python, "-m", "kernelgate", "compare", "--against=HEAD"],
        cwd=root,
        env={**os.environ, "KERNELGATE_CACHE_DIR": str(cache)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{python} did not pass in {root}")
    return time.monotonic() - began, usage.ru_maxrss / 1024


def main() -> None:
    pythons = [sys.executable, *sys.argv[1:]]
    for file_count, gigabytes in ((5_000, 0), (50_000, 0), (100, 5)):
        with tempfile.TemporaryDirectory() as name:
            root, cache = Path(name, "project"), Path(name, "cache")
            make_project(root, file_count, gigabytes)
            turns = [[compare(it, root, cache) for it in pythons] for _ in range(1 + _TURNS)]
            kept_bytes = sum(file.lstat().st_size for file in cache.rglob("*") if file.is_file())
        print(f"{file_count} files, {gigabytes} GB ignored; {kept_bytes >> 20} MiB in the cache")
        for python, (first, *warm) in zip(pythons, zip(*turns, strict=True), strict=True):
            seconds, mebibytes = map(statistics.median, zip(*warm, strict=True))
            print(f"  {seconds:.2f} s and {mebibytes:.0f} MiB, after {first[0]:.1f} s: {python}")


if __name__ == "__main__":
    main()
