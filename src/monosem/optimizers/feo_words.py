"""FEO for text: a small network, shared by all tokens, that corrects the presence gradient.

It learns from the classifier's answers to deletions, and so needs no label.
"""

from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from monosem.attribution.games import Deleting
from monosem.attribution.presence import Scores, Slopes, Target, slopes, unit_sums
from monosem.attribution.words import SHARE
from monosem.classifier.model import Classifier, Logits, States
from monosem.classifier.tokens import Tokens
from monosem.cohorts.study import Record
from monosem.core.game import falls, random_subsets
from monosem.core.progress import progress
from monosem.core.seeds import generator
from monosem.core.storage import Network
from monosem.core.training import ShuffledBatches, trapezoid
from monosem.errors import UserError

Inputs = Float[Tensor, "n tokens inputs"]
Parts = Float[Tensor, "n tokens parts"]
FACTS, COMPONENTS, WIDTH = 9, 16, 16  # about a token's scores, of its state, and of the network
SUBSETS, PROBE = 12, 32  # deletions of each record, and records that give the components
STEPS, BATCH, RATE = 200, 24, 1e-2
# The penalties on a gate's variation and on its mean, each over the number of queries.
VARIATION, MEAN = 3_000, 100


class WordFEO(Network):
    """φ_u = Σ_t Σ_k (1 + g_k(t)) p_tk, where the parts p of a token's gradient add up to it."""

    centre: Tensor
    axes: Tensor

    def __init__(self, parts: int, width: int, classes: int) -> None:
        super().__init__()
        self.sizes, components = [parts, width, classes], min(width, COMPONENTS)
        self.first = nn.Linear(FACTS + classes + components, WIDTH)
        self.second = nn.Parameter(torch.zeros(WIDTH, parts))  # it starts as the gradient itself
        self.bias = nn.Parameter(torch.zeros(parts))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("axes", torch.zeros(width, components))

    def inputs(self, found: Slopes) -> Inputs:
        """What the gates read. A class and its opposite give the same, and padding changes none."""
        field, content = found.field, found.field >= 0
        parts = found.parts * found.odds.sign()[:, None, None]

        def of_its_unit(per_token: Tensor) -> Tensor:
            return nn.functional.pad(unit_sums(per_token, field), (1, 0)).gather(1, field + 1)

        total, length = parts.sum(-1), content.sum(1, keepdim=True).clamp(min=1)
        norm = unit_sums(total, field).norm(dim=1, keepdim=True).clamp(min=1e-9)
        usual = norm / (field.amax(1, keepdim=True) + 1).clamp(min=1).sqrt()
        count = of_its_unit(content.to(total))
        facts = [
            of_its_unit(total) / usual,
            (total * count / usual).asinh(),
            of_its_unit(parts[..., -1]) / usual,
            5 * count / length,
            content.cumsum(1) / length,
            field == 0,
            found.odds.abs().log1p()[:, None],
            norm.log() / 2,
            (length / 300).log(),
        ]
        predicted = nn.functional.one_hot(found.logits.argmax(1), found.logits.shape[1])
        columns = torch.stack(torch.broadcast_tensors(*facts, *predicted.T[..., None]), -1)
        states = (found.states.to(self.axes) - self.centre) @ self.axes
        return torch.cat([columns.to(states), states], -1)

    def variation(self, inputs: Inputs) -> Parts:
        """The part of the gates g that depends on the token."""
        return nn.functional.gelu(self.first(inputs)) @ self.second

    def scores(self, parts: Parts, variation: Parts, field: Int[Tensor, "n tokens"]) -> Scores:
        """φ."""
        return unit_sums((parts * (1 + self.bias + variation).to(parts)).sum(-1), field)

    def forward(
        self, classifier: Classifier, tokens: Tokens, x: States | None = None, target: Target = None
    ) -> tuple[Scores, Logits]:
        """As `presence_gradient`, and in the same two passes."""
        found = slopes(classifier, tokens, x, target)
        variation = self.variation(self.inputs(found))
        return self.scores(found.parts, variation, found.field), found.logits


@torch.enable_grad()
def fit_word_feo(
    classifier: Classifier, records: Sequence[Record], seed: int, queries: int = 3_000
) -> WordFEO:
    """A network fitted to this many deletions, of the words or the sentences that are the spans."""
    draws = generator(seed, "word FEO")
    # Texts of one unit teach nothing. If there are no others, FEO stays the presence gradient.
    usable = [r for r in records if r.spans[1:]] or [r for r in records if r.spans][:PROBE]
    if not usable:
        raise UserError("FEO learns by deleting, so it needs a text that has words.")
    chosen = [usable[row] for row in draws.permutation(len(usable))[: max(1, queries // SUBSETS)]]

    def read(record: Record) -> Slopes:
        return slopes(classifier, classifier.tokenize([record]).to(classifier.device))

    probe, lessons = [*map(read, chosen[:PROBE])], []
    feo = _untrained(probe, seed)
    for row, record in enumerate(progress(chosen, "FEO's queries")):
        found = probe[row] if row < PROBE else read(record)
        removed = random_subsets(max(2, queries // len(chosen)), len(record.spans), SHARE, draws)
        drops = falls(Deleting(classifier, record, True), removed)[:, int(found.logits.argmax())]
        if drops.diff().any():
            spread = float(drops.std())  # each record counts alike, however sure the model
            own = feo.inputs(found)[0], found.parts[0] / spread, found.field[0] + 1
            lessons.append((*own, removed.T.to(own[1]), drops.to(own[1]) / spread))
    if lessons:
        _train(feo, lessons, queries, seed)
    return feo.requires_grad_(False)


def _untrained(probe: list[Slopes], seed: int) -> WordFEO:
    """It reads the leading principal components of the states, each with unit variance."""
    states = torch.cat([found.states[0] for found in probe]).float().cpu()
    torch.manual_seed(seed)
    feo = WordFEO(probe[0].parts.shape[-1], states.shape[1], probe[0].logits.shape[1])
    variances, axes = torch.linalg.eigh(states.T.cov(correction=0))
    feo.centre = states.mean(0)
    feo.axes = (axes / variances.clamp(min=1e-3 * variances[-1] + 1e-12).sqrt())[:, -COMPONENTS:]
    return feo.to(probe[0].states.device)


def _train(feo: WordFEO, lessons: Sequence[tuple[Tensor, ...]], queries: int, seed: int) -> None:
    """Minimise the SD, over a record's subsets, of the summed scores minus the fall."""
    optimizer = torch.optim.AdamW(feo.parameters(), RATE, weight_decay=0.1)
    schedule = trapezoid(optimizer, STEPS, rise=0.05, fall=0.7)
    for _, rows in zip(range(STEPS), ShuffledBatches(len(lessons), BATCH, seed), strict=False):
        batch = zip(*(lessons[row] for row in rows), strict=True)
        inputs, parts, unit, removed, drops = (pad_sequence([*own], True) for own in batch)
        variation = feo.variation(inputs)
        phi = feo.scores(parts, variation, unit - 1)
        error = (phi[..., None] * removed[:, : phi.shape[1]]).sum(1) - drops
        penalty = VARIATION * variation[unit > 0].square().mean() + MEAN * feo.bias.square().mean()
        ((error.var(1) + 1e-8).sqrt().mean() + penalty / queries).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
