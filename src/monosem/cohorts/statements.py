"""Notes that state their label, as opposed to notes that use the class's word, and the cure."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from monosem.cohorts.leakage import AGREEMENT, BY_CHANCE, is_searchable
from monosem.cohorts.notes import sentence_ends, words
from monosem.cohorts.tables.cells import header_key

_NEAR = 80  # characters on either side of a name that are read, so that the work stays linear
_DIAGNOSIS = (
    *("diagnosis", "diagnoses", "diagnosed", "dx", "diagnose", "diagnosen", "diagnostic"),
    *("diagnóstico", "diagnosi", "диагноз", "诊断", "診断"),
)
_HEADINGS = (*_DIAGNOSIS, "impression", "label")
_ASSERTS = re.compile(
    r"([:：=]\W*(\w+\W+){0,2}|\b(has|have|criteria for|consistent with|suffers from|confirmed"
    r"|(patient|she|he) is( an?)?)\s+(\w+\s+)?)$"
)
# In "has low mood", the name of the class Low only describes another word.
_NOUN = re.compile(r"[ -]+(?!(and|but|with|of|in|since|for|due|which|as|disease|type)\b)[a-z]")
_KIN = (
    r"famil\w*|fhx?|(grand)?(mother|father|parent)s?|(sister|brother|sibling|aunt|uncle)s?"
    "|mutter|vater|mère|père|madre|padre"
)
_HEDGE = re.compile(
    rf"\b({_KIN}|wife|husband|spouse|no|not|non|never|without|den(y|ies|ied)|negative for|r/o"
    r"|ruled? out|risk|differential|screen\w*|worrie[sd]|fears?|kein\w*|ohne|pas|sans|sin|sem"
    r"|não|нет|без)\b|[无無未]|否认|家族"
)
_HEDGE_AFTER = re.compile(rf"\b({_KIN}|ruled out|excluded|unlikely|risk|screen\w*)\b")
_BREAK = re.compile(r"[.!?;。]\s|。|(?<![:：\s])[ \t\r]*\n")  # a heading's colon holds across lines
# The share of a class, and of nobody else, in which a fixed phrase with its name is a statement,
# and a word after a heading is.
_COVERS = {"phrase": 0.75, "heading": 0.1}
_FEWEST = 8  # a word that fewer notes share is never named, under the rule of disclosure


class Stated(NamedTuple):
    """The words by which to find the sentences that state a class."""

    often: list[str]  # in so many notes that a model would learn from them
    seldom: list[str]  # in few notes, or in no fixed form


def stated(notes: pd.Series, labels: pd.Series, names: Mapping[str, str], label: str) -> Stated:
    """How these notes give their class away. Pass no test patient, and each note once.

    `names` has the class that each word stands for, and `label` is the header of the classes.
    """
    label = header_key(label)
    named: dict[str, str | None] = {word: own for word, own in names.items() if is_searchable(word)}
    if not named and is_searchable(label):  # a column `dementia` of yes and no
        named = {label: None}
    headings = [*_HEADINGS, *named, *[label] * is_searchable(label)]
    name_pattern = _phrases(named)
    heading = re.compile(rf"({_phrases(headings).pattern})[ \t]*[:：=]\s*", re.IGNORECASE)
    classes = {word.casefold(): own for word, own in named.items()}

    holders: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    cues: dict[str, set[str]] = defaultdict(set)
    for note, own in zip(notes, labels, strict=True):
        marks: set[tuple[str, ...]] = {("word", word) for word in vocabulary(note)}
        marks.update(_values_of_headings(note, heading))
        for name, before, cue in _mentions(note, name_pattern):
            marks |= {("name", name), ("phrase", name, *re.findall(r"\w+", before)[-1:])}
            if cue is not None:
                marks.add(("statement", name))
                cues[name].add(cue or name)
        holders[own].update(marks)

    everywhere, often, seldom = sum(holders.values(), Counter()), set[str](), set[str]()
    telltales: dict[str, float] = {}
    for own, size in labels.value_counts().items():
        for mark, count in holders[own].items():
            (kind, word, *_), inside = mark, count / size
            outside = (everywhere[mark] - count) / (len(labels) - size)
            no_chance = count >= _FEWEST and (size / len(labels)) ** count < BY_CHANCE
            marks_it = no_chance and outside <= (1 - AGREEMENT) * inside
            if kind == "statement" and outside <= inside / 5:
                if classes.get(word) == own or no_chance and classes.get(word) is None:
                    (often if count >= 3 and inside >= 0.02 else seldom).update(cues[word])
            elif marks_it and kind == "name" and inside >= _COVERS["phrase"]:
                seldom.update(cues[word] or [word])  # a word of the subject may well be so common
            elif marks_it and inside >= _COVERS.get(kind, np.inf):
                # A heading is the narrower cut, since the name has innocent uses too.
                headed = kind == "phrase" and holders[own]["statement", word] >= count
                often.update(cues[word] if headed else [word])
            elif marks_it and inside >= AGREEMENT:
                telltales[word] = inside - outside
    best = sorted(telltales, key=lambda word: (-telltales[word], -len(word), word))[:3]
    return Stated(sorted(often) or best, sorted(seldom - often - {*best}))


def vocabulary(note: str) -> set[str]:
    """The note's words and numbers, case-folded."""
    return {note[start:end].casefold() for start, end in words(note) if note[start].isalnum()}


