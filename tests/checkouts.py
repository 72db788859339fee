"""Builds git projects for tests."""

import os
import subprocess
import textwrap
from pathlib import Path

# The developer's own settings, such as signing or a hook, must not reach a test's repository.
ISOLATION = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(*words, folder="."):
    """Runs git as a test user, and returns what it printed."""
    user = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    command = ["git", "-C", folder, *user, *words]
    return subprocess.check_output(command, env=os.environ | ISOLATION, text=True)


class Checkout:
    """A folder, which need not be a repository until `init` is called."""

    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)

    def init(self, *options):
        self.git("init", "--quiet", "--initial-branch=main", *options)
        return self

    def git(self, *words):
        return git(*words, folder=self.root).strip()

    def write(self, files):
        """Writes each text, dedented, to the path that is its key."""
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(textwrap.dedent(text).encode())

    def commit(self, files=None, message="Change"):
        """Writes `files`, commits everything, and returns the commit's id."""
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def at(self, root):
        return type(self)(root)

    def clone(self, root, *options):
        self.git("clone", "--quiet", *options, self.root.as_uri(), root)
        return self.at(root)
