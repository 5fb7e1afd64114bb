"""What a column holds, judged from its values."""

import math
import re
from collections.abc import Collection, Iterable
from functools import cache
from statistics import fmean
from typing import Literal

import numpy as np
import pandas as pd

from monosem.cohorts.leakage import MOST_CODES
from monosem.cohorts.study import UNKNOWN
from monosem.cohorts.tables.cells import (
    BOUND,
    as_float,
    is_blank,
    number_text,
    read_date,
    read_number,
    value_key,
    word_key,
)
from monosem.cohorts.tables.study_file import Kind

MOST_CATEGORIES = 30
LONGEST_CATEGORY = 80  # characters
# Words are listed as `word_key` spells them.
ZERO = re.compile(
    r"none|never|nil|no|zero|keine?|nie(mals)?|aucune?|jamais|ningun[oa]|nunca|nenhuma?"
    r"|nessun[oa]|mai|geen|nooit|ingen|aldrig|нет|никогда|无|なし"
)
NOT_TAKEN = re.compile(
    r"not (done|tested|taken|asked|answered|available|applicable|assessed|measured|recorded|known"
    r"|reported|collected|performed|administered|completed)|unk(nown)?|unable|unavailable|missing"
    r"|refused|declined|pending|no (answer|data|response)|do(n.?t| not) know|dk|n[./]? ?a\.?"
    r"|k\.? ?a\.?|keine angabe|fehl(t|end)|unbekannt|verweigert|nicht (erhoben|durchgefuhrt)"
    r"|inconnue?|manquante?|refus|non (faite?|renseignee?|evaluee?)|desco(no|nhe)cid[oa]"
    r"|s(in|em) da[td]os?|na?o (realizad[oa]|[ae]valuad[oa]|informado|consta|sabe)|ignorado"
    r"|onbekend"
)

_CODE_FORM = re.compile(r"-[1-6]|-?([789]|([6-9])\2+(\.\2+)?|9+[5-8]|99+\d|778|887)")
_SIGNED = re.compile(
    r"change|diff|delta|δ|anderung|cambio|varia[tc]|evolu|mudanca|\bz\b|slope|gain|balance"
)
# A code, beyond doubt; one that only the user can judge; or more likely a value.
Verdict = Literal["missing", "ask", "keep"]

