import numpy as np
import pytest
from matplotlib.image import imread
from sklearn.decomposition import PCA

from tracemill.components.reconstruction import reconstruct_curves, reconstruct_patches
from tracemill.errors import InputError, NotApplicable
from tracemill.numerics.pca import fit_pca


@pytest.mark.parametrize("shape", [(500, 7), (12, 40), (90_000, 3)])
@pytest.mark.parametrize("standardise", [False, True])
def test_matches_scikit_learn(shape, standardise):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=shape) @ rng.normal(size=(shape[1], shape[1])) + 1000
    ours = fit_pca(rows, 3, standardise=standardise)
    scaled = rows / rows.std(axis=0, ddof=1) if standardise else rows
    peer = PCA(3, svd_solver="full").fit(scaled)
    np.testing.assert_allclose(ours.variance, peer.explained_variance_)
    np.testing.assert_allclose(ours.explained, peer.explained_variance_ratio_)
    np.testing.assert_allclose(ours.axes, peer.components_, atol=1e-8)
    np.testing.assert_allclose(ours.project(rows), peer.transform(scaled), atol=1e-7)


@pytest.mark.parametrize("seed", range(10))
def test_all_components_give_back_the_rows_at_any_scale(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=rng.integers(1, 30, 2)) * 10.0 ** rng.integers(-15, 15)
    pca = fit_pca(rows, standardise=bool(seed % 2))
    np.testing.assert_allclose(pca.reconstruct(rows), rows, atol=1e-9 * np.abs(rows).max())
    assert pca.rank == min(len(rows) - 1, rows.shape[1])


def test_finds_two_clouds_that_no_single_axis_separates():
    rng = np.random.default_rng(0)
    side = rng.integers(2, size=2000).astype(bool)
    rows = rng.normal(size=(2000, 60)) + np.outer(side, rng.choice([-1.0, 1.0], 60))

    def accuracy(values):
        right = np.mean((values > values.mean()) == side)
        return max(right, 1 - right)

    assert max(map(accuracy, rows.T)) < 0.75
    assert accuracy(fit_pca(rows).project(rows, 1)[:, 0]) > 0.995


def test_constant_rows_explain_nothing():
    pca = fit_pca(np.full((7, 3), 0.1), standardise=True)
    assert (pca.rank, pca.effective_dimension, pca.explained.sum()) == (0, 0, 0)


def test_curves_have_the_stated_error_and_an_odd_one_is_flagged():
    rng = np.random.default_rng(0)
    curves = rng.normal(size=(400, 3)) @ rng.normal(size=(3, 50))
    curves += 0.05 * rng.normal(size=curves.shape)
    curves[17] += rng.normal(size=50)
    curves[30, 4] = np.nan
    result = reconstruct_curves(curves, [1, 3])
    measured = np.sqrt(np.nanmean((result.reconstruction.values - curves) ** 2, axis=(1, 2)))
    np.testing.assert_allclose(result.error, measured)
    assert result.compression.sel(k=3) == pytest.approx(399 * 50 / (50 + 3 * 50 + 3 * 399))
    assert np.flatnonzero(result.unusual).tolist() == [17]
    assert result.reconstruction[:, 30].isnull().all()


def test_impossible_reconstructions_say_why():
    with pytest.raises(NotApplicable, match="fewer than two patches"):
        reconstruct_patches(np.ones((11, 100)))
    with pytest.raises(InputError, match="two axes"):
        reconstruct_curves(np.ones(5))


def assert_patches_match_scikit_learn(image):
    result = reconstruct_patches(image)
    corners = [
        (r, c) for r in range(0, len(image) - 11, 12) for c in range(0, image.shape[1] - 11, 12)
    ]
    patches = np.array([image[r : r + 12, c : c + 12].ravel() for r, c in corners], float)
    assert result.k.values.tolist() == [60, 16, 3, 1]
    for k in result.k.values:
        peer = PCA(k, svd_solver="full").fit(patches)
        error = np.sqrt(np.mean((peer.inverse_transform(peer.transform(patches)) - patches) ** 2))
        ours = result.sel(k=k)
        assert ours.error == pytest.approx(error, rel=1e-4)
        assert np.sqrt(((ours.reconstruction - ours.original) ** 2).mean()) == pytest.approx(
            error, rel=1e-3
        )


def test_patches_match_scikit_learn():
    assert_patches_match_scikit_learn(np.random.default_rng(0).normal(size=(200, 130)).cumsum(1))


def test_face_patches_match_scikit_learn(data):
    faces = [imread(path) for path in sorted((data / "orl-faces").glob("s*/1.pgm"))]
    for image in (*faces[:5], np.hstack(faces)):
        assert_patches_match_scikit_learn(image)
