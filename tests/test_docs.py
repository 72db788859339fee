"""The manual's examples run as they stand, and its links lead somewhere."""

import importlib
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from kernelgate.cli.main import main
from kernelgate.settings.pyproject import load_project

ROOT = Path(__file__).parent.parent
API = ROOT / "docs/api.md"
PAGES = sorted([*ROOT.glob("*.md"), ROOT / "baselines/README.md", *ROOT.glob("docs/*.md")])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.mark.slow
@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    source = "\n\n".join(blocks(page, "python"))
    (tmp_path / "example.py").write_text(source)
    monkeypatch.chdir(tmp_path)

    subprocess.run([sys.executable, "example.py"], check=True)
    if "@benchmark" in source and "flowkernels" not in source:
        assert main(["run", "--suite=example.py"]) == 0


@pages_with("toml")
def test_settings_examples_are_accepted(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block in blocks(page, "toml"):
        (tmp_path / "pyproject.toml").write_text(block)
        suites = tomllib.loads(block)["tool"]["kernelgate"].get("suites", [])

        project = load_project(required=False)
        named = [(project.frameworks.get(path), path) for path in project.suites]
        assert [":".join(filter(None, parts)) for parts in named] == suites


def links():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
            yield pytest.param(page, target, id=f"{page.name}:{target}")


@pytest.mark.parametrize(("page", "target"), list(links()))
def test_links_lead_somewhere(page, target):
    file, _, anchor = target.partition("#")
    path = page.parent / file if file else page

    assert path.exists()
    if anchor:
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    "module", sorted(set(re.findall(r"^\| (?:In )?`([a-z.]+)`", API.read_text(), re.MULTILINE)))
)
def test_the_reference_names_all_that_a_module_exports(module):
    named = re.findall(r"`(\w+)[`(]", API.read_text())

    assert [name for name in importlib.import_module(module).__all__ if name not in named] == []