_WHO = "participante?|subject|subj|patient(en)?|paciente|person|individual|proband(en)?|sujeto?"
_NO = r"id|no?\.?|n°|nr\.?|num(ber|mer|ero)?|code"
PERSON_ID = re.compile(
    rf"(({_NO}) (d[eo] )?)?({_WHO})[ .-]?({_NO})?|rid|pt?id|(pat|nacc|oasis) ?id|seqn|eid|mrn"
)
ANY_ID = re.compile(
    rf"{PERSON_ID.pattern}|(.*[ .-])?(id|uu?id|identifi\w+)|(record|case|study) ?({_NO})"
    r"|.*(dossier|prontuario)|nhc|pmid"
)
_WHICH = "first|last|given|family|middle|maiden|full|sur|fore|nick|vor|nach|ruf|familien|geburts"
_WHOSE = f"{_WHO}|pt|pat|caregiver|carer|informant|spouse|[flm]"
_PERSONAL = re.compile(
    rf"name|(.*({_WHICH})|(.* )?({_WHOSE})('s)?)[ .-]?names?\b.*|initials|ip ?address"
    rf"|(.* )?name[ .(-]*({_WHICH}|{_WHOSE})\)?|location ?(lat|long)itude|nombre|.*apellido.*"
    r"|(pre)?nom( de (famille|jeune fille|naissance))?|nome (completo|d[ao] (mae|pai|paciente))"
    r"|(cog|sobre)?nome|(voor|achter)?naam|фамилия|имя|фио|姓名|氏名"
    rf"|((home|work|mobile|contact|street|{_WHO}) ?)?(e[ -]?mail|(tele)?phone|address|ssn|mrn)"
    r"( ?(address|number|no))?"
)
_BIRTH = re.compile(
    r"\b(d\.?o\.?b|ddn|born|nee?|nac)\b|birth|geb(urt|oorte|\b)|naiss|nacim|nasc|рожд|出生|生年"
)
# Headers under which capitalised words are places and things.
_THINGS = re.compile(
    r"^(?!.*(ian|ator|nal|contact|doctor|officer|\bby)\b).*(\b(countr|nation|nacion|pays|pais|region"
    r"|state\b|estado|provin|county|district|town|city|stadt|ville|ciudad|cidade|munici|site|job"
    r"|cent(er|r[eo])|hospital|[ck]lini[ck]|dep(ar)?t|occ?upa|prof[ei]ss?(io|ao)|beruf|educa|escolar"
    r"|l[ai]ngu|idioma|race|eth?ni|religi|drug|medi[ck]a[mt]|diagnos|month)"
    r"|(land|place|(wohn|geburts|stand|\b)ort|sprache)\b)"
)
# A name that many people in a table share is a common one.
_COMMON_NAMES = re.compile(
    "dr|prof|mrs?|ms|herr|frau|mme|sra?|mar(y|i[ae])|ann[ae]?|ana|john|james|robert|michael|david"
    "|william|peter|paul|thomas|susan|linda|margaret|elizabeth|sarah?|hans|klaus|wolfgang|ursula"
    "|monika|helga|jean|pierre|michel|monique|jose|juan|joao|antonio|manuel|francisc[oa]|luis|pedro"
    "|carlos|carmen|giuseppe|mohamm[ae]d|ahmed|fatima|smith|jones|johnson|williams|taylor|miller"
    "|mue?ller|schmidt|schneider|fischer|weber|meyer|martin|bernard|dubois|durand|garcia|martinez"
    "|lopez|gonzalez|rodriguez|fernandez|silva|santos|oliveira|souza|pereira|ferreira|rossi|wang|li"
    "|zhang|chen|liu|kim|lee|nguyen|tran|singh|kumar|patel|khan"
)
_FEW_WORDS = 8  # so few are the options of a question, unless they are common names
_EMAIL = re.compile(r"[^\s@]@[\w-]+\.\w")
CODE = re.compile(r"(?=.*\d)([\w#:-]+|[\d +()-]{7,})")  # as sub-017, or a telephone number
_SHORT = re.compile("[A-Z]{1,3}")
_DIGIT = re.compile(r"\d")
_MOSTLY = 0.9


def guess_kind(counts: pd.Series) -> tuple[Kind, list[str]]:
    """The kind of a column, from each cell's count, and the words among its numbers or dates."""
    cells = [cell for cell in counts.index.tolist() if not is_blank(cell)]
    words = sorted(cell for cell in cells if not any(read_number(cell)))
    if counts[words].sum() > 0.05 * counts[cells].sum() or len(cells) - len(words) <= MOST_CODES:
        words = [cell for cell in words if not _DIGIT.search(cell)]  # 120/80 is no slip
    rest = counts[cells].drop(words)
    meant = [word for word in words if not NOT_TAKEN.fullmatch(word_key(word))]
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
    if least is None or least == 1 and all(ZERO.fullmatch(word_key(w)) for w in words.index):
        return False
    return len(numbers) <= 2 * MOST_CODES or words.sum() > 0.05 * numbers.sum()


def least_count(values: Iterable[float]) -> int | None:
    """0 or 1, if the values are counts that start there."""
    numbers = pd.Series(values, dtype=float).dropna()
    numbers = numbers[~_like_codes(numbers)]
    return int(numbers.min()) if numbers.min() in (0, 1) and (numbers % 1 == 0).all() else None


def _like_codes(numbers: Iterable[float]) -> np.ndarray:
    return np.array([bool(_CODE_FORM.fullmatch(f"{number:.15g}")) for number in numbers], bool)


