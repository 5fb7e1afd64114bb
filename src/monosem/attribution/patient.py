"""A patient's input, neighbours and reference, and the trunk passes that methods share."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

import torch
from jaxtyping import Float
from torch import Tensor, nn

from monosem.attribution.reference import Reference
from monosem.attribution.settings import AttributionSettings
from monosem.attribution.site import DeepTail, Line, PooledTail, Site, Units, tail_gradient
from monosem.classifier.model import Classifier, Logits, States
from monosem.classifier.odds import log_odds
from monosem.classifier.tokens import Tokens, tokens_per_pass
from monosem.cohorts.study import Cohort
from monosem.progress import progress
from monosem.sae.model import SparseAutoencoder
from monosem.seeds import derive


def neighbourhood(
    x: Float[Tensor, "1 tokens d"], content: Tensor, settings: AttributionSettings, seed: int
) -> Float[Tensor, "points tokens d"]:
    """x, then its neighbours: x plus Gaussian noise of σ = noise · ‖x_t‖ / √d on each token."""
    draws = torch.Generator().manual_seed(seed)  # on the CPU, so that every device draws alike
    noise = torch.randn(settings.neighbours, *x.shape[1:], generator=draws).to(x)
    sigma = settings.noise * x.norm(dim=-1, keepdim=True) / x.shape[-1] ** 0.5
    return torch.cat([x, x + noise * sigma * content[..., None]])


@dataclass(frozen=True)
class Patient:
    """One record, with no padding, before a classifier."""

    classifier: Classifier
    tokens: Tokens
    reference: Reference
    settings: AttributionSettings
    seed: int

    @cached_property
    def points(self) -> Float[Tensor, "points tokens d"]:
        """x and its neighbours."""
        x = self.classifier.embed(self.tokens)
        return neighbourhood(x, self.tokens.content, self.settings, self.seed)

    @cached_property
    def states(self) -> Float[Tensor, "points tokens width"]:
        """h at x and at its neighbours."""
        return self.trunk(self.points)

    @cached_property
    def starts(self) -> Float[Tensor, "starts tokens d"]:
        """x̄ and the baselines. Neighbours share them."""
        return self.reference.starts(self.points[:1], self.tokens)

    @cached_property
    def start_states(self) -> Float[Tensor, "starts tokens width"]:
        """h at each start."""
        return self.trunk(self.starts)

    @cached_property
    def content(self) -> Tensor:
        """The places of the fields' tokens."""
        return self.tokens.content[0].nonzero()[:, 0]

    @property
    def per_pass(self) -> int:
        """How many copies of this record go through the trunk at once."""
        return max(1, tokens_per_pass(self.classifier.device) // self.tokens.ids.shape[1])

    @cached_property
    def target(self) -> int:
        """The predicted class."""
        return int(self.logits(self.states[:1]).argmax())

    def trunk(self, x: Float[Tensor, "n tokens d"]) -> States:
        """h."""
        return torch.cat([self.classifier.trunk(part) for part in x.split(self.per_pass)])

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
            states = self.start_states[rows]
            states[share == 1] = h
            between = (share > 0) & (share < 1)
            inputs = self.starts[rows[between]].lerp(x, share[between, None, None])
            states[between] = self.trunk(inputs)
            return states

        return along

    def unit_site(self, h: Tensor, line: Line, target: int, by_token: bool) -> Site:
        """One point, on the hidden units."""
        value, starts = h[None, self.content], self.start_states[:, self.content]
        tail = self._tail(h, value, None, target)
        return Site(
            *(value, starts[:1], starts[1:], tail, by_token, self.settings, self.seed, line),
            encode=lambda states: states[:, self.content],
            gradient=lambda states: self.gradient(states, target)[:, self.content],
        )

    def feature_site(
        self, h: Tensor, line: Line, target: int, sae: SparseAutoencoder, starts: Tensor
    ) -> Site:
        """One point, on the SAE's features. `starts` holds the features of the start states."""
        a, directions = self.features(h[None], sae), sae.decoder * sae.scale
        tail = self._tail(h, a, directions, target)
        # The mean gives every token the same gradient, so one of them is enough.
        distinct = self.content[:1] if self.classifier.pooled else self.content
        return Site(
            *(a, starts[:1], starts[1:], tail, False, self.settings, self.seed, line),
            encode=partial(self.features, sae=sae),
            gradient=lambda states: self.gradient(states, target)[:, distinct] @ directions.T,
        )

    def features(self, h: States, sae: SparseAutoencoder) -> Units:
        """a, on the fields' tokens."""
        return sae.encode(h[:, self.content])

    def _tail(self, h: Tensor, value: Units, directions: Tensor | None, target: int) -> nn.Module:
        if not self.classifier.pooled:
            return DeepTail(self.classifier, self.tokens, target, h[None], value, directions)
        if directions is None:
            return PooledTail(self.classifier.head, target, torch.eye(h.shape[-1]).to(h))
        error = h[self.content].mean(0) - value.mean(1) @ directions
        return PooledTail(self.classifier.head, target, directions, error)


def each_patient(
    kind: type[Patient],
    classifier: Classifier,
    people: Cohort,
    reference: Reference,
    settings: AttributionSettings,
    seed: int,
) -> Iterator[Patient]:
    """Each patient alone and with their own seed, so that no result depends on the others."""
    everybody = classifier.tokenize(people.records())
    for row, person in enumerate(progress(people.labels.index, "explaining")):
        tokens = everybody[row : row + 1].to(classifier.device)
        yield kind(classifier, tokens, reference, settings, derive(seed, "patient", person))
