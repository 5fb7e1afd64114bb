"""The presence gradient: a score for each word or sentence, from one pass forward and one back.

Each token has a weight m. Attention reads it m times as much, and so does the pooling. A weight of
zero hides the token as deleting it does, but for its position.
"""

from collections.abc import Callable
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention, softmax
from torch.overrides import TorchFunctionMode

from monosem.classifier.model import Classifier, Logits, States, content_mean
from monosem.classifier.tokens import Tokens
from monosem.core.game import all_log_odds

Weights = Float[Tensor, "#n tokens"]
Scores = Float[Tensor, "n units"]
Target = int | Int[Tensor, " n"] | None


class present(TorchFunctionMode):
    """Within this context, log m is added to every attention logit that reads a token."""

    def __init__(self, m: Weights) -> None:
        super().__init__()
        self.bias = m.clamp(min=torch.finfo(m.dtype).tiny).log()[:, None, None]

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, given: Any = (), named: Any = None
    ) -> Any:
        if function is scaled_dot_product_attention:
            return self._fused(*given, **named or {})
        if function is softmax and given[0].ndim == 4:
            given = given[0] + self.bias.to(given[0].dtype), *given[1:]
        return function(*given, **named or {})

    def _fused(
        self, q: Tensor, k: Tensor, v: Tensor, *given: Any, scale: float | None = None, **named: Any
    ) -> Tensor:
        # A mask with a gradient rules the fused kernel out, so log m rides in a new column of k.
        scale = scale or q.shape[-1] ** -0.5
        column = (self.bias.mT / scale).to(k.dtype).expand(*k.shape[:-1], 1)
        wider = pad(q, (0, 1), value=1), torch.cat([k, column], -1), pad(v, (0, 1))
        return scaled_dot_product_attention(*wider, *given, scale=scale, **named)[..., :-1]


def weighted_logits(
    classifier: Classifier, tokens: Tokens, m: Weights, x: States | None = None
) -> Logits:
    """f(m). `x` replaces the embeddings of some copies of one record."""
    whole = classifier.at(classifier.depth)
    with present(whole.windows(tokens.mask.expand_as(m)).split(m)):
        h = whole.hidden(tokens) if x is None else whole.trunk(x)
    # Whatever part of a token is absent takes the weighted mean, which any head's plain mean then
    # equals. A head that reads the first token sees no change.
    mean = content_mean(h, m * (tokens.mask if classifier.given else tokens.content))
    return whole.tail(torch.lerp(mean[:, None], h, m[..., None]), tokens)


@torch.enable_grad()
def presence_gradient(
    classifier: Classifier, tokens: Tokens, x: States | None = None, target: Target = None
) -> tuple[Scores, Logits]:
    """∂f/∂m at m = 1, summed over each unit's tokens, and the logits.

    f is the log-odds of `target`, by default each row's predicted class. `x` replaces the
    embeddings of some copies of one record.
    """
    field = tokens.field.expand(len(tokens if x is None else x), -1)
    m = torch.ones_like(field, dtype=classifier.encoder.dtype, requires_grad=True)
    logits = weighted_logits(classifier, tokens, m, x)
    rows = torch.arange(len(m), device=m.device)
    odds = all_log_odds(logits)[rows, logits.argmax(1) if target is None else target]
    (slope,) = torch.autograd.grad(odds.sum(), m)
    sums = slope.new_zeros(len(m), int(field.max()) + 2).scatter_add(1, field + 1, slope)
    return sums[:, 1:], logits.detach()
