"""Trains and evaluates a support vector machine with a Gaussian kernel and Platt calibration.

Only training needs scikit-learn. The trained classifier consists of four arrays.
"""

import io
from typing import NamedTuple

import numpy as np

from ebbtide.engine.space.columns import Array, FloatColumn, FloatMatrix, Mask, RowIndices, compute_sigmoid

MIN_EXAMPLES_PER_CLASS = 2

_MAX_TRAINING_EXAMPLES = 4000  # the cost of training is quadratic in the number of examples
_PREDICTION_BATCH_ROWS = 2048
_MAX_CALIBRATION_FOLDS = 5
_CALIBRATION_REGULARISATION = 0.1
_MIN_CALIBRATION_SLOPE = 0.5  # with few examples the fitted slope can be negative, which would reverse the ranking
_MAX_INTERCEPT_LOG_ODDS = 50
_MIN_TOTAL_VARIANCE = 1e-3
_RANDOM_SEED = 0

# The array names in a serialised classifier are part of the photo database's format.
_STORED_KEYS_BY_FIELD = {
    "support_vectors": "support",
    "dual_coefficients": "weights",
    "intercept": "bias",
    "gamma": "gamma",
}


class CalibratedSvm(NamedTuple):
    """A trained classifier. The calibration is included in `dual_coefficients` and `intercept`."""

    support_vectors: FloatMatrix
    dual_coefficients: FloatColumn
    intercept: Array  # zero-dimensional
    gamma: Array  # zero-dimensional; the coefficient of the squared distance in the kernel

    def predict_log_odds(self, features: FloatMatrix) -> FloatColumn:
        """Return the log-odds that each row of `features` belongs to the positive class."""
        batch_outputs = []
        for batch_start in range(0, len(features), _PREDICTION_BATCH_ROWS):
            batch = features[batch_start : batch_start + _PREDICTION_BATCH_ROWS]
            kernel_matrix = _compute_gaussian_kernel(batch, self.support_vectors, self.gamma)
            batch_outputs.append(kernel_matrix @ self.dual_coefficients)
        return np.concatenate(batch_outputs) + self.intercept

    def to_bytes(self) -> bytes:
        """Serialise the classifier in NumPy's .npz format."""
        arrays_by_key = {key: getattr(self, field) for field, key in _STORED_KEYS_BY_FIELD.items()}
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays_by_key)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> CalibratedSvm:
        """Load a classifier that `to_bytes` has serialised."""
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays_by_key:
            return cls(**{field: arrays_by_key[key] for field, key in _STORED_KEYS_BY_FIELD.items()})


def has_enough_examples(labels: Mask) -> bool:
    """Return whether `labels` has at least `MIN_EXAMPLES_PER_CLASS` examples of each class."""
    return _count_minority_class(labels) >= MIN_EXAMPLES_PER_CLASS


def train_svm(features: FloatMatrix, labels: Mask) -> CalibratedSvm:
    """Train and calibrate a classifier deterministically. `labels` must satisfy `has_enough_examples`."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.svm import SVC

    if len(labels) > _MAX_TRAINING_EXAMPLES:
        sample_rows = _draw_stratified_sample(labels)
        features = features[sample_rows]
        labels = labels[sample_rows]
    total_variance = max(features.var(axis=0).sum(), _MIN_TOTAL_VARIANCE)
    gamma = np.array(0.5 / total_variance, np.float32)
    kernel_matrix = _compute_gaussian_kernel(features, features, gamma).astype(float)
    classifier = SVC(kernel="precomputed", class_weight="balanced")

    # The calibration is fitted to out-of-fold margins.
    fold_count = min(_MAX_CALIBRATION_FOLDS, _count_minority_class(labels))
    folds = StratifiedKFold(fold_count, shuffle=True, random_state=_RANDOM_SEED)
    margins = cross_val_predict(classifier, kernel_matrix, labels, cv=folds, method="decision_function")
    calibration = LogisticRegression(alpha=_CALIBRATION_REGULARISATION).fit(margins[:, None], labels)
    slope = max(calibration.coef_[0, 0], _MIN_CALIBRATION_SLOPE)
    calibration_intercept = _fit_intercept(slope * margins, positive_fraction=labels.mean())

    classifier.fit(kernel_matrix, labels)
    return CalibratedSvm(
        support_vectors=features[classifier.support_],
        dual_coefficients=slope * classifier.dual_coef_[0],
        intercept=np.array(slope * classifier.intercept_[0] + calibration_intercept),
        gamma=gamma,
    )


def _count_minority_class(labels: Mask) -> int:
    positive_count = int(labels.sum())
    return min(positive_count, len(labels) - positive_count)


def _draw_stratified_sample(labels: Mask) -> RowIndices:
    """Return about `_MAX_TRAINING_EXAMPLES` random rows that preserve the class proportions of `labels`."""
    shuffled_rows = np.random.default_rng(_RANDOM_SEED).permutation(len(labels))
    sample_fraction = _MAX_TRAINING_EXAMPLES / len(labels)
    class_samples = []
    for label in (True, False):
        class_rows = shuffled_rows[labels[shuffled_rows] == label]
        sample_size = max(round(sample_fraction * len(class_rows)), MIN_EXAMPLES_PER_CLASS)
        class_samples.append(class_rows[:sample_size])
    return np.concatenate(class_samples)


def _fit_intercept(log_odds: FloatColumn, positive_fraction: float) -> float:
    """Return the offset for `log_odds` that makes their mean probability equal to `positive_fraction`.

    That offset is the maximum-likelihood intercept for a fixed slope.
    """
    from scipy.optimize import brentq

    def compute_residual(intercept: float) -> float:
        return float(compute_sigmoid(log_odds + intercept).mean() - positive_fraction)

    return float(brentq(compute_residual, -_MAX_INTERCEPT_LOG_ODDS, _MAX_INTERCEPT_LOG_ODDS))


def _compute_gaussian_kernel(row_vectors: FloatMatrix, column_vectors: FloatMatrix, gamma: Array) -> FloatMatrix:
    """Return exp(-gamma * squared distance) for each pair of one of `row_vectors` and one of `column_vectors`."""
    row_squared_norms = (row_vectors**2).sum(axis=1)
    column_squared_norms = (column_vectors**2).sum(axis=1)
    squared_distances = row_squared_norms[:, None] + column_squared_norms - 2 * row_vectors @ column_vectors.T
    return np.exp(-gamma * np.maximum(squared_distances, 0))  # rounding can make a distance negative
