import pytest
from hypothesis import given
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
