"""What the runner tells a step, and what a step tells the runner."""

import base64
import contextlib
import json
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kernelgate.errors import KernelgateError
from kernelgate.git import run_git


def given(name: str) -> str:
    """Return an input. Inputs arrive as variables, and no shell reads them."""
    return os.environ.get(f"INPUT_{name}", "").strip()


def given_words(name: str) -> list[str]:
    try:
        return shlex.split(given(name))
    except ValueError as error:
        raise KernelgateError(f"cannot split `{name.lower()}` into words: {error}") from error


def event() -> Any:
    return json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())


def set_outputs(**values: str) -> None:
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as file:
        file.writelines(f"{name}={value}\n" for name, value in values.items())


def temporary(*parts: str) -> Path:
    return Path(os.environ["RUNNER_TEMP"], *parts)


def git(*words: str) -> str:
    return run_git(Path.cwd(), *words).decode().strip()


def trust_the_clone() -> None:
    """In a container the clone has another owner, and older gits take that only from a file."""
    file, home = temporary("kernelgate.gitconfig"), Path.home()
    usual = [home / ".config" / "git" / "config", home / ".gitconfig"]
    if (chosen := os.environ.get("GIT_CONFIG_GLOBAL")) != str(file):
        paths = (
            json.dumps(str(folder), ensure_ascii=False)
            for folder in ([chosen] if chosen else usual)
        )
        includes = "".join(f"path = {path}\n" for path in paths)
        file.write_text(f"[include]\n{includes}[safe]\ndirectory = *\n", "utf-8")
        os.environ["GIT_CONFIG_GLOBAL"] = str(file)


@contextlib.contextmanager
def git_with_token() -> Iterator[None]:
    """Let git reach the repository, and leave the token in no file."""
    key = f"http.{os.environ['GITHUB_SERVER_URL']}/.extraheader"
    secret = base64.b64encode(f"x-access-token:{given('TOKEN')}".encode()).decode()
    before = dict(os.environ)
    count = int(before.get("GIT_CONFIG_COUNT") or 0)
    # An empty value drops the header that the checkout may have kept, as two are refused.
    for value in ("", f"Authorization: Basic {secret}"):
        os.environ.update({f"GIT_CONFIG_KEY_{count}": key, f"GIT_CONFIG_VALUE_{count}": value})
        count += 1
    os.environ["GIT_CONFIG_COUNT"] = str(count)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
