"""The costly steps. Each is done once and kept in `runs/text`: delete a file to do it again."""

import json
import time
from dataclasses import dataclass
from functools import cached_property, partial, wraps
from pathlib import Path

import torch

import monosem
from benchmarks.harness import ROOT, measure, timed
from benchmarks.text import peers
from monosem.attribution.games import Deleting, Masking
from monosem.attribution.presence import presence_gradient
from monosem.attribution.words import SHARE, measured_faithfulness, word_integrated_gradients
from monosem.classifier.finetune import fine_tune
from monosem.classifier.model import Classifier
from monosem.cohorts.study import UNITS, Cohort, note_record
from monosem.core.game import falls, random_subsets
from monosem.core.seeds import generator
from monosem.core.storage import pack, read_packed, unpack, write_packed
from monosem.optimizers.feo_words import fit_word_feo
from monosem.predict.models import text_model
from monosem.settings import ClassifierSettings

KEPT = ROOT / "runs/text"
PER_CLASS, SUBSETS = 10, 48
PEERS = {"shap": peers.shap_text, "captum": peers.captum_layer, "shapiq": peers.shapiq_kernel}
BROUGHT = {
    "sentiment": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "toxicity": "unitary/toxic-bert",
}


def many_notes(model, work, texts):
    """From strings to predictions, or to `explain_text`'s table of words."""
    classifier, texts = (
        Classifier.load(Path(model)),
        [*json.loads(Path(texts).read_text()).values()],
    )

    def run(some):
        if work == "predict":
            return classifier.logits([*map(note_record, some)])
        return monosem.explain_text(classifier, some).attributions

    run(texts[:2])
    return timed(partial(run, texts), clock=time.process_time)[0], {}


def kept(name, work):
    """What `work` returns, or returned before."""
    if not (packed := read_packed(KEPT / name)):
        write_packed(KEPT / name, packed := pack(work()))
    return unpack(packed)


def stage(work):
    """Keep a method's result under the seed, its name and its arguments."""

    @wraps(work)
    def once(self, *given):
        name = "-".join([work.__name__, *given])
        return kept(f"{self.seed}/{name}", partial(work, self, *given))

    return once


@dataclass
class Seed:
    """One classifier and its own test abstracts. All seeds share one split."""

    cohort: Cohort
    seed: int

    @cached_property
    def people(self):
        """Ten of each class, that no other seed has."""
        test = self.cohort.part("test")
        now, before = (test.sample(PER_CLASS * n, 0) for n in (self.seed + 1, self.seed))
        return now.select(now.labels.index.difference(before.labels.index))

    @cached_property
    def model(self):
        """The file of the fine-tuned classifier."""
        if not (path := KEPT / f"{self.seed}/classifier.safetensors").exists():
            train, usual = self.cohort.part("train"), ClassifierSettings()
            classifier = Classifier.untrained(usual.encoder, train, self.seed)
            fine_tune(classifier, train, self.cohort.part("validation"), usual, self.seed)
            path.parent.mkdir(parents=True, exist_ok=True)
            classifier.save(path)
        return path

    @cached_property
    def classifier(self):
        return Classifier.load(self.model)

    @stage
    def probabilities(self):
        return self.classifier.logits(self.cohort.part("test").records()).softmax(1).numpy()

    @stage
    def drops(self, game, unit):
        """For each abstract, random quarters of its units, and the fall without each."""
        found, mask = [], self.classifier.tokenizer.token_to_id("[MASK]")
        for record in self.people.records():
            asked = self.classifier, record.by(unit)
            played = Deleting(*asked, True) if game == "deleted" else Masking(*asked, mask, True)
            draws = generator(self.seed, "faithfulness", record.text)
            removed = random_subsets(SUBSETS, played.units, SHARE, draws)
            found.append((removed, falls(played, removed)[:, 1]))
        return found

    @stage
    def feo(self, unit):
        """The CPU seconds of a fit to the training abstracts, and the network."""
        records = [record.by(unit) for record in self.cohort.part("train").records()]
        fit = partial(fit_word_feo, self.classifier, records, self.seed)
        return timed(fit, clock=time.process_time)

    @stage
    def scores(self, method):
        """CPU seconds an abstract, and its scores for the second class, under `unit/number`."""
        texts = [record.text for record in self.people.records()]
        if method in PEERS:
            found = measure(PEERS[method], peer=True, model=self.model, texts=texts)
            return found.seconds, found.results
        if method == "integrated_gradients":
            return peers.each_text(self._integrated, texts)
        seconds, scores = zip(*(self._ours(method, u, texts) for u in UNITS), strict=True)
        return seconds[0], scores[0] | scores[1]

    @stage
    def brought(self, name):
        """Faithfulness by words on somebody else's classifier, for each closing sentence."""
        model = text_model(BROUGHT[name])
        classifier, found = model.about(0)[0] if model.apart else model.classifier, []
        for whole in self.people.records():
            record = note_record(whole.text.splitlines()[-1])
            tokens = classifier.tokenize([record]).to(classifier.device)
            both = [presence_gradient(classifier, tokens, None, 1, p)[0][0] for p in (False, True)]
            scores = torch.stack(
                [*both, word_integrated_gradients(classifier, record, 1).to(both[0])]
            )
            game = Deleting(classifier, record)
            found.append(measured_faithfulness(game, scores.cpu(), 1, SUBSETS, self.seed))
        return torch.stack(found)

    @stage
    def cost(self, work, count):
        """CPU seconds and peak MB, in a process of its own."""
        found = measure(many_notes, model=self.model, work=work, texts=self._listed(int(count)))
        return found.seconds, found.memory_mb

    def _listed(self, count):
        self.cohort.shuffled(count, 0).values.iloc[:, 0].to_json(path := KEPT / "texts.json")
        return path

    def _integrated(self, record):
        words = word_integrated_gradients(self.classifier, record, 1)
        return peers.by_both_units(record, range(len(words)), words)

    def _ours(self, method, unit, texts):
        classifier = self.classifier
        two_passes = self.feo(unit)[1] if method == "feo" else presence_gradient
        options = {"plain": True} if method == "plain" else {}

        def explain(record):
            tokens = classifier.tokenize([record.by(unit)]).to(classifier.device)
            return two_passes(classifier, tokens, target=1, **options)[0][0].cpu()

        return peers.each_text(lambda record: {unit: explain(record)}, texts)
