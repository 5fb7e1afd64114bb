"""What the classifier does with an SAE's reconstruction, and with features switched off.

The SAE's error then stays in place, so with nothing removed the logits are the classifier's own.
"""

from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor

from monosem.classifier.activations import Activations
from monosem.classifier.model import Classifier
from monosem.core.game import all_log_odds
from monosem.sae.model import SparseAutoencoder

Removed = Int[Tensor, " removed"]
Effects = Float[Tensor, "people features classes"]


def explained_variance(
    h: Float[Tensor, "tokens width"], h_hat: Float[Tensor, "tokens width"], group: Int[Tensor, " t"]
) -> float:
    """1 − ‖h − ĥ‖² / ‖h − the mean of h in the token's group‖²."""
    members = (h[group == g] for g in group.unique())
    spread = sum((part - part.mean(0)).square().sum() for part in members)
    return float(1 - (h - h_hat).square().sum() / spread)


@torch.no_grad()
def reconstruct(
    sae: SparseAutoencoder, h: Float[Tensor, "tokens width"]
) -> tuple[Float[Tensor, "tokens width"], Float[Tensor, " features"]]:
    """ĥ, and the share of the tokens on which each feature fires."""
    parts, firings = [], h.new_zeros(len(sae.decoder))
    for chunk in sae.chunks(h):
        a = sae.encode(chunk)
        parts.append(sae.decode(a))
        firings += a.sign().sum(0)
    return torch.cat(parts), firings / len(h)


@torch.no_grad()
def sae_quality(
    sae: SparseAutoencoder, held_out: Activations, classifier: Classifier, targets: Sequence[int]
) -> tuple[dict[str, float], Float[Tensor, " features"]]:
    """The quality figures on held-out tokens, and each feature's firing rate."""
    h, value, tokens = held_out.h, held_out.is_value, held_out.tokens
    h_hat, rate = reconstruct(sae, h)
    before, after = (held_out.logits(classifier, v).log_softmax(-1).cpu() for v in (h, h_hat))
    truth = torch.tensor(targets)
    figures: dict[str, float | Tensor] = {
        "value_variance": explained_variance(
            h[value], h_hat[value], tokens.column[tokens.is_value]
        ),
        "total_variance": explained_variance(h, h_hat, torch.zeros_like(held_out.field)),
        "l0": rate.sum(),
        "dead_share": (rate == 0).float().mean(),
        "kl": (before.exp() * (before - after)).sum(-1).mean(),
        "changed_share": (before.argmax(-1) != after.argmax(-1)).float().mean(),
        "accuracy": (before.argmax(-1) == truth).float().mean(),
        "spliced_accuracy": (after.argmax(-1) == truth).float().mean(),
    }
    return {name: float(figure) for name, figure in figures.items()}, rate.cpu()


@torch.no_grad()
def mean_features(sae: SparseAutoencoder, found: Activations) -> Float[Tensor, "records features"]:
    """Each record's mean feature activations."""
    records = found.h.split(found.record.bincount().tolist())
    return torch.stack([sae.encode(h).mean(0) for h in records]).cpu()


class PooledAblation:
    """The tail reads a mean, so removing a feature moves that mean along its direction."""

    def __init__(self, sae: SparseAutoencoder, found: Activations, classifier: Classifier) -> None:
        self.head, self.directions = classifier.head, sae.decoder * sae.scale
        self.pooled = found.record_means(found.h)
        self.active = mean_features(sae, found).to(found.h.device)

    def without(self, features: Removed) -> Float[Tensor, "people classes"]:
        """Each class's log-odds with these features at zero on every token."""
        removed = self.active[:, features] @ self.directions[features]
        return all_log_odds(self.head(self.pooled - removed)).cpu()

    def effects(self) -> Effects:
        """The fall in each class's log-odds when one feature alone is removed."""
        falls = []
        for pooled, active in zip(self.pooled, self.active, strict=True):
            own, fired = all_log_odds(self.head(pooled)), active.nonzero()[:, 0]
            ablated = all_log_odds(self.head(pooled - active[fired, None] * self.directions[fired]))
            falls.append(own.new_zeros(len(active), len(own)).index_copy(0, fired, own - ablated))
        return torch.stack(falls).cpu()


class DeepAblation:
    """The same, when blocks or a model's own head follow the layer, and each pass counts."""

    def __init__(self, sae: SparseAutoencoder, found: Activations, classifier: Classifier) -> None:
        self.sae, self.found, self.classifier = sae, found, classifier
        self.directions, self.active = sae.decoder * sae.scale, mean_features(sae, found)
        self.features = torch.cat([sae.encode(h).cpu().to_sparse() for h in sae.chunks(found.h)])

    def without(self, features: Removed) -> Float[Tensor, "people classes"]:
        """Each class's log-odds with these features at zero on every token."""
        h, features = self.found.h, features.cpu()
        removed = self.features.index_select(1, features) @ self.directions[features].cpu()
        return all_log_odds(self.found.logits(self.classifier, h - removed.to(h))).cpu()

    def effects(self) -> Effects:
        """The fall in each class's log-odds when one feature alone is removed, to first order."""
        falls = []
        for h, batch in self.found.passes(self.found.h):
            odds = all_log_odds(self.classifier.tail(h.requires_grad_(), batch)).sum(0)
            slopes = torch.stack(
                [torch.autograd.grad(o, h, retain_graph=True)[0] for o in odds], -2
            )
            for own, slope, content in zip(h.detach(), slopes, batch.content, strict=True):
                along = slope[content] @ self.directions.T
                falls.append(torch.einsum("tf,tcf->fc", self.sae.encode(own[content]), along))
        return torch.stack(falls).cpu()


def ablation(
    sae: SparseAutoencoder, found: Activations, classifier: Classifier
) -> PooledAblation | DeepAblation:
    """For the people whose activations these are."""
    return (PooledAblation if classifier.pooled else DeepAblation)(sae, found, classifier)
