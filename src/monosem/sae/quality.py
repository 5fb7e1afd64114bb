"""How much of the classifier survives in an SAE's reconstruction."""

from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor

from monosem.classifier.activations import Activations
from monosem.classifier.model import Classifier
from monosem.sae.model import SparseAutoencoder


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
    h, value = held_out.h, held_out.is_value
    h_hat, rate = reconstruct(sae, h)
    before, after = (held_out.logits(classifier, v).log_softmax(-1).cpu() for v in (h, h_hat))
    truth = torch.tensor(targets)
    figures: dict[str, float | Tensor] = {
        "value_variance": explained_variance(h[value], h_hat[value], held_out.field[value]),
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
