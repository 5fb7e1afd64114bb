"""What the classifier does when features are switched off."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from monosem.classifier.activations import Activations
from monosem.classifier.odds import all_log_odds
from monosem.sae.model import SparseAutoencoder
from monosem.sae.quality import mean_features


@dataclass(frozen=True)
class Ablation:
    """The tail reads a mean, so removing a feature moves that mean along the feature's direction.

    The SAE's error stays in place, and with nothing removed the logits are the classifier's own.
    """

    head: nn.Module
    directions: Float[Tensor, "features width"]
    pooled: Float[Tensor, "people width"]
    active: Float[Tensor, "people features"]

    @classmethod
    def of(cls, sae: SparseAutoencoder, found: Activations, head: nn.Module) -> "Ablation":
        """For the people whose activations these are."""
        active = mean_features(sae, found).to(found.h.device)
        return cls(head, sae.decoder * sae.scale, found.record_means(found.h), active)

    def without(self, features: Int[Tensor, " removed"]) -> Float[Tensor, "people classes"]:
        """Each class's log-odds with these features at zero on every token."""
        removed = self.active[:, features] @ self.directions[features]
        return all_log_odds(self.head(self.pooled - removed)).cpu()

    def effects(self) -> Float[Tensor, "people features classes"]:
        """The fall in each class's log-odds when one feature alone is removed."""
        falls = []
        for pooled, active in zip(self.pooled, self.active, strict=True):
            own, fired = all_log_odds(self.head(pooled)), active.nonzero()[:, 0]
            ablated = all_log_odds(self.head(pooled - active[fired, None] * self.directions[fired]))
            falls.append(own.new_zeros(len(active), len(own)).index_copy(0, fired, own - ablated))
        return torch.stack(falls).cpu()
