"""Thin sessions over the command line. Arguments after `--` are passed on.

What this shares with the noxfile that `kernelgate init` writes is kept the same by a test.
"""

import argparse
import hashlib
import os
import re
import sys
from pathlib import Path

import nox

nox.needs_version = ">=2025.2.9"
# Listed here because older versions of nox cannot select a `default=False` session by its tag.
nox.options.sessions = ["lint", "typecheck"]
nox.options.reuse_venv = "yes"
nox.options.default_venv_backend = "uv|virtualenv"

ROOT = Path(__file__).parent.resolve()
PYPROJECT = nox.project.load_toml(ROOT / "pyproject.toml")
LOGGED = PYPROJECT["tool"]["kernelgate"].get("logged", [])
LOGGED_TAGS = ["benchmark-test", "local", "manual", "regression-test"]


def install(session: nox.Session, *groups: str) -> None:
    """Install the project and dependency groups at their pinned versions, unless that is done.

    KERNELGATE_DEPENDENCIES=newest or =lowest installs those ends of what pyproject.toml allows.
    """
    if session.venv_backend == "none":  # `nox --no-venv` uses the current environment as it is
        return
    newest = os.environ.get("KERNELGATE_DEPENDENCIES") == "newest"
    versions = ["--upgrade"] if newest else ["-c", "constraints.txt"]
    if os.environ.get("KERNELGATE_DEPENDENCIES") == "lowest":
        versions = [bound.replace(">=", "==") for bound in PYPROJECT["project"]["dependencies"]]
    requirements = [*versions, "-e", ".", *nox.project.dependency_groups(PYPROJECT, *groups)]
    inputs = [(ROOT / name).read_text() for name in ("pyproject.toml", "constraints.txt")]
    wanted = hashlib.sha256(repr([ROOT, requirements, inputs]).encode()).hexdigest()
    stamp = Path(session.virtualenv.location, "installed.sha256")
    if newest or not stamp.exists() or stamp.read_text() != wanted:
        stamp.unlink(missing_ok=True)  # an install that fails halfway leaves neither set
        session.install(*requirements)
        stamp.write_text(wanted)


def kernelgate(session: nox.Session, *arguments: str) -> None:
    install(session)
    # nox moves to this folder, but file names mean what they do where the user stands.
    here = Path(session.invoked_from).resolve()
    command = "nox -s compare --"  # reports print it, to reproduce a regression
    if os.environ.get("KERNELGATE_DEPENDENCIES") == "newest":
        command = f"KERNELGATE_DEPENDENCIES=newest {command}"
    environment = {"KERNELGATE_COMPARE_COMMAND": command}
    with session.chdir(here if here.is_relative_to(ROOT) else ROOT):
        session.run("python", "-m", "kernelgate", *arguments, env=environment)


def without_compare_arguments(posargs: list[str]) -> list[str]:
    """Chained with `compare`, a session is handed that one's arguments too, and must drop them."""
    nox_arguments = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
    if "compare" not in [*nox_arguments, *os.environ.get("NOXSESSION", "").split(",")]:
        return posargs
    shared = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--benchmarks", "--tag", "--suite", "--timeout"):
        shared.add_argument(flag, action="append", default=[])
    known = vars(shared.parse_known_args(posargs)[0])
    return [f"--{name}={value}" for name, values in known.items() for value in values]


@nox.session
def benchmarks(session: nox.Session) -> None:
    """Measure every case, and write .kernelgate/results.pb."""
    kernelgate(session, "run", *without_compare_arguments(session.posargs))


@nox.session
def baseline(session: nox.Session) -> None:
    """Record baselines/baseline.pb."""
    kernelgate(session, "baseline", *without_compare_arguments(session.posargs))


@nox.session
def compare(session: nox.Session) -> None:
    """Measure the working tree beside the baseline's source, and fail on a regression."""
    kernelgate(session, "compare", *session.posargs)


