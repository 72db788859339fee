import pytest

from kernelgate.errors import KernelgateError
from kernelgate.settings.asv_conf import shared_asv_conf

CONF = r"""{
    // A comment, and a comma at the end.
    "project": "mylib",
    "matrix": {
        "req": {"numpy": []},
        "env": {"ENGINE": ["fast", "plain", null], "EMPTY": []},
        "env_nobuild": {"ONE": "é\ud83d\ude00", "ALONE": [null]},
    },
}"""


def read(root, text, encoding="utf-8"):
    (root / "bench").mkdir(exist_ok=True)
    (root / "bench/asv.conf.json").write_text(text, encoding=encoding)
    return shared_asv_conf(root, ["bench/benchmarks"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_first_values_are_measured_and_the_others_named(tmp_path, encoding):
    conf = read(tmp_path, CONF, encoding)

    assert (conf.folder, conf.project) == ("bench", "mylib")
    assert conf.variables == {"ENGINE": "fast", "EMPTY": "", "ONE": "é😀"}
    assert conf.unmeasured == ("ENGINE=plain", "ENGINE unset")


@pytest.mark.parametrize(("given", "chosen"), [("plain", "plain"), ("other", "fast")])
def test_the_environment_chooses_among_the_values(tmp_path, monkeypatch, given, chosen):
    monkeypatch.setenv("ENGINE", given)

    assert read(tmp_path, CONF).variables["ENGINE"] == chosen


def test_a_file_above_the_project_is_not_its_own(tmp_path):
    (tmp_path / "asv.conf.json").write_text(CONF)

    assert shared_asv_conf(tmp_path / "project", ["benchmarks"]).variables == {}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{", "is not valid JSON"),
        ("[]", "should be an object"),
        ('{"matrix": {"env": {"N": [1]}}}', "matrix.env.N: expected text in quotes"),
        ('{"matrix": {"env": {"A=B": "1"}}}', "cannot be the name of a variable"),
        ('{"default_benchmark_timeout": "60"}', "a number of seconds"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, text, words):
    with pytest.raises(KernelgateError, match=f"bench/asv.conf.json.*{words}"):
        read(tmp_path, text)
