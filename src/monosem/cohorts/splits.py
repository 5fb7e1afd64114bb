"""Who goes into which part."""

from collections.abc import Sequence

import pandas as pd

from monosem.errors import UserError
from monosem.seeds import derive

SHARES = {
    "iid": {"test": 0.25, "validation": 0.15, "train": 0.60},
    "ood": {"test": 0.60, "reference": 0.40},
}
# The smallest classes that leave two people to test on and, in distribution, five to train on.
SMALLEST_CLASS = {"iid": 8, "ood": 4}


def split_people(
    labels: pd.Series, classes: Sequence[str], split: str, seed: int, keys: pd.Series | None = None
) -> pd.Series:
    """Each person's part, stratified by class.

    People are ordered by a hash of their key, the id by default, so row order does not matter.
    """
    counts = labels.value_counts().reindex(list(classes), fill_value=0)
    if counts.min() < SMALLEST_CLASS[split]:
        which = "The cohort" if split == "iid" else "The out-of-distribution cohort"
        found = ", ".join(f"{name}: {count}" for name, count in counts.items())
        raise UserError(
            f"{which} is too small to split. Every class needs {SMALLEST_CLASS[split]} people, "
            f"and it has {found}. Add people or, in a study file, merge small classes under "
            "`classes` or list them under `leave_out`."
        )
    keys = labels.index.to_series() if keys is None else keys
    draws = {person: (derive(seed, "split", key), key) for person, key in keys.items()}
    *held_out, rest = SHARES[split]
    parts: dict[str, str] = {}
    for name, count in counts.items():
        people = sorted(labels.index[labels == name], key=draws.__getitem__)
        places = [part for part in held_out for _ in range(round(SHARES[split][part] * count))]
        parts.update(zip(people, places + [rest] * (count - len(places)), strict=True))
    return pd.Series(parts).reindex(labels.index)