@nox.session
def merge(session: nox.Session) -> None:
    """Join the results and comparisons of shards, and fail on a regression."""
    kernelgate(session, "merge", *session.posargs)


@nox.session
def history(session: nox.Session) -> None:
    """Find steps in a folder of results."""
    kernelgate(session, "history", *session.posargs)


@nox.session
def sync(session: nox.Session) -> None:
    """Fetch a history folder from its git branch; with --push, add to the branch."""
    kernelgate(session, "sync", *session.posargs)


if LOGGED:

    @nox.session(tags=LOGGED_TAGS)
    @nox.parametrize(
        "name",
        [nox.param(each["name"], id=each["name"], tags=each.get("tags", [])) for each in LOGGED],
    )
    def logged(session: nox.Session, name: str) -> None:
        """Run one logged benchmark, and write its results to .kernelgate/logged/."""
        output = ROOT / ".kernelgate" / "logged" / f"{name.replace('/', '__')}.pb"
        only = f"--benchmarks=^{re.escape(name)}$"
        kernelgate(session, "run", only, f"--output={output}", *session.posargs)


@nox.session
def calibrate(session: nox.Session) -> None:
    """Measure this machine's false-alarm and detection rates."""
    kernelgate(session, "calibrate", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, and the boundaries between the packages."""
    install(session, "lint")
    session.run("ruff", "check", *session.posargs)
    session.run("ruff", "format", "--check")
    session.run("lint-imports", "--no-cache")


@nox.session
def typecheck(session: nox.Session) -> None:
    """Run mypy on the source."""
    install(session, "typecheck")
    session.run("mypy", *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests."""
    install(session, "tests")
    # In a container, `cpu_count` is the host's.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    workers = min(cores, 15) + 1  # Many tests wait for processes that they start.
    spread = [f"--numprocesses={workers}", "--dist=loadfile", "--no-loadscope-reorder"]
    session.run("pytest", *spread, *session.posargs)


@nox.session
def oracle(session: nox.Session) -> None:
    """Test against TensorFlow itself."""
    install(session, "tensorflow")
    session.run("python", "-c", "import tensorflow", silent=True)  # or every test would skip
    session.run("pytest", "tests/oracle", *session.posargs)


@nox.session
def frameworks(session: nox.Session) -> None:
    """Test against asv, pytest-benchmark, pytest-codspeed and the build back-ends themselves."""
    install(session, "frameworks")
    command = ["pytest", "tests/frameworks", "--numprocesses=auto"]
    session.run(*command, *session.posargs, env={"KERNELGATE_HAS_TOOLS": "1"})


@nox.session
def versus(session: nox.Session) -> None:
    """Race the ports against TensorFlow's C++, and other peers. Needs a C++ compiler."""
    install(session, "tensorflow")
    session.run("python", "-m", "scripts.versus", *session.posargs)


@nox.session
def peers(session: nox.Session) -> None:
    """Measure the error rates of pyperf, pytest-benchmark and asv."""
    install(session, "peers")
    session.run("python", "scripts/calibration/peers.py", *session.posargs)


@nox.session
def script(session: nox.Session) -> None:
    """Run a file or module of scripts/, with the other benchmark tools installed."""
    install(session, "peers")
    session.run("python", *session.posargs)


@nox.session
def protos(session: nox.Session) -> None:
    """Compile the .proto files; with --check, only see that this has been done."""
    install(session, "protos")
    session.run("python", "scripts/generate_protos.py", *session.posargs)


@nox.session
def constraints(session: nox.Session) -> None:
    """Pin the newest versions in constraints.txt. Refresh the baseline afterwards."""
    session.install("uv")
    groups = [f"--group={name}" for name in PYPROJECT["dependency-groups"]]
    options = ["--universal", "--python-version=3.11", "--fork-strategy=fewest", "--no-annotate"]
    session.run(
        *("uv", "pip", "compile", "pyproject.toml", *groups, *options, "--upgrade", "--quiet"),
        *("--custom-compile-command=nox -s constraints", "--output-file=constraints.txt"),
    )
