import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowkernels import InvalidArgumentError
from flowkernels.rendezvous import create_key, parse_key

CPU = "/job:mnist/replica:1/task:2/CPU:0"
GPU = "/job:mnist/replica:1/task:2/device:GPU:0"


def test_a_key_has_tensorflows_form():
    assert create_key(CPU, 7890, GPU, "var0") == f"{CPU};0000000000001ed2;{GPU};var0;0:0"


def test_a_signed_incarnation_keeps_its_bits():
    assert parse_key(create_key(CPU, -1, GPU, "a")).incarnation == (1 << 64) - 1


def test_an_incarnation_beyond_64_bits_is_refused():
    with pytest.raises(InvalidArgumentError, match="64 bits"):
        create_key(CPU, 1 << 64, GPU, "a")


@given(
    st.integers(0, (1 << 64) - 1),
    st.text(st.characters(exclude_characters=";"), min_size=1),
    st.integers(0, (1 << 64) - 1),
    st.integers(0, 1 << 40),
)
def test_parsing_gives_back_the_parts(incarnation, name, frame, iteration):
    parts = (CPU, incarnation, GPU, name, frame, iteration)

    assert parse_key(create_key(*parts))[1:-1] == parts


@pytest.mark.parametrize(
    "text",
    [
        "",
        None,
        "foo;bar;baz",
        f"{CPU};{GPU};",
        f"{CPU};1ed2;{GPU};a;0:0",
        f"cpu;0000000000001ed2;{GPU};a;0:0",
        create_key(CPU, 1, GPU, ""),
        create_key(CPU, 1, GPU, "a;b"),
        create_key(CPU, 1, GPU, "a") + ";",
        create_key(CPU, 1, GPU, "a") + "\n",
    ],
)
def test_a_malformed_key_is_refused(text):
    with pytest.raises(InvalidArgumentError, match="invalid rendezvous key"):
        parse_key(text)


DEVICE = (
    r"(?:/job:(?:[A-Za-z]\w*|\*)|/(?:replica|task|[cg]pu|[CG]PU):(?:\d+|\*)"
    r"|/device:(?:[A-Za-z]\w*|\*)(?::(?:\d+|\*))?)+"
)
KEY = re.compile(rf"{DEVICE};[0-9a-fA-F]{{16}};{DEVICE};[^;]+;\d{{1,20}}:\d{{1,20}}", re.ASCII)
edits = st.tuples(
    st.integers(0, 150), st.integers(0, 2), st.text(";:/*_09afgzAG@[`{\0é", max_size=2)
)


@settings(max_examples=300, derandomize=True)
@given(st.from_regex(KEY, fullmatch=True), st.lists(edits, max_size=2))
def test_the_reader_accepts_what_the_grammar_does(text, changes):
    for place, removed, added in changes:
        place %= len(text)
        text = text[:place] + added + text[place + removed :]

    if KEY.fullmatch(text):
        source, incarnation, destination, name, turn = text.split(";")
        parts = text, source, int(incarnation, 16), destination, name, *map(int, turn.split(":"))
        assert parse_key(text)[:-1] == parts
    else:
        with pytest.raises(InvalidArgumentError):
            parse_key(text)


def test_every_byte_and_the_length_change_both_halves_of_the_fingerprint():
    names = {
        "a" * before + odd + "a" * after
        for before in range(20)
        for after in range(20)
        for odd in "ab\0"
    }

    highs, lows = zip(
        *(parse_key(create_key(CPU, 1, GPU, name))[-1] for name in names), strict=True
    )

    assert len(set(highs)) == len(set(lows)) == len(names)