def missing_codes(
    name: str, counts: pd.Series, settled: Collection[str] = ()
) -> dict[str, Verdict]:
    """The numbers that have the form of a code, such as -4 or 998, and stand out from the scale.

    `counts` has each cell's count, and `settled` the sure codes of the table's other columns.
    """
    people = counts.groupby(np.array([as_float(cell) for cell in counts.index.tolist()])).sum()
    suspects = people[_like_codes(people.index)]
    scale = people.drop(suspects.index)
    if len(scale) > 3 and scale.iloc[-1] == 1 and scale.index[-1] > 3 * scale.index[-2] > 0:
        scale = scale.iloc[:-1]  # a slip of the keyboard would hide the codes below it
    if len(scale) < 2 or len(scale) == len(people):
        return {}
    low, high, step = scale.index[0], scale.index[-1], np.diff(scale.index).max()
    for number in suspects.index[suspects.index > high]:
        high = number if number - high <= step * (1 + (step > 1)) else high  # as in 1, 2, 4, 8
    for number in suspects.index[(suspects.index < low) & (suspects.index > 0)][::-1]:
        low = number
    scale, families = people.loc[low:high], set(map(_family, settled))
    above, below = suspects[suspects.index > high], suspects[suspects.index < low]
    in_use = {number for number in suspects.index if _family(number_text(number)) in families}
    verdicts = _below(below, scale, low < 0 or bool(_SIGNED.search(word_key(name))), in_use)
    verdicts |= {code: _above(code, above, scale, step, code in in_use) for code in above.index}
    digits = {code: verdicts[code] for code in above.index if 0 < code < 10}
    if "ask" in digits.values():  # if 7 may be a value, so may 8
        verdicts |= dict.fromkeys(digits, "ask")
    for code in scale.index.intersection(suspects.index) if len(scale) > 2 * MOST_CODES else []:
        nearest = scale.iloc[np.argsort(abs(scale.index - code))[1 : MOST_CODES + 1]]
        heaped = scale[code] > (1 + nearest.max()) * (1 if code == high else 2)
        verdicts[code] = "ask" if abs(code) > 9 and heaped else None
    return {number_text(code): verdict for code, verdict in sorted(verdicts.items()) if verdict}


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
    codes: pd.Series, scale: pd.Series, signed: bool, in_use: set[float]
) -> dict[float, Verdict | None]:
    """Codes that could be the scale's next steps down are judged together."""
    low, high = scale.index[0], scale.index[-1]
    steps = next(n for n in range(10) if -1 - n not in codes.index or n == 9)  # 2 for -1 and -2
    # As in -2, -1, 0, 1, or in a scale that is as long below zero as above.
    goes_on = low == 0 and steps > 1 or steps > 0 and high <= steps + (low == 0)
    floor = min(low, -steps)
    if signed or goes_on:
        near = codes[floor - codes.index <= high - floor]
        people = pd.concat([codes, scale])
        beside = [max([0, *people.loc[code + 1 : code + 3]]) for code in near.index]
        heaped = (near > 4 + 2 * np.array(beside)).any()
        rare = not signed and 2.5 * near.get(-1, np.inf) < scale.iloc[:2].min()
        unclear = heaped or rare or bool(in_use & set(near.index))
    else:
        unclear = low == 0 and bool(steps or -2 in codes.index) and not (scale.index % 1).any()
        near = codes[(codes.index > -7) & unclear]
    verdicts: dict[float, Verdict | None] = dict.fromkeys(near.index, "ask" if unclear else None)
    for code, held in codes.drop(near.index).items():
        clear = low - code > 5 * (high - low) or not signed and (low > 0 or code <= -7)
        verdicts[code] = "missing" if clear or held > 2 or code in in_use else "ask"
    return verdicts


