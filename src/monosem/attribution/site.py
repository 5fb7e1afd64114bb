"""One input, seen at the layer where attribution happens: hidden units or SAE features."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn

from monosem.classifier.model import Classifier
from monosem.classifier.tokens import Tokens
from monosem.core.game import log_odds
from monosem.settings import AttributionSettings

Units = Float[Tensor, "n tokens units"]
Line = Callable[[tuple[int, ...], tuple[float, ...]], Float[Tensor, "n all_tokens width"]]


class PooledTail(nn.Module):
    """The log-odds of one class from the last layer, or from features that are spliced into it.

    Features give h = a · directions + e. The error e is held at its value for one input, so the
    prediction there is the classifier's own. Pooling comes before decoding, which is cheaper.
    """

    def __init__(
        self, head: nn.Module, target: int, directions: Tensor, offset: Tensor | float = 0.0
    ) -> None:
        super().__init__()
        self.head, self.target, self.directions, self.offset = head, target, directions, offset

    def pooled(self, units: Units) -> Float[Tensor, "n width"]:
        """The mean hidden state."""
        return units.mean(1) @ self.directions + self.offset

    def from_pooled(self, pooled: Float[Tensor, "n width"]) -> Float[Tensor, " n"]:
        """The log-odds at a mean hidden state."""
        return log_odds(self.head(pooled), self.target)

    def forward(self, units: Units) -> Float[Tensor, " n"]:
        return self.from_pooled(self.pooled(units))


class DeepTail(nn.Module):
    """The same, when blocks or a model's own head follow the layer.

    The error e and the special tokens keep the states that they have for one input.
    """

    def __init__(
        self,
        classifier: Classifier,
        tokens: Tokens,
        target: int,
        h: Float[Tensor, "1 all_tokens width"],
        value: Units,
        directions: Tensor | None,
    ) -> None:
        super().__init__()
        self.classifier, self.tokens, self.target = classifier, tokens, target
        self.h, self.value, self.directions = h, value, directions
        self.content = tokens.content[0].nonzero()[:, 0]

    def forward(self, units: Units) -> Float[Tensor, " n"]:
        change = units - self.value
        moved = change if self.directions is None else change @ self.directions
        h = self.h.expand(len(units), -1, -1).index_add(1, self.content, moved)
        return log_odds(self.classifier.tail(h, self.tokens), self.target)


@dataclass(frozen=True)
class Site:
    """What a method is given. It returns one score for each entry of `value`."""

    value: Float[Tensor, "1 tokens units"]
    start: Callable[[str], Units]  # computed only for a method that asks
    tail: nn.Module  # from such tensors to the log-odds of the predicted class
    by_token: bool  # whether ablation removes a token at a time, or a unit
    settings: AttributionSettings
    seed: int  # the patient's, and so the same for their neighbours
    # h at shares of the way from a start to x, in the input. Start 0 is x̄; the baselines follow.
    line: Line
    encode: Callable[[Tensor], Units]  # from h to this site's units, on the fields' tokens
    gradient: Callable[[Tensor], Units]  # of the log-odds in this site's units, at h

    @property
    def reference(self) -> Float[Tensor, "1 tokens units"]:
        """The value at x̄."""
        return self.start("reference")

    @property
    def baselines(self) -> Float[Tensor, "baselines tokens units"]:
        """The value at each baseline."""
        return self.start("baselines")


def tail_gradient(tail: Callable[[Tensor], Tensor], units: Units) -> Units:
    """∇ tail, for each of a batch of inputs."""
    units = units.detach().requires_grad_()
    return torch.autograd.grad(tail(units).sum(), units)[0]
