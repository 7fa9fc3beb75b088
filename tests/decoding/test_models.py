import matplotlib.image
import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.utils.class_weight import compute_sample_weight

from tracemill.decoding.models import kernel_ridge
from tracemill.decoding.models.subspace import SubspaceClassifier


@pytest.mark.parametrize("gaussian", [False, True])
def test_ridge_is_scikit_learns_with_balanced_weights(gaussian):
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(50, 7)).astype(np.float32), rng.choice(3, 40, p=[0.6, 0.3, 0.1])
    size = np.mean(np.sum(rows[:40] ** 2, axis=1))
    kernel = (
        rbf_kernel(rows, gamma=kernel_ridge.SHARPNESS / size) if gaussian else rows @ rows.T / size
    )
    peer = KernelRidge(
        alpha=kernel_ridge.GAUSSIAN_PENALTY if gaussian else kernel_ridge.LINEAR_PENALTY,
        kernel="precomputed",
    )
    targets, weights = np.eye(3)[labels] - 1 / 3, compute_sample_weight("balanced", labels)
    expected = peer.fit(kernel[:40, :40] + 1, targets, weights).predict(kernel[40:, :40] + 1)
    found = kernel_ridge.fit_ridge(rows[:40], labels, 3, gaussian=gaussian)(rows[40:])
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_subspaces_tell_classes_with_the_same_mean_apart():
    rng = np.random.default_rng(0)
    planes = rng.normal(size=(3, 2, 12))
    rows = np.concatenate([rng.normal(size=(40, 2)) @ plane for plane in planes])
    rows += rng.normal(scale=0.01, size=rows.shape)
    labels = np.repeat(["x", "y", "z"], 40)
    assert cross_val_score(SubspaceClassifier(2), rows, labels).mean() > 0.98


def test_subspaces_recognise_faces(data):
    files = sorted((data / "orl-faces").glob("s*/*.pgm"))
    faces = np.array([matplotlib.image.imread(file).ravel() for file in files], np.float32)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    people = [file.parent.name for file in files]
    accuracy = cross_val_score(SubspaceClassifier(), faces, people, cv=folds).mean()
    print(f"faces: {accuracy:.4f}")
    assert accuracy >= 0.97
