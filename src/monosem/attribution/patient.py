"""A patient's input, neighbours and reference, and the passes of the trunk that methods share."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, TypeVar

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from monosem.attribution.site import DeepTail, Line, PooledTail, Site, Units, tail_gradient
from monosem.classifier.model import Classifier, Logits, States
from monosem.classifier.tokens import Tokens
from monosem.cohorts.study import Cohort, Record
from monosem.core.devices import tokens_per_pass
from monosem.core.game import log_odds
from monosem.core.progress import progress
from monosem.core.seeds import derive, generator
from monosem.sae.model import SparseAutoencoder
from monosem.settings import AttributionSettings

T = TypeVar("T")


@dataclass(frozen=True)
class Reference:
    """Each field's mean value embedding: over everybody first, then in each of a few patients."""

    values: Float[Tensor, "starts fields embedding"]

    def starts(self, x: Float[Tensor, "1 tokens embedding"], tokens: Tokens) -> Tensor:
        """x̄, then the baselines: x with every value token replaced."""
        return torch.where(tokens.is_value[..., None], self.values[:, tokens.column[0]], x)


@torch.no_grad()
def fit_reference(
    classifier: Classifier, fitting: Cohort, settings: AttributionSettings, seed: int
) -> Reference:
    """The reference and baselines, from people who are not tested."""
    tokens = classifier.tokenize(fitting.records())
    donors = generator(seed, "baselines").choice(len(fitting), settings.baselines).tolist()
    fields = len(fitting.fields)
    baselines = [_value_means(classifier, tokens[row : row + 1], fields) for row in donors]
    if settings.reference == "pad":
        pad = classifier.encoder.config.pad_token_id
        tokens = replace(tokens, ids=tokens.ids.masked_fill(tokens.is_value, pad))
    return Reference(torch.stack([_value_means(classifier, tokens, fields), *baselines]))


def _value_means(classifier: Classifier, tokens: Tokens, fields: int) -> Tensor:
    sums, counts = [], []
    for batch in tokens.batches(classifier.device):
        owner = torch.nn.functional.one_hot(batch.column[batch.is_value], fields).T
        x = classifier.embed(batch)[batch.is_value]
        sums.append(owner.to(x.dtype) @ x)
        counts.append(owner.sum(1, keepdim=True))
    return torch.stack(sums).sum(0) / torch.stack(counts).sum(0).clamp(min=1)


def neighbourhood(
    x: Float[Tensor, "1 tokens d"], content: Tensor, settings: AttributionSettings, seed: int
) -> Float[Tensor, "points tokens d"]:
    """x, then its neighbours: x plus Gaussian noise of σ = noise · ‖x_t‖ / √d on each token."""
    draws = torch.Generator().manual_seed(seed)  # on the CPU, so that every device draws alike
    noise = torch.randn(settings.neighbours, *x.shape[1:], generator=draws).to(x)
    sigma = settings.noise * x.norm(dim=-1, keepdim=True) / x.shape[-1] ** 0.5
    return torch.cat([x, x + noise * sigma * content[..., None]])


