"""What a column holds, judged from its values."""

import re
from collections.abc import Collection, Iterable
from statistics import fmean
from typing import Literal

import numpy as np
import pandas as pd

from monosem.cohorts.leakage import MOST_CODES
from monosem.cohorts.study import UNKNOWN
from monosem.cohorts.tables.cells import (
    BOUND,
    as_float,
    header_key,
    is_blank,
    number_text,
    read_date,
    read_number,
    value_key,
)
from monosem.cohorts.tables.study_file import Kind

MOST_CATEGORIES = 30
LONGEST_CATEGORY = 80  # characters
ZERO = re.compile(
    r"none|never|nil|no|zero|keine?|nie(mals)?|aucune?|jamais|ningun[oa]|nunca|nenhuma?"
    r"|nessun[oa]|mai|geen|nooit|ingen|aldrig|нет|никогда|无|なし"
)
NOT_TAKEN = re.compile(
    r"not (done|tested|taken|asked|answered|available|applicable|assessed|measured|recorded|known"
    r"|reported|collected|performed|administered|completed)|unk(nown)?|unable|unavailable|missing"
    r"|refused|declined|pending|no (answer|data|response)|do(n.?t| not) know|dk|n[./]? ?a\.?"
    r"|k\.? ?a\.?|keine angabe|fehl(t|end)|unbekannt|verweigert|nicht (erhoben|durchgeführt)"
    r"|inconnue?|manquante?|non (fait|renseigné)|desconocido|sin datos?|no realizado|onbekend"
)

_RUNS = [digit * n for digit in "6789" for n in range(2, 10)]
_FORMS = ["7", "8", "9", *_RUNS, *(run[1:] + end for run in _RUNS[-8:] for end in "5678")]
_FORMS += ["778", "887", "88.8", "888.8", "99.9", "999.9", "99.99", "999.99"]
_MISSING_CODES = [*range(-6, 0), *(sign * float(form) for form in _FORMS for sign in (1, -1))]
_SIGNED = re.compile(r"change|diff|delta|δ|änderung|cambio|variation|\bz\b|slope|gain|balance")
# A code, beyond doubt; one that only the user can judge; or more likely a value.
Verdict = Literal["missing", "ask", "keep"]

_WHO = "participant|subject|subj|patient|person|individual|proband"
PERSON_ID = re.compile(
    rf"({_WHO})[ .-]?(id|no\.?|nr|number|code)?|rid|pt?id|(pat|nacc|oasis) ?id|seqn|eid|mrn"
)
ANY_ID = re.compile(rf"{PERSON_ID.pattern}|(.*[ .-])?(id|uu?id|identifier)|(record|case|study)id")
_WHICH = "first|last|given|family|middle|maiden|full|sur|fore|nick|vor|nach"
_WHOSE = f"{_WHO}|pt|pat|caregiver|carer|informant|spouse|[flm]"
_PERSONAL = re.compile(
    rf"name|(.*({_WHICH})|(.* )?({_WHOSE})('s)?)[ .-]?names?\b.*|initials|ip ?address"
    rf"|(.* )?name[ .(-]*({_WHICH}|{_WHOSE})\)?|location ?(lat|long)itude|nombre|apellidos?"
    r"|(pr[ée])?nom( de famille)?|(cog|sobre)?nome|(voor|achter)?naam|фамилия|имя|фио|姓名|氏名"
    rf"|((home|work|mobile|contact|street|{_WHO}) ?)?(e[ -]?mail|(tele)?phone|address|ssn|mrn)"
    r"( ?(address|number|no))?"
)
_BIRTH = re.compile(
    r"\bd\.?o\.?b\b|birth|\bborn\b|geb(urt|oorte|\b)|naissance|nacimiento|nasci|рожд|出生|生年"
)
_EMAIL = re.compile(r"[^\s@]@[\w-]+\.\w")
_CODE = re.compile(r"(?=.*\d)([\w#:-]+|[\d +()-]{7,})")
_DIGIT = re.compile(r"\d")
_MOSTLY = 0.9


