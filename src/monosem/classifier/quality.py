"""How well a classifier does, and the baselines that it has to beat."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from monosem.cohorts.notes import words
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
    """A logistic regression on the fields, and on a note's TF-IDF. Absent fields are missing."""
    numbers = [field.name for field in train.fields if field.kind == "number"]
    notes = [field.name for field in train.fields if field.kind == "note"]
    others = [field.name for field in train.fields if field.name not in numbers + notes]

    def design(cohort: Cohort) -> pd.DataFrame:
        values = cohort.values.reindex(columns=train.values.columns, fill_value=UNKNOWN)
        return values[others + notes].join(values[numbers].apply(numbers_of))

    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    columns = make_column_transformer(
        (make_pipeline(imputer, StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore"), others),
        *((TfidfVectorizer(analyzer=_terms, sublinear_tf=True), note) for note in notes),
    )
    regression = LogisticRegression(max_iter=1000)
    if notes:  # TF-IDF's rows have unit length, for which the usual penalty is far too strong
        regression = GridSearchCV(regression, {"C": [1, 10, 100]}, scoring="neg_log_loss", cv=3)
    model = make_pipeline(columns, regression)
    return model.fit(design(train), train.targets()).predict_proba(design(people))


def _terms(note: str) -> list[str]:
    return [note[start:end].casefold() for start, end in words(note)]
