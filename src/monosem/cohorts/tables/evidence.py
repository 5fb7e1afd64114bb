"""A table's notes, and the passages that experts marked in them."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pandas as pd

from monosem.cohorts.notes import sentence_ends, words
from monosem.cohorts.study import UNKNOWN
from monosem.cohorts.tables.cells import word_key
from monosem.cohorts.tables.guess import MOST_CATEGORIES, guess_kind
from monosem.cohorts.tables.values import Source
from monosem.errors import UserError

Spans = tuple[tuple[int, int], ...]
PROSE, HEADED, LONG = 6, 10, 20  # words, in the longer quarter of a column's cells
_SAMPLE = 200  # cells, by which a column is judged
_MOST = 0.9
_NOTE = re.compile(r"\b(notes?|text|report|summary|abstract|narrative|letter|transcript)\b")
_EVIDENCE = re.compile(r"eviden|rational|highlight|annotat|passage|excerpt|\b(quote|span|offset)")
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_KEYED = r"""['"](?:{})(?:_?(?:offset|char))?['"]\s*:\s*(\d+)"""
_NUMBERS = re.compile(r"([\s,;|:()\[\]–-]|\d{1,9}+(\.0\b)?|array|dtype=\w+)*+")
Division = Callable[[str], list[str]]
_DIVISIONS: tuple[Division, ...] = (
    re.compile(r"\|").split,
    re.compile(r"\n|[\"”]\s*[,;]?\s*[\"“]").split,
    re.compile(r"[;…]|\.\.\.").split,
    lambda text: [text[a:b] for a, b in pairwise([0, *sentence_ends(text), len(text)])],
)
_FORMS = (
    "Write offsets that count characters from 0 and end after the last one, as in `12-50; 80-120`, "
    "or quote the note's own words, with | between passages."
)


def spans_in(cell: str, note: str) -> Spans | None:
    """The spans that a cell gives as offsets or quotes. None if it is neither."""
    cell = cell.strip()
    if (offsets := _offsets(cell)) is not None:
        return offsets
    listed = cell.startswith(("[", "(")) and list(map(_unquoted, _QUOTED.findall(cell)))
    quoted = listed if listed and not _occurrences(cell, note) else [cell]
    return _passages(quoted, note, _DIVISIONS)


def _passages(passages: list[str], note: str, divisions: Sequence[Division]) -> Spans | None:
    """A passage that is not in the note as a whole is divided, first at the plainest marks."""
    spans: set[tuple[int, int]] = set()
    for passage in (own for own in passages if any(map(str.isalnum, own))):
        found = _occurrences(passage, note)
        if not found and divisions:
            found = list(_passages(divisions[0](passage), note, divisions[1:]) or ())
        if not found:
            return None
        spans.update(found)
    return tuple(sorted(spans))


def _offsets(cell: str) -> Spans | None:
    """As `12-50; 80-120`, a list of pairs with or without tags, or objects with start and end."""
    starts, ends = (re.findall(_KEYED.format(key), cell, re.I) for key in ("start|begin", "end"))
    if not starts:
        bare = _QUOTED.sub("", cell) if cell.startswith(("[", "(")) else cell
        numbers = re.findall(r"(?<![\w.])\d+", bare)
        if not _NUMBERS.fullmatch(bare) or bare != cell and not numbers:
            return None
        starts, ends = numbers[::2], numbers[1::2]
    if len(starts) != len(ends):
        return None
    return tuple(sorted({(int(start), int(end)) for start, end in zip(starts, ends, strict=True)}))


def _unquoted(literal: str) -> str:
    with suppress(ValueError):
        return str(json.loads(literal))
    with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
        return str(ast.literal_eval(literal))
    return literal


def _occurrences(passage: str, note: str) -> list[tuple[int, int]]:
    """As whole words, in any letter case and spacing."""
    pattern = r"\s+".join(map(re.escape, passage.strip().strip("\"'“”„«»").split()))
    found = re.finditer(rf"(?<![a-z0-9]){pattern}(?![a-z0-9])", note, re.I) if pattern else ()
    return [match.span() for match in found]


def _misplaced(spans: Spans, note: str) -> bool:
    """Whether an edge lies inside a word, as when offsets count from 1, or count bytes."""
    edges = (note[max(0, edge - 1) : edge + 1] for span in spans for edge in span)
    return any(re.fullmatch("[A-Za-z]{2}", edge) for edge in edges)


def _inside(spans: Spans, note: str) -> bool:
    return all(start < end <= len(note) for start, end in spans)


def _cells(source: Source, names: list[str], lines: pd.Index) -> pd.Series:
    """The cells of one column of evidence, or of a column of starts and one of ends."""
    columns = [source.table.untouched(n)[source.known(n, lines).index] for n in names]
    return columns[0] if len(names) == 1 else columns[0] + "-" + columns[1]


def read_evidence(source: Source, names: tuple[str, ...], notes: pd.Series) -> pd.Series:
    """The spans on each line. `notes` are untouched."""
    notes = notes.mask(notes == UNKNOWN, "")
    cells = _cells(source, list(names), notes.index).fillna("?")
    found = {line: spans_in(cell, notes[line]) for line, cell in cells.items()}

    def refuse(line: int, problem: str) -> UserError:  # the cell may quote a note, so it is unsaid
        return UserError(
            f"{source.table.path}, column {names[0]!r}, line {line}: {problem}. {_FORMS} The "
            f"evidence belongs to {notes.name!r}, the first note under `fields`."
        )

    for line, spans in found.items():
        if spans is None:
            raise refuse(line, "the cell is neither offsets nor passages of this row's note")
        if not _inside(spans, notes[line]):
            raise refuse(
                line, f"a span is empty, or past the note's {len(notes[line]):,} characters"
            )
    marked = {line: spans for line, spans in found.items() if spans}
    misplaced = [line for line, spans in marked.items() if _misplaced(spans, notes[line])]
    if len(misplaced) > len(marked) / 4:
        raise refuse(misplaced[0], "spans start or end inside a word, here and on many other lines")
    return pd.Series([marked.get(line, ()) for line in notes.index], notes.index, object)


class Notes(NamedTuple):
    """What the draft makes of a table's free text."""

    notes: list[str]  # the one that the evidence belongs to comes first
    prose: list[str]  # these too are notes, if the table has no other field
    evidence: list[str]
    is_sure: bool  # of the evidence
    spare: frozenset[str] = frozenset()  # it, and any other column of evidence


def guess_notes(source: Source, names: list[str], lines: pd.Index, people: int) -> Notes:
    """The columns of notes and of evidence, among these."""
    columns = {name: source.known(name, lines) for name in names}
    lengths = {name: _prose_length(cells, people) for name, cells in columns.items()}
    prose = [name for name in names if lengths[name] >= PROSE]
    notes = [n for n in prose if lengths[n] >= (HEADED if _NOTE.search(word_key(n)) else LONG)]
    headed = [name for name in names if _EVIDENCE.search(word_key(name))]
    pair = [n for end in ("start|begin", "end|stop") for n in headed if re.search(end, word_key(n))]
    options = [pair] * (len(pair) == 2) + [[name] for name in names]

    found = []
    for option in options if prose else ():
        cells = _cells(source, option, lines).dropna()
        cells = cells[cells.str.contains(r"\w").astype(bool)].head(_SAMPLE)
        for note in (name for name in prose if name not in option and len(cells)):
            texts = source.table.untouched(note)[cells.index]
            if fit := _fit(cells, texts, option[0] in headed):
                order = -names.index(option[0]), -names.index(note)
                found.append((fit, len(option), order, option, note))
    if not found:
        return Notes(notes, prose, [], True)
    (is_sure, _), *_, evidence, own = max(found)
    if not (is_sure or own in notes):
        return Notes(notes, prose, [], True)
    marking = {n for (sure, fit), *_, option, _ in found if sure or fit > _MOST for n in option}
    spare = frozenset(marking - {own} if is_sure else ())
    others = [name for name in notes if name != own and name not in spare]
    return Notes([own, *others], prose, evidence, is_sure, spare)


def _prose_length(cells: pd.Series, people: int) -> float:
    """The words in a column's longer cells. Nought unless most cells are a person's own text."""
    distinct = cells.drop_duplicates()
    varied = len(distinct) > min(MOST_CATEGORIES, len(cells) / 4)
    if not varied or len(cells) < people / 10:
        return 0
    sample = cells.iloc[:: 1 + len(cells) // _SAMPLE].str[:2_000]
    length = np.quantile([sum(c[a].isalpha() for a, _ in words(c)) for c in sample], 0.75)
    return float(length) if length >= PROSE and guess_kind(cells.value_counts())[0] == "text" else 0


def _fit(cells: pd.Series, notes: pd.Series, headed: bool) -> tuple[bool, float] | None:
    """Whether the cells are surely evidence, and the share that fit. None if they are none."""
    if not headed and not cells.str.contains(r"^\s*[\[({]|\w\W+\w+\W+\w|[^\x00-\u2e7f]{6}").any():
        return None
    read = [(spans_in(cell, note), note) for cell, note in zip(cells, notes, strict=True)]
    fit = fmean(bool(s and _inside(s, note) and not _misplaced(s, note)) for s, note in read)
    offsets = fmean(bool(_offsets(cell.strip())) for cell in cells) > 0.5
    wordy = fmean(len(words(cell[:200])) for cell in cells) >= 4
    if offsets:
        return (True, fit) if headed or fit > 0.5 else None
    if cells.str.len().sum() > 0.8 * notes.str.len().sum():  # a second note, or a copy
        return None
    if headed:
        return (True, fit) if fit > 0.5 else (False, fit) if wordy else None
    return (False, fit) if fit > _MOST and wordy else None