def guess_kind(counts: pd.Series) -> tuple[Kind, list[str]]:
    """The kind of a column, from each cell's count, and the words among its numbers or dates."""
    cells = [cell for cell in counts.index.tolist() if not is_blank(cell)]
    words = sorted(cell for cell in cells if not any(read_number(cell)))
    if counts[words].sum() > 0.05 * counts[cells].sum() or len(cells) - len(words) <= MOST_CODES:
        words = [cell for cell in words if not _DIGIT.search(cell)]  # 120/80 is no slip
    rest = counts[cells].drop(words)
    meant = [word for word in words if not NOT_TAKEN.fullmatch(value_key(word))]
    few_words = len(meant) <= 3 < len(rest) and rest.sum() > counts[meant].sum()
    if len(rest) and (not words or few_words):
        if all(any(read_number(c)) and not (c[0] == "0" and c[1:2].isdigit()) for c in rest.index):
            if not _are_answers(rest, counts[meant]):
                return "number", words
        elif all(any(read_date(cell)) for cell in rest.index):
            return "date", words
    few = len(set(map(value_key, counts.index))) <= min(MOST_CATEGORIES, max(counts.sum() / 2, 3))
    short = all(len(cell) <= LONGEST_CATEGORY for cell in cells)
    return "category" if few and short else "text", []


def _are_answers(numbers: pd.Series, words: pd.Series) -> bool:
    """Whether numbers are options of a question, like the `3+` or `daily` beside them."""
    if len(numbers) <= MOST_CODES and any(map(BOUND.search, numbers.index)):
        exact = [as_float(cell) for cell in numbers.index if not BOUND.search(cell)]
        return len(exact) < 2 or least_count(exact) is not None  # 6, 9 and <5 are measurements
    least = least_count(map(as_float, numbers.index)) if len(words) else None
    if least is None or least == 1 and all(ZERO.fullmatch(value_key(w)) for w in words.index):
        return False
    return len(numbers) <= 2 * MOST_CODES or words.sum() > 0.05 * numbers.sum()


def least_count(values: Iterable[float]) -> int | None:
    """0 or 1, if the values are counts that start there."""
    numbers = pd.Series(values, dtype=float).dropna()
    numbers = numbers[~numbers.isin(_MISSING_CODES)]
    return int(numbers.min()) if numbers.min() in (0, 1) and (numbers % 1 == 0).all() else None


def missing_codes(
    name: str, counts: pd.Series, settled: Collection[str] = ()
) -> dict[str, Verdict]:
    """The numbers that have the form of a code, such as -4 or 998, and stand out from the scale.

    `counts` has each cell's count, and `settled` the sure codes of the table's other columns.
    """
    people = counts.groupby(np.array([as_float(cell) for cell in counts.index.tolist()])).sum()
    scale = people[~people.index.isin(_MISSING_CODES)]
    if len(scale) > 3 and scale.iloc[-1] == 1 and scale.index[-1] > 3 * scale.index[-2] > 0:
        scale = scale.iloc[:-1]  # a slip of the keyboard would hide the codes below it
    if len(scale) < 2 or len(scale) == len(people):
        return {}
    low, high, step = scale.index[0], scale.index[-1], np.diff(scale.index).max()
    suspects = people[people.index.isin(_MISSING_CODES)]
    for number in suspects.index[suspects.index > high]:
        high = number if number - high <= step * (1 + (step > 1)) else high  # as in 1, 2, 4, 8
    for number in suspects.index[(suspects.index < low) & (suspects.index > 0)][::-1]:
        low = number
    scale, families = people.loc[low:high], set(map(_family, settled))
    verdicts: dict[str, Verdict | None] = {}
    for number, held in suspects.items():
        code = number_text(number)
        if number > high:
            above = suspects[suspects.index > high]
            verdicts[code] = _above(number, above, scale, step, _family(code) in families)
        elif number < low:
            signed = low < 0 or bool(_SIGNED.search(header_key(name)))
            below = suspects[suspects.index < low]
            verdicts[code] = _below(number, below, scale, signed, code in families)
        elif abs(number) > 9 and len(scale) > 20 and held > 4 + 3 * scale.drop(number).max():
            verdicts[code] = "ask"
    return {code: verdict for code, verdict in verdicts.items() if verdict}


def _family(code: str) -> str:
    """A table that marks gaps with 8 in one column has 88 or 888.8 in the wider ones."""
    return code if code[0] == "-" else code[0]


