"""How well a classifier does, and the baselines that it has to beat."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from monosem.cohorts.study import UNKNOWN, Cohort, numbers_of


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


def chance_probabilities(train: Cohort, people: Cohort) -> np.ndarray:
    """The training patients' class shares, for everybody."""
    shares = np.bincount(train.targets(), minlength=len(train.classes)) / len(train)
    return np.tile(shares, (len(people), 1))


def logistic_probabilities(train: Cohort, people: Cohort) -> np.ndarray:
    """A logistic regression on the record's fields. Fields that `people` lack are missing."""
    numbers = [field.name for field in train.fields if field.kind == "number"]
    words = [field.name for field in train.fields if field.kind != "number"]

    def design(cohort: Cohort) -> pd.DataFrame:
        values = cohort.values.reindex(columns=train.values.columns, fill_value=UNKNOWN)
        return values[words].join(values[numbers].apply(numbers_of))

    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    columns = make_column_transformer(
        (make_pipeline(imputer, StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore"), words),
    )
    model = make_pipeline(columns, LogisticRegression(max_iter=1000))
    return model.fit(design(train), train.targets()).predict_proba(design(people))
