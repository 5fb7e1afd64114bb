"""What the encoder has to beat."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from monosem.cohorts.study import Cohort
from monosem.cohorts.text import UNKNOWN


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
        return values[words].join(values[numbers].apply(pd.to_numeric, errors="coerce"))

    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    columns = make_column_transformer(
        (make_pipeline(imputer, StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore"), words),
    )
    model = make_pipeline(columns, LogisticRegression(max_iter=1000))
    return model.fit(design(train), train.targets()).predict_proba(design(people))
