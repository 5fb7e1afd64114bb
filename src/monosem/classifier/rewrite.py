"""Asking the classifier about records that were put together from several people's values."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from torch import Tensor

from monosem.classifier.model import Classifier
from monosem.cohorts.text import Field, write_record


def rewritten_logits(
    classifier: Classifier, fields: Sequence[Field], values: np.ndarray
) -> Float[Tensor, "... classes"]:
    """The logits of the records whose values run along the last axis.

    Each text is read once, so a swap that changes nothing changes the logits by exactly zero.
    Any other swap moves the logits far more than rounding does.
    """
    rows = list(map(tuple, values.reshape(-1, len(fields))))
    place = {row: i for i, row in enumerate(dict.fromkeys(rows))}
    logits = classifier.logits([write_record(fields, row) for row in place], rounded=True)
    return logits[[place[row] for row in rows]].view(*values.shape[:-1], -1)
