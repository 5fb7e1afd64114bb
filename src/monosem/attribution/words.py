"""A score for each word or sentence of one record, in log-odds of a class, and its faithfulness."""

from dataclasses import replace

from jaxtyping import Float
from torch import Tensor

from monosem.attribution.games import Deleting
from monosem.classifier.model import Classifier
from monosem.cohorts.study import Record
from monosem.core.devices import tokens_per_pass
from monosem.core.game import (
    Game,
    faithfulness,
    falls,
    log_odds,
    random_subsets,
    regression,
    single_falls,
)
from monosem.core.seeds import generator

Scores = Float[Tensor, " units"]
SHARE = 0.25  # of the units go in each random subset


def word_integrated_gradients(
    classifier: Classifier, record: Record, target: int, steps: int = 20
) -> Scores:
    """(x − x′) · ∫ ∇f, at the embeddings' output, summed over each unit's tokens.

    As Captum advises, x′ has the padding token in each word's place and keeps the special tokens.
    """
    from captum.attr import IntegratedGradients

    tokens = classifier.tokenize([record]).to(classifier.device)
    blank = tokens.ids.masked_fill(tokens.content, classifier.encoder.config.pad_token_id)
    x, start = classifier.embed(tokens), classifier.embed(replace(tokens, ids=blank))

    def odds(points: Tensor) -> Tensor:
        return log_odds(classifier.tail(classifier.trunk(points), tokens), target)

    at_once = max(1, tokens_per_pass(x.device) // x.shape[1])
    found = IntegratedGradients(odds).attribute(
        x, start, n_steps=steps, internal_batch_size=at_once
    )
    by_token = found.detach().sum(-1).to(x.dtype)[tokens.content]
    return x.new_zeros(len(record.spans)).index_add(0, tokens.field[tokens.content], by_token).cpu()


def word_occlusion(classifier: Classifier, record: Record, target: int) -> Scores:
    """The fall in log-odds when one unit alone is deleted."""
    return single_falls(Deleting(classifier, record))[:, target]


def deletion_regression(
    classifier: Classifier,
    record: Record,
    target: int,
    passes: int,
    seed: int,
    rounded: bool = False,
) -> Scores:
    """The fall in log-odds when a unit is deleted along with a random quarter of the others."""
    draws = generator(seed, "regression", record.text)
    return regression(Deleting(classifier, record, rounded), target, passes, SHARE, draws)


def measured_faithfulness(
    game: Game, scores: Float[Tensor, "... units"], target: int, subsets: int, seed: int
) -> Float[Tensor, "..."]:
    """Pearson's r of the summed scores with the fall, over random quarters of the units.

    One seed gives every method the same subsets. It is NaN if either side never varies, as with a
    single unit.
    """
    removed = random_subsets(subsets, game.units, SHARE, generator(seed, "faithfulness"))
    return faithfulness(scores, removed, falls(game, removed)[:, target])