def _above(
    number: float, codes: pd.Series, scale: pd.Series, step: float, in_use: bool
) -> Verdict | None:
    low, high, held = scale.index[0], scale.index[-1], codes[number]
    gap = (number - high) / (high - low)
    ends_abruptly = scale.iloc[-1] >= max(5, scale.mean() / 2)
    if number - high <= 2 * step or number <= 1.4 * high:
        heaped = held >= max(5, scale.iloc[-1]) or number < 10 and ends_abruptly
        if heaped and codes.sum() < scale.sum():
            return "missing" if in_use and held > 4 else "ask"
        return None
    is_run = len(codes) > 2 and any(code % 100 in (95, 96, 97, 98) for code in codes.index)
    heaped = held > 2 and (number > 9 or ends_abruptly or held > 2 + 2 * scale.iloc[-1])
    if heaped or is_run or number > 20 * high:
        return "missing"
    # A concentration, say, starts near zero and has a long tail. Most scores have a ceiling.
    lower = scale.loc[: 2 * high / 3].sum() > scale.sum() / 2
    if len(scale) > MOST_CODES and low <= high / 5 and lower:
        return "keep" if len(scale) > 20 and number < 100 and not in_use else "ask"
    if number < 10 and not ends_abruptly:
        return "ask" if in_use or held > 2 else "keep"
    sure = in_use or gap > 5 or codes.sum() > 2 or ends_abruptly and gap >= 2
    return "missing" if sure else "ask"


def _below(
    number: float, codes: pd.Series, scale: pd.Series, signed: bool, in_use: bool
) -> Verdict | None:
    low, high, held = scale.index[0], scale.index[-1], codes[number]
    gap = (low - number) / (high - low)
    # As in -2, -1, 0, 1: the scale itself goes on below zero.
    unbroken = number >= -9 and set(range(int(number), 0)) <= set(codes.index)
    steps_down = unbroken and low <= 1 and (-2 in codes.index or high <= 2 and low == 0)
    if steps_down or signed and gap <= 1:
        heaped = bool(held > 2 + 1.5 * codes.get(number + 1, scale.iloc[0]))
        return "ask" if heaped + in_use + (not unbroken) > 1 else None
    if signed:
        return "missing" if held > 2 or gap > 5 else "ask"
    out_of_place = number < -2 or (scale.index % 1 > 0).any()
    return "missing" if in_use or low > 0 or number <= -7 or out_of_place and held > 2 else "ask"


def is_identifier(names: Collection[str], values: pd.Series, kind: Kind | None) -> bool:
    """By a header or wording, or by the values, a row per person. The label plays no part."""
    values = values[values != UNKNOWN]
    distinct, headers = values.unique().tolist(), list(map(header_key, names))
    if len(distinct) > 2 and any(map(_PERSONAL.fullmatch, headers)):
        return True
    if kind != "number" and any(map(_EMAIL.search, distinct)):
        return True
    if kind != "number" and len(distinct) > 5 and _are_birthdays(headers, distinct):
        return True
    if kind == "date" or len(distinct) <= max(len(values) / 2, 5):
        return False
    if any(map(ANY_ID.fullmatch, headers)):
        return True
    if kind == "number":
        return len(distinct) == len(values) and _are_serial_numbers(distinct)
    # Among a few people, towns and jobs are mostly distinct too.
    if fmean(_is_name(cell, len(distinct) > 20) for cell in distinct) >= _MOSTLY:
        return True
    if fmean(len(str(who)) > 3 and str(who) in text for who, text in values.items()) >= _MOSTLY:
        return True  # such as the name of the person's scan
    nearly_unique = len(distinct) >= _MOSTLY * len(values)
    return nearly_unique and fmean(map(is_code, distinct)) >= _MOSTLY


def is_code(cell: str) -> bool:
    """Whether a cell has the shape of `sub-017` or of a telephone number."""
    return bool(_CODE.fullmatch(cell))


def _are_birthdays(headers: list[str], distinct: list[str]) -> bool:
    """Dates so headed, or that lie further back and further apart than a study's own."""
    if any(map(_BIRTH.search, headers)):
        return fmean(len(re.findall(r"\d+", cell)) > 1 < len(cell) - 6 for cell in distinct) > 0.5
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", distinct[0]):
        return False
    early, middle, late = np.quantile([as_float(day[:4]) for day in distinct], [0.1, 0.5, 0.9])
    return bool(middle < 1985 and late - early > 10)


def _are_serial_numbers(distinct: list[str]) -> bool:
    if not all(cell.isdecimal() for cell in distinct):
        return False
    numbers = list(map(int, distinct))
    # As many measurements in as narrow a range would be expected to give this many ties.
    ties = len(numbers) ** 2 / (2 * (max(numbers) - min(numbers) + 1))
    return ties >= 7 or min(map(len, distinct)) >= 8


def _is_name(cell: str, one_word: bool) -> bool:
    words = re.split(r"[ ,]+", cell)
    capitalised = words[0][:1].isupper() and words[-1][:1].isupper()
    uncased = cell.isalpha() and cell.lower() == cell.upper() and len(cell) <= 4  # as in Chinese
    fits = (one_word or len(words) > 1) and len(words) <= 4 and not _DIGIT.search(cell)
    return fits and (capitalised or uncased)