def identifies(
    headers: Iterable[str], values: pd.Series, kind: Kind | None, names: bool = True
) -> Literal["yes", "maybe", "no"]:
    """By a header or wording, or by the values, a row per person. The label plays no part.

    Without `names`, the user has said that the words name nobody.
    """
    if kind == "note":  # it may well name its patient, and the rule of disclosure is there for that
        return "no"
    values = values[values != UNKNOWN]
    distinct, keys = values.unique().tolist(), list(map(word_key, headers))
    if names and len(distinct) > 2 and any(map(_PERSONAL.fullmatch, keys)):
        return "yes"
    if kind != "number" and (any(map(_EMAIL.search, distinct)) or _are_birthdays(keys, distinct)):
        return "yes"
    varied = kind != "date" and len(distinct) > max(len(values) / 2, 5)
    if varied and (any(map(ANY_ID.fullmatch, keys)) or _are_codes(values, kind)):
        return "yes"
    if not names or kind in {"number", "date"}:
        return "no"
    words = [word_key(cell).replace(".", " ").replace(",", " ").split() for cell in distinct[:500]]
    common = sum(0 < len(cell) <= 4 and bool(_COMMON_NAMES.fullmatch(cell[0])) for cell in words)
    if common >= max(2, len(words) / 5):
        return "yes"
    if len(distinct) <= _FEW_WORDS or any(map(_THINGS.search, keys)):
        return "no"
    lower_case_too = common > 0 or len(distinct) > MOST_CATEGORIES
    shaped = fmean(_is_name(cell, lower_case_too) for cell in distinct) >= _MOSTLY
    if not shaped or fmean(word_key(cell) in _countries() for cell in distinct) > 0.5:
        return "no"
    # Among a few people, towns and jobs are mostly distinct too.
    return "yes" if varied and len(distinct) > 20 else "maybe"


@cache
def _countries() -> set[str]:
    from babel import Locale

    languages = ("en", "de", "fr", "es", "pt", "it", "nl", "ru", "zh", "ja")
    return {word_key(name) for code in languages for name in Locale(code).territories.values()}


def _are_codes(values: pd.Series, kind: Kind | None) -> bool:
    if kind == "number":
        return values.is_unique and are_serial(values)
    if fmean(len(str(who)) > 3 and str(who) in text for who, text in values.items()) >= _MOSTLY:
        return True  # such as the name of the person's scan
    codes = set(filter(CODE.fullmatch, values))
    return len(codes) >= _MOSTLY * len(values)


def _are_birthdays(headers: list[str], distinct: list[str]) -> bool:
    """Dates so headed, or that lie further back and further apart than a study's own."""
    if len(distinct) <= 5:
        return False
    if any(map(_BIRTH.search, headers)):
        return fmean(len(re.findall(r"\d+", cell)) > 1 < len(cell) - 6 for cell in distinct) > 0.5
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", distinct[0]):
        return False
    early, middle, late = np.quantile([as_float(day[:4]) for day in distinct], [0.1, 0.5, 0.9])
    return bool(middle < 1985 and late - early > 10)


def are_serial(cells: pd.Series) -> bool:
    """Whether whole numbers tie far less often than measurements in their range would, or more."""
    counts = cells.value_counts()
    if not all(cell.isdecimal() for cell in counts.index) or len(counts) < 2:
        return False
    if min(map(len, counts.index)) >= 8:
        return True
    numbers = list(map(int, counts.index))
    ties = counts @ (counts - 1) / 2
    chance = len(cells) ** 2 / (2 * (max(numbers) - min(numbers) + 1))
    # A short scale may be spread evenly by design, and a measurement may be in round hundreds.
    even = ties <= chance - (7 * chance) ** 0.5 and (ties < len(cells) / 10 or len(counts) > 40)
    counted = min(numbers) == 1 and max(numbers) == len(numbers) > 20 and ties < chance
    return bool(even or counted or ties > 20 * chance * math.gcd(*numbers))


def _is_name(cell: str, any_case: bool) -> bool:
    words = re.split(r"[ ,]+", cell)
    capitalised = words[0][:1].isupper() and words[-1][:1].isupper() and not _SHORT.fullmatch(cell)
    uncased = cell.isalpha() and cell.lower() == cell.upper() and len(cell) <= 4  # as in Chinese
    fits = len(words) <= 4 and not _DIGIT.search(cell)
    return fits and (capitalised or uncased or any_case and len(words) == 1)
