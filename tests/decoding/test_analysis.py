import numpy as np
import pytest
import xarray as xr
from labelled_signals import blocks, classified, features_of, noise, quick, recordings
from scipy.stats import binomtest
from sklearn import metrics

from tracemill.core.events import timeline
from tracemill.core.recording import Event
from tracemill.decoding.features.compute import compute_features
from tracemill.decoding.within_session import evaluate_classifiers
from tracemill.errors import NotApplicable
from tracemill.io.results.netcdf import save_artifact
from tracemill.settings.steps.classify import ClassifySettings


@pytest.fixture(scope="module")
def weak():
    """Three classes of windowed recordings that are hard enough to give errors."""
    labels = "abc" * 8
    arrays = recordings(labels, seconds=3, amplitude=0.3)
    return classified(arrays, quick(window_s=1), labels=labels)


def test_every_model_tells_clear_classes_apart_and_the_file_opens(tmp_path):
    labels = "abc" * 10
    save_artifact(features_of(recordings(labels), labels=labels), tmp_path / "features.nc")
    with xr.open_dataset(tmp_path / "features.nc") as features:
        result = evaluate_classifiers(features, ClassifySettings(folds=3))
    assert result.sizes["model"] == 7
    assert (result["model_accuracy"] >= 0.8).all()
    assert (result["balanced_accuracy"], result["p_value"]) == (1, 1 / 200)
    assert result["channel_rank"].values.tolist() == [1, 2]
    assert result["best_pair_accuracy"] == 1
    save_artifact(result, tmp_path / "classify.nc")
    stored = xr.load_dataset(tmp_path / "classify.nc")
    assert all("units" in v.attrs for v in stored.variables.values() if v.dtype.kind in "fi")


def test_scores_are_scikit_learns_over_whole_recordings(weak):
    truth, predicted = weak["whole_label"].values, weak["whole_predicted"].values
    assert (weak.attrs["counted"], weak.sizes["whole"], weak.sizes["example"]) == (
        "recordings",
        24,
        72,
    )
    assert 0.4 < weak["balanced_accuracy"] < 1
    assert weak["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(truth, predicted)
    )
    assert (weak["confusion"] == metrics.confusion_matrix(truth, predicted)).all()
    auc = metrics.roc_auc_score(truth, weak["whole_score"].values, multi_class="ovr")
    assert weak["auc"] == pytest.approx(auc)
    by_window = metrics.balanced_accuracy_score(weak["label"].values, weak["predicted"].values)
    assert weak["example_accuracy"] == pytest.approx(by_window)


def test_the_interval_is_wilsons_over_recordings_and_not_windows(weak):
    wilson = binomtest(int(np.trace(weak["confusion"])), 24).proportion_ci(method="wilson")
    assert weak["balanced_accuracy_low"] == pytest.approx(wilson.low)
    assert weak["balanced_accuracy_high"] == pytest.approx(wilson.high)


def test_the_pair_lies_in_its_regions_and_a_threshold_on_its_side():
    result = classified(recordings("ac" * 10), labels="ac" * 10)
    x, y = (xr.DataArray(values) for values in result["pair_value"].values.T)
    region = result["pair_region"].sel(pair_x=x, pair_y=y, method="nearest")
    assert (result["class_name"].values[region] == result["pair_label"].values).all()
    assert ((result["feature_auc"] < 0.5) == (result["feature_direction"] == "below")).all()
    assert (result["feature_accuracy"] >= 0.9).all()
    assert all("ch0" in name for name in result["feature"].values)


def test_unlabelled_recordings_are_predicted_and_change_no_score():
    arrays, labels = recordings("ab" * 6 + "ba"), [*"ab" * 6, "", ""]
    result = classified(arrays, labels=labels)
    assert result["predicted"].values[-2:].tolist() == ["b", "a"]
    assert result["fold"].values[-2:].tolist() == [-1, -1]
    np.testing.assert_allclose(
        result["score"][:12], classified(arrays[:12], labels=labels[:12])["score"], 1e-4
    )


