"""Our noxfile repeats the one that `init` writes, since nox runs where kernelgate is not."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent
# What each project installs, and what bare `nox` runs there.
OWN = {
    "KERNELGATE",
    "PYPROJECT",
    "LOGGED",
    "project_requirements",
    "install",
    "nox.options.sessions",
}


def definitions(path):
    found = {}
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.FunctionDef):
            found[node.name] = ast.unparse(node)
        elif isinstance(node, ast.Assign) and node.col_offset == 0:
            found[ast.unparse(node.targets[0])] = ast.unparse(node)
    return found


OURS = definitions(ROOT / "noxfile.py")
GENERATED = definitions(ROOT / "suite/kernelgate/init/noxfile.py.template")


@pytest.mark.parametrize("name", sorted(GENERATED.keys() - OWN))
def test_our_noxfile_holds_what_init_writes(name):
    assert OURS[name] == GENERATED[name]
