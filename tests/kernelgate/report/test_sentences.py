import inspect
import string

import msgspec
import pytest

from kernelgate.judge import why
from kernelgate.report.sentences import _TEMPLATES

KINDS = [
    kind
    for name, kind in vars(why).items()
    if inspect.isclass(kind) and issubclass(kind, msgspec.Struct) and not name.startswith("_")
]


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_every_reason_has_a_sentence_that_uses_exactly_its_fields(kind):
    template = _TEMPLATES[kind]
    if isinstance(template, str):
        used = {name for _, name, _, _ in string.Formatter().parse(template) if name}
    else:
        used = set(inspect.signature(template).parameters)

    assert used == set(kind.__struct_fields__)