def _phrases(phrases: Iterable[str]) -> re.Pattern[str]:
    """Any of them as whole words, in any spacing. An abbreviation such as MS keeps its case."""
    options = []
    for phrase in sorted(phrases, key=len, reverse=True):
        option = r"\s+".join(map(re.escape, phrase.split()))
        options.append(f"(?-i:{option})" if phrase.isupper() and len(phrase) < 4 else option)
    # Not \b: Chinese and Japanese put no space around a word.
    return re.compile(rf"(?<![a-z0-9])(?:{'|'.join(options) or '(?!)'})(?![a-z0-9])", re.IGNORECASE)


_DIAGNOSED = re.compile(rf"({_phrases(_DIAGNOSIS).pattern})\W*(\w+\W+){{0,5}}$")


def _mentions(note: str, names: re.Pattern[str]) -> Iterator[tuple[str, str, str | None]]:
    """Each name that is not denied, doubted or a relative's, with the text before it.

    The last part is None unless the name is asserted. It is then the word for a diagnosis, if any.
    """
    for found in names.finditer(note):
        start, end = found.span()
        before = _BREAK.split(note[max(0, start - _NEAR) : start].casefold())[-1]
        after = _BREAK.split(note[end - 1 : end + _NEAR].casefold())[0][1:].partition(",")[0]
        diagnosed = _DIAGNOSED.search(before)
        cue = diagnosed or (None if _NOUN.match(after) else _ASSERTS.search(before))
        clause = before[before.rfind(",", 0, cue.start() if cue else None) + 1 :]
        if not (_HEDGE.search(clause) or _HEDGE_AFTER.search(after)):
            alone = not any(map(str.isalpha, before + after))
            word = diagnosed[1] if diagnosed else "" if cue or alone else None
            yield " ".join(found[0].casefold().split()), before, word


def _values_of_headings(note: str, heading: re.Pattern[str]) -> Iterator[tuple[str, ...]]:
    """The first words after `Diagnosis:`, which need not be the class's name."""
    for found in heading.finditer(note):
        before = _BREAK.split(note[max(0, found.start() - _NEAR) : found.start()].casefold())[-1]
        value = _BREAK.split(note[found.end() : found.end() + _NEAR].casefold())[0]
        if not _HEDGE.search(before):
            name = " ".join(found[1].casefold().split())
            yield from (("heading", name, value[a:b]) for a, b in words(value)[:3])


class Cut(NamedTuple):
    """A note without some of its sentences."""

    text: str
    places: np.ndarray  # where each of its characters is in the whole note

    def spans(self, whole: Iterable[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
        """What is left of spans of the whole note."""
        moved = (self.places.searchsorted(span).tolist() for span in whole)
        return tuple((start, end) for start, end in moved if start < end)


def cut(note: str, phrases: Sequence[str]) -> Cut:
    """Without each sentence that has one of the phrases. A heading takes the next one with it."""
    kept = np.ones(len(note), bool)
    if phrases:
        pattern, after_heading = _phrases(phrases), False
        ends = [0, *sentence_ends(note), len(note)]
        # The blanks after a sentence go with it, or they would show where it stood.
        sentences = [(a, note[a:b]) for a, b in pairwise(ends) if note[a:b].strip()]
        starts = [at + len(text) - len(text.lstrip()) for at, text in sentences]
        for start, end in pairwise([*starts, len(note)]):
            goes = after_heading or bool(pattern.search(note[start:end]))
            after_heading = goes and note[start:end].rstrip().endswith((":", "："))
            kept[start:end] = not goes
    text = "".join(compress(note, kept.tolist())).rstrip() if phrases else note
    return Cut(text, np.flatnonzero(kept)[: len(text)])
