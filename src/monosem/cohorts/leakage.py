"""Fields that restate the label, as opposed to fields that predict it."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from monosem.cohorts.study import UNKNOWN, Cohort, Field, numbers_of
from monosem.cohorts.tables.cells import each, header_key, value_key

AGREEMENT = 0.97  # a copy with a few typing errors is still a copy
BY_CHANCE = 1e-3  # a pattern that is likelier than this by chance proves nothing
MOST_CODES = 6  # a number with more values than this, and than classes, is a measurement
PEOPLE_FOR_A_CUT = 100  # among fewer, an honest score may well separate the classes
PROXY = 0.9  # of people, whom a few categories sort into their classes
_COPY = "Restates the label: it is a recoded, coarser or finer copy"
_EVERYDAY_WORDS = {"yes", "no", "true", "false", "none", "other"}


def leak(field: Field, values: pd.Series, labels: pd.Series) -> str | None:
    """Why the field gives the label away, or None. Pass no test patient."""
    known = values != UNKNOWN
    if any(_only_among(known, labels != name) for name in labels.unique()):
        return "Restates the label: it is filled in for some classes only"
    values, labels = values[known], labels[known]
    if labels.nunique() < 2:
        return None
    if field.kind == "note" and values.nunique() > len(values) / 4:
        return None  # `statements.py` reads those that are more than a few set texts
    counts = values.groupby([values, labels]).size().unstack(fill_value=0)
    if field.kind == "number" and len(counts) > max(MOST_CODES, labels.nunique()):
        if len(values) >= PEOPLE_FOR_A_CUT and _ranges_are_apart(numbers_of(values), labels):
            return "Restates the label: the classes are ranges of this number"
        return _COPY if _are_codes_of_classes(counts) else None
    # Diagnostic codes are finer than the classes, and clinics' coding slips more than typing does.
    slips = 0 if field.kind == "number" else 0.05 if len(counts) > labels.nunique() else 0.03
    if _class_fixes_value(counts) or _value_fixes_class(counts, slips):
        return _COPY
    if field.kind in {"category", "text"} and _names_the_class(field, values, labels):
        return "Restates the label: it contains the name of the person's class"
    if field.kind == "text" and _has_telltale_word(values, labels):
        return "Restates the label: one word in it marks a class"
    return None


def is_proxy(field: Field, people: Cohort, label: str) -> bool:
    """Whether a field is named after the label, or follows it as a treatment or a stage would."""
    if any(_contains(header_key(name), header_key(label)) for name in (field.name, field.wording)):
        return True
    values, labels = people.values[field.name], people.labels
    counts = values.groupby([values, labels]).size().unstack(fill_value=0)
    counts = counts.drop(UNKNOWN, errors="ignore")
    measured = field.kind == "number" and len(counts) > MOST_CODES
    if measured:
        counts = counts.iloc[np.argsort(numbers_of(counts.index.to_series()))]
    elif len(counts) > len(values) / 10:
        return False
    everybody = counts.to_numpy().sum(axis=1)
    for own in counts.to_numpy().T:
        if min(own.sum(), (everybody - own).sum()) < 10:
            continue
        inside, outside = own / own.sum(), (everybody - own) / (everybody - own).sum()
        # Youden's J of the best cut, or of the best choice of categories.
        lead = inside - outside
        youden = abs(lead.cumsum()).max() if measured else lead[lead > 0].sum()
        marks_it = not measured and ((inside >= 0.5) & (outside <= 0.01) & (own >= 10)).any()
        if marks_it or (1 + youden) / 2 >= (AGREEMENT if measured else PROXY):
            return True
    return False


def _contains(header: str, name: str) -> bool:
    """A short name, such as dx, must open or close a word. Q31 does not contain Q3."""
    word = re.escape(name) + r"(?!\d)" * name[-1:].isdigit()
    pattern = {1: rf"\b{word}\b", 2: rf"\b{word}|{word}\b", 3: rf"\b{word}"}.get(len(name), word)
    return bool(re.search(pattern if name.isascii() else word, header))


def _only_among(marked: pd.Series, group: pd.Series) -> bool:
    """The mark all but never occurs outside the group, and not by chance."""
    nearly_never = marked[~group].mean() <= (1 - AGREEMENT) * marked[group].mean()
    return bool(nearly_never and group.mean() ** marked.sum() < BY_CHANCE)


def _are_codes_of_classes(counts: pd.DataFrame) -> bool:
    """Each number belongs to one class and, unlike the tails of a score, to several people."""
    people = counts.sum(axis=1)
    return bool((counts.max(axis=1) == people).all() and people.min() > 1 and people.mean() >= 4)


def _ranges_are_apart(numbers: pd.Series, labels: pd.Series) -> bool:
    ranges = numbers.groupby(labels).agg(["min", "max"]).sort_values("min").to_numpy()
    return bool((ranges[:-1, 1] < ranges[1:, 0]).all())


def _class_fixes_value(counts: pd.DataFrame) -> bool:
    """Each class has one value, and not all the same one. `counts` is values by classes."""
    counts = counts.loc[:, counts.sum() > 2]
    return counts.idxmax().nunique() > 1 and (counts.max() / counts.sum()).mean() >= AGREEMENT


def _value_fixes_class(counts: pd.DataFrame, slips: float) -> bool:
    """Values tell one class from the rest. A value that one person holds does so trivially."""
    shared = counts[counts.sum(axis=1) > 1]
    if shared.to_numpy().sum() < counts.to_numpy().sum() / 2:
        return False
    for name in shared:
        inside = shared[name]
        outside = shared.sum(axis=1) - inside
        its_own = inside > outside
        errors = inside[~its_own].sum() + outside[its_own].sum()
        # Measured against the smaller side, or any field would pass for a copy of a rare label.
        smaller = min(inside.sum(), outside.sum())
        allowed = max((1 - AGREEMENT) * smaller, slips * min(shared.to_numpy().sum(), 4 * smaller))
        if smaller > 2 and errors <= allowed:
            return True
    return False


def is_searchable(name: str) -> bool:
    """Whether a class's name means something in a text, unlike A, 1 or yes."""
    word = value_key(name)
    return word not in _EVERYDAY_WORDS and bool(re.search(r"[^\W\d].|[^\x00-\u2e7f]", word))


def _names_the_class(field: Field, values: pd.Series, labels: pd.Series) -> bool:
    texts = each(values, value_key)
    for name in labels.unique():
        word = value_key(name)
        if not is_searchable(word):
            continue
        # Not \b: Chinese and Japanese put no space around a word.
        named = texts.str.contains(rf"(?<![a-z0-9]){re.escape(word)}(?![a-z0-9])").astype(bool)
        inside = labels == name
        # Categories such as low and high may share their words with the classes innocently.
        if (named & inside).any() and (field.kind == "text" or _only_among(named, inside)):
            return True
    return False


def _has_telltale_word(values: pd.Series, labels: pd.Series) -> bool:
    words = each(values, lambda text: set(re.findall(r"[^\W\d_]+", text.casefold())))
    everywhere = Counter(word for text in words for word in text)
    for _, texts in words.groupby(labels):
        others = len(words) - len(texts)
        for word, count in Counter(word for text in texts for word in text).items():
            elsewhere = everywhere[word] - count
            if count >= max(3, AGREEMENT * len(texts)) and elsewhere <= (1 - AGREEMENT) * others:
                return True
    return False
