"""Any text classifier's predictions, with a score for each word or sentence."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from monosem.attribution.games import Deleting
from monosem.attribution.presence import presence_gradient
from monosem.attribution.words import (
    deletion_regression,
    measured_faithfulness,
    word_integrated_gradients,
    word_occlusion,
)
from monosem.classifier.model import Classifier, refusing
from monosem.cohorts.study import LIMITS, UNITS, Record, note_record
from monosem.core.files import write_text
from monosem.core.progress import progress
from monosem.core.seeds import derive
from monosem.errors import UserError
from monosem.optimizers.feo_words import SUBSETS as FEO_SUBSETS
from monosem.optimizers.feo_words import WordFEO, fit_word_feo
from monosem.predict.highlights import STYLE, check_page, highlighted, page_file, reading_guide
from monosem.predict.models import TextModel, text_model, undisturbed
from monosem.report.page import Html
from monosem.report.spreadsheet import to_csv

# Each method, with its default budget: passes for a text, or FEO's for all that it is fitted to.
METHODS = {
    "presence": None,
    "plain_presence": None,
    "integrated_gradients": 40,
    "occlusion": None,
    "regression": 500,
    "feo": 3_000,
}
BY_PRESENCE = ("presence", "plain_presence", "feo")
AT_ONCE = 128  # texts whose words and tokens are held at a time
SUBSETS = 48  # deletions that measure one explanation's faithfulness
SHOWN = 10  # texts that Jupyter shows, and that an error names
Texts = str | Iterable[str | None]


class Result(NamedTuple):
    """What was found for one text. Its scores are in log-odds of `target`."""

    prediction: str
    probability: float
    target: str
    faithfulness: float
    places: np.ndarray  # the start and end of each unit
    scores: np.ndarray


class TextExplainer:
    """A model and a way to explain it, for any number of calls. `explain_text` has the options."""

    def __init__(
        self,
        model: Any,
        unit: str = "word",
        method: str | None = None,
        *,
        tokenizer: Any = None,
        labels: Sequence[str] = (),
        passes: int | None = None,
        seed: int = 0,
    ) -> None:
        self.unit, self.method, self.seed = unit, method or "presence", seed
        if unit not in UNITS:
            raise UserError(f"There is no unit {unit!r}. Choose {' or '.join(UNITS)}.")
        if self.method not in METHODS:
            raise UserError(f"There is no method {method!r}. Choose one of {', '.join(METHODS)}.")
        if passes is not None and METHODS[self.method] is None:
            budgeted = ", ".join(name for name, usual in METHODS.items() if usual)
            raise UserError(f"{self.method} has no budget of passes. These have: {budgeted}.")
        if passes is not None and not (isinstance(passes, Integral) and passes >= 4):
            raise UserError(f"passes is {passes!r}. Give a whole number, of 4 or more.")
        self.passes = int(passes or METHODS[self.method] or 0)
        with undisturbed():
            self.model: TextModel = text_model(model, tokenizer, labels)
            if self.method in BY_PRESENCE:
                own = self.model.classifier
                with refusing("The model", "has attention that only the other methods can explain"):
                    presence_gradient(own, own.tokenize([note_record("no pain")]).to(own.device))
        self._corpus, self._chosen = list[str](), False  # FEO's texts, and whether `fit` gave them
        self._fitted: dict[int | None, WordFEO] = {}

    def __repr__(self) -> str:
        return f"<TextExplainer by {self.method}, for each {self.unit}>"

    def fit(self, texts: Texts) -> "TextExplainer":
        """Give FEO its unlabelled texts. Without this, it takes the first that it explains."""
        if self.method != "feo":
            raise UserError(f'{self.method} needs no fitting. Only method="feo" does.')
        own = _named(texts)
        self._lengths(own)
        self._corpus, self._chosen, self._fitted = list(own), True, {}
        return self

    def explain(
        self, texts: Texts, target: str | int | None = None, faithfulness: bool = False
    ) -> "ExplainedTexts":
        """Predict and explain each text. All are checked before the first is read."""
        own, chosen = _named(texts), None if target is None else self.model.output(target)
        # Texts of like length share a batch, and so need little padding.
        order, strings = np.argsort(-self._lengths(own), stable=True), list(own)
        results: dict[int, Result] = {}
        if self.method == "feo" and not (self._fitted or self._chosen):
            self._corpus = strings
        with undisturbed():
            outputs = self._outputs(strings, order, chosen)
            for output in dict.fromkeys(outputs):
                rows = [row for row, its in zip(order, outputs, strict=True) if its == output]
                found = self._results([strings[row] for row in rows], output, chosen, faithfulness)
                results.update(zip(progress(rows, "explaining"), found, strict=True))
        asked = ["target"] * (target is not None) + ["faithfulness"] * bool(faithfulness)
        return ExplainedTexts(self, own, [results[row] for row in range(len(own))], asked)

    def _lengths(self, texts: pd.Series) -> np.ndarray:
        classifier, limit = self.model.classifier, LIMITS["characters with notes"]
        _refuse(texts.map(len), limit, "characters", f"The limit is {limit:,}")
        classifier.tokenize([note_record("a")])  # which sets the tokenizer to cut nothing
        parts = map(classifier.tokenizer.encode_batch_fast, _in_parts(list(texts)))
        lengths = pd.Series([len(one) for part in parts for one in part], texts.index, int)
        if classifier.given:
            _refuse(
                lengths, classifier.context, "tokens", f"The model reads {classifier.context:,}"
            )
        if not lengths.all():
            raise UserError(
                f"Text {lengths.idxmin()!r} has no token, since this tokenizer adds no special "
                "ones. Leave it out, or give the tokenizer that the model was trained with."
            )
        return lengths.to_numpy()

    def _outputs(self, texts: list[str], order: np.ndarray, chosen: int | None) -> list[int | None]:
        """Under sigmoids, the one label that each text is asked about: by default its likeliest."""
        if not self.model.apart:
            return [None] * len(texts)
        if chosen is not None or len(self.model.labels) == 1:
            return [chosen or 0] * len(texts)
        parts = progress(_in_parts([texts[row] for row in order]), "predicting")
        logits = (self.model.classifier.logits([*map(note_record, part)]) for part in parts)
        return [output for part in logits for output in part.argmax(1).tolist()]

    def _results(
        self, texts: list[str], output: int | None, chosen: int | None, measured: bool
    ) -> Iterator[Result]:
        classifier, classes = self.model.classifier, self.model.labels
        if output is not None:
            (classifier, classes), chosen = self.model.about(output), None if chosen is None else 1
        for part in _in_parts(texts):
            records = [note_record(text).by(self.unit) for text in part]
            scored = self._scored(classifier, records, output, chosen)
            for record, (scores, logits) in zip(records, scored, strict=True):
                best, r = int(logits.argmax()), torch.nan
                target = best if chosen is None else chosen
                if measured and record.spans:
                    game, seed = Deleting(classifier, record), derive(self.seed, record.text)
                    r = float(measured_faithfulness(game, scores, target, SUBSETS, seed))
                # A text with no word keeps a row, so that no id goes missing.
                places = np.array(record.cell_offsets() or [(0, 0)], np.int32)
                own = np.array(scores.tolist() or [0], np.float32)
                probability = float(logits.double().softmax(0)[best])
                yield Result(classes[best], probability, classes[target], r, places, own)

    def _scored(
        self, classifier: Classifier, records: list[Record], output: int | None, chosen: int | None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each record's scores and logits."""
        if self.method in BY_PRESENCE:
            gradient = partial(presence_gradient, plain=self.method == "plain_presence")
            method = self._feo(classifier, output) if self.method == "feo" else gradient
            units = (len(record.spans) for record in records)
            for batch in classifier.tokenize(records).batches(classifier.device):
                scores, logits = (t.cpu() for t in method(classifier, batch, target=chosen))
                for row, own, count in zip(scores, logits, units, strict=False):
                    yield torch.cat([row, row.new_zeros(count)])[:count], own  # some have no token
            return
        for record, logits in zip(records, classifier.logits(records), strict=True):
            asked = classifier, record, int(logits.argmax()) if chosen is None else chosen
            if not record.spans:
                yield logits[:0], logits
            elif self.method == "occlusion":
                yield word_occlusion(*asked), logits
            elif self.method == "regression":
                yield deletion_regression(*asked, self.passes, self.seed), logits
            else:
                yield word_integrated_gradients(*asked, self.passes // 2), logits

    def _feo(self, classifier: Classifier, output: int | None) -> WordFEO:
        if output not in self._fitted:
            # Only as many as it can ask about, in an order that is not the caller's.
            shuffled = sorted(set(self._corpus), key=lambda t: (derive(self.seed, t), t))
            records = (note_record(text).by(self.unit) for text in shuffled)
            some = islice((r for r in records if len(r.spans) > 1), self.passes // FEO_SUBSETS + 1)
            self._fitted[output] = fit_word_feo(classifier, [*some], self.seed, self.passes)
        return self._fitted[output]


@dataclass(frozen=True, repr=False, eq=False)
class ExplainedTexts:
    """An attribution is in log-odds of the prediction, or of the target that was asked for."""

    explainer: TextExplainer
    texts: pd.Series
    results: list[Result]
    asked: list[str]  # the columns that come on request

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row a text: id, prediction, the probability of that class, and what was asked for."""
        found = pd.DataFrame(self.results, columns=Result._fields).assign(id=self.texts.index)
        return found[["id", "prediction", "probability", *self.asked]]

    @cached_property
    def attributions(self) -> pd.DataFrame:
        """A row a word or sentence: id, prediction, probability, start, end, text, attribution."""
        return self._rows(slice(None))

    def _rows(self, rows: slice) -> pd.DataFrame:
        results, texts = self.results[rows], self.texts.iloc[rows]
        about = self.predictions.iloc[rows]
        about = about.loc[about.index.repeat([len(r.scores) for r in results])]
        start, end = np.concatenate([np.zeros((0, 2), int), *(r.places for r in results)]).T
        units = [t[a:b] for t, r in zip(texts, results, strict=True) for a, b in r.places.tolist()]
        scores = np.concatenate([np.zeros(0, np.float32), *(r.scores for r in results)])
        own = {"start": start, "end": end, "text": pd.array(units, "str"), "attribution": scores}
        columns = ["id", "prediction", "probability", *own, *self.asked]
        return about.assign(**own)[columns].reset_index(drop=True)

    def csv(self) -> Iterator[str]:
        """`attributions` as CSV that is safe in a spreadsheet, a piece at a time."""
        for start in range(0, max(len(self.texts), 1), AT_ONCE):
            text = to_csv(self._rows(slice(start, start + AT_ONCE)))
            yield text.partition("\n")[2] if start else text

    def report(self, *ids: object) -> Html:
        """The highlighted texts with these ids, which Jupyter shows. By default, the first ten."""
        if absent := [id for id in ids if id not in self.texts.index]:
            raise UserError(f"No text has the id {absent[0]!r}. `predictions` lists the ids.")
        rows = [*map(self.texts.index.get_loc, ids)] or range(len(self.texts))[:SHOWN]
        return Html(f"<style>{STYLE}</style>") + self._view(rows)

    def to_html(self) -> str:
        """All the highlighted texts, as a page that needs no other file and has no script."""
        check_page(len(self.texts))
        heading = Html("<h1>Explained texts</h1>")
        return (heading + self._view(range(len(self.texts)))).document("Explained texts", STYLE)

    def save_html(self, file: str | PathLike[str]) -> Path:
        """Write that page, and return its path."""
        write_text(path := page_file(file), self.to_html())
        return path

    def _view(self, rows: Sequence[int]) -> Html:
        how, texts = self.explainer, self.texts
        guide = reading_guide(how.method, how.unit, self.asked, len(rows), len(texts))
        parts = (
            highlighted(texts.index[n], texts.iloc[n], self.results[n], self.asked) for n in rows
        )
        return Html(guide + "".join(parts))

    def __repr__(self) -> str:
        return repr(self.predictions)

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()[0]


def explain_text(
    model: Any,
    texts: Texts,
    unit: str = "word",
    method: str | None = None,
    *,
    tokenizer: Any = None,
    target: str | int | None = None,
    faithfulness: bool = False,
    labels: Sequence[str] = (),
    passes: int | None = None,
    seed: int = 0,
) -> ExplainedTexts:
    """Predict each text, and score each of its words or sentences. The model is left as it was.

    model: a Hugging Face name or folder, a loaded classifier with its `tokenizer`, those two as a
        pair, a text-classification pipeline, or a monosem `Classifier` or its file.
    texts: a string, a list of them, or a Series or dictionary, whose keys are then the ids.
    unit: word or sentence.
    method: presence (default), plain_presence, integrated_gradients, occlusion, regression or feo.
    target: the class to explain, by name or number, if not each text's prediction.
    faithfulness: also measure how well each text's scores foretell what deleting units does.
    labels: a name for each of the model's outputs, if not its own.
    passes: the budget of integrated_gradients or regression for a text, or of feo for its fit.
    seed: fixes the random deletions.
    """
    own, options = _named(texts), {"tokenizer": tokenizer, "labels": labels, "passes": passes}
    explainer = TextExplainer(model, unit, method, seed=seed, **options)
    return explainer.explain(own, target, faithfulness)


def _named(texts: Any) -> pd.Series:
    """Strings under their ids. A missing value is an empty text."""
    if isinstance(texts, str):
        texts = [texts]
    if isinstance(texts, pd.DataFrame | bytes) or not isinstance(texts, Iterable):
        raise UserError(
            f"The texts are a {type(texts).__name__}. Give a string, a list of strings, or one "
            'column of a table, such as table["note"].'
        )
    own = pd.Series(texts if isinstance(texts, pd.Series | Mapping) else list(texts), dtype=object)
    own = own.where(own.notna(), "").set_axis(own.index.to_flat_index())
    if len(own) > LIMITS["people"]:
        raise UserError(
            f"There are {len(own):,} texts, and the limit is {LIMITS['people']:,}. Explain them "
            "in parts."
        )
    if own.index.has_duplicates:
        raise UserError(
            f"Several texts have the id {own.index[own.index.duplicated()].tolist()[0]!r}. Give "
            "the Series an index that tells them apart, or call its reset_index(drop=True)."
        )
    for id, text in own.items():
        if not isinstance(text, str):
            raise UserError(f"Text {id!r} is of type {type(text).__name__}. Give a string.")
        if text.encode(errors="ignore").decode() != text:
            raise UserError(f"Text {id!r} is not valid Unicode. Read it in its file's encoding.")
    return own


def _refuse(sizes: pd.Series, most: int, what: str, rule: str) -> None:
    if len(over := sizes[sizes > most]):
        named = ", ".join(f"{id!r} ({size:,} {what})" for id, size in over.head(SHOWN).items())
        more = f" and {len(over) - SHOWN:,} more" * (len(over) > SHOWN)
        raise UserError(
            f"Too long: text {named}{more}. {rule}, and no text is cut. Shorten or split each, or "
            "leave it out."
        )


def _in_parts(texts: list[str]) -> list[list[str]]:
    return [texts[start : start + AT_ONCE] for start in range(0, len(texts), AT_ONCE)]