@dataclass(frozen=True, eq=False)
class Patient:
    """One record, with no padding, before a classifier."""

    classifier: Classifier
    tokens: Tokens
    reference: Reference
    settings: AttributionSettings
    seed: int
    sae: SparseAutoencoder | None = None
    group: str = ""
    record: Record | None = None  # for a method that writes the text again
    passes: Counter[str] = dataclasses.field(default_factory=Counter, init=False)  # of the trunk
    _shared: dict[Hashable, Any] = dataclasses.field(default_factory=dict, init=False)

    def once(self, name: Hashable, compute: Callable[[], T]) -> T:
        """Something that several methods need, computed for the first that asks."""
        if name not in self._shared:
            self._shared[name] = compute()
        return self._shared[name]

    @cached_property
    def points(self) -> Float[Tensor, "points tokens d"]:
        """x and its neighbours."""
        x = self.classifier.embed(self.tokens)
        return neighbourhood(x, self.tokens.content, self.settings, self.seed)

    @property
    def states(self) -> Float[Tensor, "points tokens width"]:
        """h at x and at its neighbours."""
        return self.once("states", lambda: self.trunk(self.points, "record"))

    def graphs(self) -> Iterator[tuple[Tensor, States]]:
        """The points and their h, with a gradient, as many at a time as fit in one pass."""

        def graph(x: Tensor) -> tuple[Tensor, States]:
            x = x.detach().requires_grad_()
            return x, self.trunk(x, "record")

        parts, states = self.points.split(self.per_pass), []
        for part in parts:
            x, h = graph(part) if parts[1:] else self.once("graph", partial(graph, part))
            states.append(h.detach())
            self.once("target", lambda: int(self.logits(states[0][:1]).argmax()))
            yield x, h
        self.once("states", lambda: torch.cat(states))

    @cached_property
    def starts(self) -> Float[Tensor, "starts tokens d"]:
        """x̄ and the baselines. Neighbours share them."""
        return self.reference.starts(self.points[:1], self.tokens)

    def start(self, which: str) -> States:
        """h at the `reference`, or at the `baselines`."""
        x = self.starts[:1] if which == "reference" else self.starts[1:]
        return self.once(which, lambda: self.trunk(x, which))

    @cached_property
    def content(self) -> Tensor:
        """The places of the fields' tokens."""
        return self.tokens.content[0].nonzero()[:, 0]

    @property
    def per_pass(self) -> int:
        """How many copies of this record go through the trunk at once."""
        return max(1, tokens_per_pass(self.classifier.device) // self.tokens.ids.shape[1])

    @cached_property
    def field(self) -> Int[Tensor, " content"]:
        """The field of each of those tokens."""
        return self.tokens.field[0, self.content]

    @cached_property
    def fields(self) -> int:
        """How many units the record has: fields, words or sentences."""
        return int(self.field.max()) + 1

    @property
    def target(self) -> int:
        """The predicted class."""
        return self.once("target", lambda: int(self.logits(self.states[:1]).argmax()))

    def trunk(self, x: Float[Tensor, "n tokens d"], purpose: str = "own") -> States:
        """h. Each record counts as a pass, and again each time that a gradient flows back."""
        h = torch.cat([self.classifier.trunk(part) for part in x.split(self.per_pass)])
        passes = self.passes  # and not the patient, whom the graph would keep alive
        passes[purpose] += len(x)
        if h.requires_grad:
            h.register_hook(lambda gradient: passes.update(own=len(gradient)))
        return h

    def logits(self, h: States) -> Logits:
        """The tail."""
        return torch.cat([self.classifier.tail(s, self.tokens) for s in h.split(self.per_pass)])

    def gradient(self, h: States, target: int) -> States:
        """∂ log-odds / ∂h."""
        parts = h.split(self.per_pass)
        return torch.cat(
            [tail_gradient(lambda s: log_odds(self.logits(s), target), p) for p in parts]
        )

    def line(self, x: Float[Tensor, "tokens d"], h: Float[Tensor, "tokens width"]) -> Line:
        """h on straight lines from the starts to one point. Routes share what it has computed."""

        @cache
        def along(starts: tuple[int, ...], shares: tuple[float, ...]) -> Tensor:
            rows, share = torch.tensor(starts, device=x.device), x.new_tensor(shares)
            states, at_reference = h.repeat(len(rows), 1, 1), (share == 0) & (rows == 0)
            if at_reference.any():
                states[at_reference] = self.start("reference")
            between = (share < 1) & ~at_reference
            states[between] = self.trunk(
                self.starts[rows[between]].lerp(x, share[between, None, None])
            )
            return states

        return along

    def site(self, h: Tensor, line: Line, target: int, route: str) -> Site:
        """One point: on the SAE's features by the route `sae`, and otherwise on hidden units."""
        sae = self.sae if route == "sae" else None
        directions = sae.decoder * sae.scale if sae else None

        def encode(states: States) -> Units:
            return sae.encode(states[:, self.content]) if sae else states[:, self.content]

        def gradient(states: States) -> Units:
            # The mean gives every token the same gradient, so one is enough to take to features.
            tokens = self.content[:1] if sae and self.classifier.pooled else self.content
            found = self.gradient(states, target)[:, tokens]
            return found if directions is None else found @ directions.T

        def start(which: str) -> Units:
            return self.once((which, sae), lambda: encode(self.start(which)))

        value = encode(h[None])
        tail, by_token = self._tail(h, value, directions, target), route == "position"
        return Site(value, start, tail, by_token, self.settings, self.seed, line, encode, gradient)

    def _tail(self, h: Tensor, value: Units, directions: Tensor | None, target: int) -> nn.Module:
        if not self.classifier.pooled:
            return DeepTail(self.classifier, self.tokens, target, h[None], value, directions)
        if directions is None:
            return PooledTail(self.classifier.head, target, torch.eye(h.shape[-1]).to(h))
        error = h[self.content].mean(0) - value.mean(1) @ directions
        return PooledTail(self.classifier.head, target, directions, error)


def each_patient(
    people: Cohort,
    classifier: Classifier,
    reference: Reference,
    settings: AttributionSettings,
    seed: int,
    sae: SparseAutoencoder | None = None,
    group: str = "",
) -> Iterator[Patient]:
    """Each patient alone and with their own seed, so that no result depends on the others."""
    records = people.records()
    everybody = classifier.tokenize(records)
    for row, person in enumerate(progress(people.labels.index, "explaining")):
        tokens = everybody[row : row + 1].to(classifier.device)
        own = derive(seed, "patient", person)
        yield Patient(classifier, tokens, reference, settings, own, sae, group, records[row])
