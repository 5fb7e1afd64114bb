"""What a fixed context would cut from the records."""

import pandas as pd
from tokenizers import Tokenizer

from monosem.classifier.tokens import tokenize
from monosem.cohorts.study import Cohort


def cut_shares(tokenizer: Tokenizer, people: Cohort, context: int) -> tuple[pd.DataFrame, float]:
    """For each field, the share of records that lose some of its value; and their median length."""
    tokens = tokenize(tokenizer, people.records(), pad_id=0)
    # The closing special token keeps its place.
    lost = tokens.field.where(tokens.is_value, -1)[:, context - 1 :]
    shares = [float((lost == field).any(1).float().mean()) for field in range(len(people.fields))]
    fields = pd.DataFrame(people.fields).drop(columns="kind")
    return fields.assign(cut=shares), float(tokens.mask.sum(1).median())
