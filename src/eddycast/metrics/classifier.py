"""A classifier two-sample test: how well a small model tells members from true outcomes."""

import math

import numpy as np

# Each side needs so many rows in each of the two folds.
LEAST_ROWS = 4
# The pooled covariance is pulled toward the identity by this much.
RIDGE = 0.05


def classifier_test(
    features: np.ndarray, is_outcome: np.ndarray, folds: np.ndarray
) -> dict[str, float] | None:
    """Return the area under the ROC curve, and its standard deviation around ½ for equal sides.

    A linear discriminant learns `features` `(row, feature)` and their magnitudes, which show a
    wrong spread. It learns on one of the two boolean `folds`, and is scored on the other.
    """
    parts = [(folds == fold) & (is_outcome == side) for fold in (0, 1) for side in (0, 1)]
    if min(part.sum() for part in parts) < LEAST_ROWS:
        return None
    table = np.hstack([features, np.abs(features)])
    table = table[:, table.std(0) > 0]
    table = (table - table.mean(0)) / table.std(0)
    areas, variances = [], []
    for known, unknown in ((parts[:2], parts[2:]), (parts[2:], parts[:2])):
        members, outcomes = (table[rows] for rows in known)
        centred = np.vstack([x - x.mean(0) for x in (members, outcomes)])
        covariance = centred.T @ centred / len(centred) + RIDGE * np.eye(table.shape[1])
        direction = np.linalg.solve(covariance, outcomes.mean(0) - members.mean(0))
        ours, theirs = (np.sort(table[rows] @ direction) for rows in unknown)
        m, n = len(ours), len(theirs)
        # A tie counts half.
        below = np.searchsorted(ours, theirs, "left") + np.searchsorted(ours, theirs, "right")
        areas.append(below.mean() / (2 * m))
        variances.append((m + n + 1) / (12 * m * n))
    # Each fold's test data is the other's training data, so their errors largely agree.
    return {"auc": float(np.mean(areas)), "standard_error": math.sqrt(np.mean(variances))}