def test_model_and_permutations_are_settings():
    arrays = recordings("ab" * 6)
    result = classified(
        arrays, quick(model="knn", compare=["tree"], permutations=9), labels="ab" * 6
    )
    assert result["model"].values.tolist() == ["knn", "tree"]
    assert result["model_accuracy"][0] == result["balanced_accuracy"] == 1
    assert result.sizes["permutation"] == 9
    assert "p_value" not in classified(arrays, quick(permutations=0), labels="ab" * 6)


def test_threads_and_scale_change_nothing():
    arrays = recordings("ab" * 8, amplitude=0.4)
    features = features_of(arrays, labels="ab" * 8)
    one, two = (evaluate_classifiers(features, quick(), threads=n) for n in (1, 2))
    xr.testing.assert_allclose(one.drop_vars("model_cpu_s"), two.drop_vars("model_cpu_s"))
    tiny = classified([array * 1e-12 for array in arrays], labels="ab" * 8)
    np.testing.assert_allclose(tiny["score"], one["score"], atol=0.01)


def test_classes_that_differ_only_in_how_channels_covary():
    rng = np.random.default_rng(0)
    mixings = [np.array([[1, sign * 0.5], [sign * 0.5, 1]]) for sign in (1, -1)]
    result = classified([noise(rng, 2) @ mixings[i % 2] for i in range(20)], labels="ab" * 10)
    assert result["balanced_accuracy"] == 1
    assert "ch0 × ch1" in result["feature"].values[0]


def test_spike_counts_alone_are_decoded():
    rng, labels = np.random.default_rng(0), np.arange(40) % 2
    times = np.concatenate([i + rng.random(rng.poisson(2 + 12 * labels[i])) for i in range(40)])
    spikes = xr.Dataset(
        {"spike_time": ("spike", times), "spike_unit": ("spike", np.zeros(len(times), int))},
        {"unit": [0, 1]},
    )
    features = compute_features(None, timeline(None, events=blocks(labels, 1)), spikes=spikes)
    result = evaluate_classifiers(features, ClassifySettings(folds=2))
    assert result["balanced_accuracy"] > 0.9
    assert "skipped_ranking" in result.attrs


def test_flat_and_missing_data_give_chance_and_no_crash():
    arrays = [np.zeros((256, 2)) for _ in range(12)]
    arrays[3][:] = np.nan
    result = classified(arrays, ClassifySettings(folds=2), labels="ab" * 6)
    assert (result["model_accuracy"] == 0.5).all()
    assert result["trial"].values.tolist() == [trial for trial in range(12) if trial != 3]


def test_a_stray_class_is_left_out_with_a_note():
    events = [*blocks("ab" * 6, 2), Event(24, 2, "end")]
    result = classified(np.concatenate(recordings("ab" * 6 + "c")), events=events)
    assert result["class_name"].values.tolist() == ["a", "b"]
    assert "'end'" in result.attrs["notes"]


def test_too_few_recordings_for_a_p_value_are_named():
    result = classified(recordings("abab", seconds=10), labels="abab")
    assert result["p_value"] > 0.2
    assert "only 4 independent" in result.attrs["notes"]


@pytest.mark.parametrize(
    ("labels", "settings", "reason"),
    [
        ({}, {}, "no labels"),
        ({"labels": "a" * 6}, {}, "only one class, 'a'"),
        ({"labels": "aaaabb"}, {}, "Too few examples"),
        ({"labels": "ababab"}, {"classes": ["x", "y"]}, "here: 'a' and 'b'"),
        ({"labels": "aaabbb", "groups": "pppqqq"}, {}, "no group can be left out"),
        ({"labels": "aaabbb", "folds": "xxxyyy"}, {}, "fewer than two classes"),
    ],
)
def test_what_cannot_be_classified_is_a_stated_reason(labels, settings, reason):
    with pytest.raises(NotApplicable, match=reason):
        classified(recordings("ababab"), quick(**settings), **labels)
