"""How well predicted probabilities match the true classes."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score


def classification_quality(targets: Sequence[int], probabilities: np.ndarray) -> dict[str, float]:
    """With two classes the second is the positive one; with more, each class weighs the same."""
    classes = probabilities.shape[1]
    positives = [1] if classes == 2 else list(range(classes))
    truth, scores = np.eye(classes)[list(targets)][:, positives], probabilities[:, positives]
    predicted = probabilities.argmax(1)
    return {
        "accuracy": float(np.mean(predicted == targets)),
        "f1": f1_score(targets, predicted, labels=positives, average="macro", zero_division=0),
        "roc_auc": roc_auc_score(truth, scores),
        "pr_auc": average_precision_score(truth, scores),
    }


def auc_gap(
    targets: np.ndarray, first: np.ndarray, others: Sequence[np.ndarray], rows: np.ndarray
) -> float:
    """How far one model's ROC-AUC is above the best other's, on some rows of a binary task."""
    own, *rest = (roc_auc_score(targets[rows], p[rows, 1]) for p in (first, *others))
    return own - max(rest)
