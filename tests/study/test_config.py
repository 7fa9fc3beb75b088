import pytest

from tracemill.errors import InputError
from tracemill.study.load_config import load_config

EXAMPLE = """\
seed: 0
preprocess: {rate_hz: 1000, highpass_hz: 0.5, lowpass_hz: 300, notch_hz: [50], reference: none}
entropy: {window_s: 2, bands: {start_hz: 0, stop_hz: 3000, width_hz: 100}}
encoding: {before_s: 0.3}
classify: {classes: [T1, T2], trial_s: [1, 4]}
overrides:
  rat3_day2:
    preprocess: {notch_hz: [60]}
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", changes=None):
        (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "config.yaml", changes)

    return load


@pytest.mark.parametrize("text", ["", "# nothing\n", "preprocess:\noverrides:\n"])
def test_an_empty_config_gives_the_defaults(load, text):
    assert load(text).for_session("a").preprocess.highpass_hz is None


def test_an_override_replaces_only_its_own_keys_of_its_own_session(load):
    config = load(EXAMPLE)
    special, usual = (config.for_session(name).preprocess for name in ("rat3_day2", "other"))
    assert (list(special.notch_hz), special.highpass_hz) == ([60], 0.5)
    assert list(usual.notch_hz) == [50]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_people_type_it_equals_the_clean_one(load, encoding):
    typed = "Preprocess:\r\n  HighPass_Hz: 0,5\r\n\r\n  notch_hz: 50\r\n  rate_hz: 1e3\r\n"
    clean = "preprocess: {rate_hz: 1000, highpass_hz: 0.5, notch_hz: [50]}"
    assert load(typed, encoding) == load(clean)


def test_names_stay_as_typed(load):
    config = load("classify: {classes: [007, no, 1.10]}\noverrides: {007: {seed: 3}}")
    assert list(config.classify.classes) == ["007", "no", "1.10"]
    assert config.for_session("007").seed == 3


def test_snakemakes_own_config_goes_on_top(load):
    config = load(EXAMPLE, changes={"seed": 4, "preprocess": {"lowpass_hz": 100}})
    assert (config.seed, config.preprocess.lowpass_hz, config.preprocess.rate_hz) == (4, 100, 1000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("preprocess: {highpas_hz: 1}", "Did you mean 'highpass_hz'"),
        ("overrides: {a: {entropi: {}}}", "overrides.a: .*Did you mean 'entropy'"),
        ("seed: 1\nseed: 2", "line 2: 'seed' is given twice"),
        ("preprocess:\n\trate_hz: 1", "line 2.*spaces"),
        ("preprocess: {rate_hz: -1}", "preprocess.rate_hz: .*greater than 0"),
        ("preprocess: {rate_hz: .nan}", "preprocess.rate_hz"),
        ("preprocess: {highpass_hz: 0,5}", "decimal point"),
        ("preprocess:\n  rate_hz: 1,000", "1000 or 1.000"),
        ("- seed", "key: value"),
    ],
)
def test_a_mistake_is_named_with_its_fix(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)
