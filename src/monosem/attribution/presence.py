"""The presence gradient: a score for each word or sentence, from one pass forward and one back.

Each token has a weight m. Attention reads it m times as much, and so does the pooling. A weight of
zero hides the token as deleting it does, but for its position. To make up for that, a token's
position is taken to be the weight that comes before it.

Where a model is sure, LayerNorm scales any further evidence away, and the exact slope of the
decisive words is zero or even negative. So the backward pass sees only half of that scaling.
"""

from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from typing import Any, NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad, scaled_dot_product_attention, softmax
from torch.overrides import TorchFunctionMode

from monosem.classifier.model import Classifier, Logits, States, content_mean
from monosem.classifier.tokens import Tokens
from monosem.core.game import all_log_odds

Weights = Float[Tensor, "#n tokens"]
Scores = Float[Tensor, "n units"]
Target = int | Int[Tensor, " n"] | None
HELD = 0.5  # of each LayerNorm's scale, which the backward pass takes as constant
REACH = 64  # positions: finer ripples tell neighbours apart, and cancel when a whole passage moves


class present(TorchFunctionMode):
    """Within this context, log m is added to every attention logit that reads a token."""

    def __init__(self, m: Weights) -> None:
        super().__init__()
        self.bias = m.clamp(min=torch.finfo(m.dtype).tiny).log()[:, None, None]
        self.biases: list[Float[Tensor, "n heads 1 tokens"]] = []  # as each attention got it

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, given: Any = (), named: Any = None
    ) -> Any:
        if function is scaled_dot_product_attention:
            return self._fused(*given, **named or {})
        if function is softmax and given[0].ndim == 4:
            given = given[0] + self._bias(given[0]), *given[1:]
        return function(*given, **named or {})

    def _bias(self, like: Tensor) -> Tensor:
        self.biases.append(self.bias.expand(*like.shape[:2], 1, -1))
        return self.biases[-1].to(like.dtype)

    def _fused(
        self, q: Tensor, k: Tensor, v: Tensor, *given: Any, scale: float | None = None, **named: Any
    ) -> Tensor:
        # A mask with a gradient rules the fused kernel out, so log m rides in a new column of k.
        named["scale"] = scale = scale or q.shape[-1] ** -0.5
        column = self._bias(k).mT / scale
        wider = pad(q, (0, 1), value=1), torch.cat([k, column], -1), pad(v, (0, 1))
        return scaled_dot_product_attention(*wider, *given, **named)[..., :-1]


class unsaturated(TorchFunctionMode):
    """Within this context, LayerNorm gives x / σ as ever, with the gradient of x / σ^(1 − HELD)."""

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, given: Any = (), named: Any = None
    ) -> Any:
        y = function(*given, **named or {})
        if function is not layer_norm or not given[0].requires_grad:
            return y
        log_sigma = (given[0].var(-1, correction=0, keepdim=True) + named["eps"]).log() / 2
        scaled = y if named["bias"] is None else y - named["bias"]
        return y + scaled.detach() * (HELD * (log_sigma - log_sigma.detach()))


def weighted_tail(classifier: Classifier, tokens: Tokens, h: States, m: Weights) -> Logits:
    """The logits from the last states, with the pooling weighted by m."""
    # Whatever part of a token is absent takes the weighted mean, which any head's plain mean then
    # equals. A head that reads the first token sees no change.
    mean = content_mean(h, m * (tokens.mask if classifier.given else tokens.content))
    return classifier.at(classifier.depth).tail(torch.lerp(mean[:, None], h, m[..., None]), tokens)


def drift(table: Float[Tensor, "positions width"], places: Tensor) -> States:
    """dP/dt at these places: the slope of a line through the position embeddings around each."""
    t = torch.arange(len(table)).to(table)
    distance = (t[: int(places.max()) + 1, None] - t) / REACH
    opening = t <= places.flatten()[0]  # the first token's is unlike the rest
    near = (-distance.square() / 2).masked_fill(opening, -torch.inf).softmax(1)
    offset = t - (near @ t)[:, None]
    return (near * offset / (near * offset.square()).sum(1, keepdim=True) @ table)[places]


class Slopes(NamedTuple):
    """What the two passes find."""

    parts: Float[Tensor, "n tokens parts"]  # of ∂f/∂m: by each head, the pooling and the drift
    field: Int[Tensor, "n tokens"]
    states: States
    logits: Logits
    odds: Float[Tensor, " n"]  # f


@torch.enable_grad()
def slopes(
    classifier: Classifier,
    tokens: Tokens,
    x: States | None = None,
    target: Target = None,
    plain: bool = False,
) -> Slopes:
    """∂f/∂m at m = 1, by each way in which a token counts."""
    if x is not None:
        tokens = tokens[torch.zeros(len(x), dtype=torch.long)]
    m = torch.ones_like(tokens.ids, dtype=classifier.encoder.dtype, requires_grad=True)
    windows, embeddings = classifier.windows(tokens.mask), classifier.encoder.embeddings
    table, looked_up = getattr(embeddings, "position_embeddings", None), list[Tensor]()

    def positions(_: nn.Module, places: tuple[Tensor], p: Tensor) -> Tensor:
        looked_up[:] = places[0], p.detach().expand(*windows.mask.shape, -1).requires_grad_()
        return looked_up[1]

    with ExitStack() as changes:
        if not plain:
            changes.enter_context(unsaturated())
        attention = changes.enter_context(present(windows.split(m)))
        if not plain and isinstance(table, nn.Embedding):  # relative positions do not drift
            changes.enter_context(table.register_forward_hook(positions))
        if x is not None:
            hook = embeddings.register_forward_hook(
                lambda _, i, e: e - e.detach() + windows.split(x)
            )
            changes.enter_context(hook)
        h = classifier.at(classifier.depth).hidden(tokens)
    with nullcontext() if plain else unsaturated():
        logits = weighted_tail(classifier, tokens, h, pooled := m.clone())
    rows = torch.arange(len(m), device=m.device)
    odds = all_log_odds(logits)[rows, logits.argmax(1) if target is None else target]
    pooling, *found = torch.autograd.grad(odds.sum(), [pooled, *attention.biases, *looked_up[1:]])
    heads = windows.join(torch.cat(found[: len(attention.biases)], 1)[:, :, 0].mT)
    parts = [heads, pooling[..., None]]
    if looked_up:
        moved = (found[-1] * drift(embeddings.position_embeddings.weight, looked_up[0])).sum(-1)
        parts.append(windows.join(moved.sum(1, keepdim=True) - moved.cumsum(1))[..., None])
    return Slopes(torch.cat(parts, -1), tokens.field, h.detach(), logits.detach(), odds.detach())


def unit_sums(per_token: Float[Tensor, "n tokens"], field: Int[Tensor, "n tokens"]) -> Scores:
    """The sum over each unit's tokens, and zero past a record's last unit."""
    sums = per_token.new_zeros(len(field), int(field.max()) + 2)
    return sums.scatter_add(1, field + 1, per_token)[:, 1:]


def presence_gradient(
    classifier: Classifier,
    tokens: Tokens,
    x: States | None = None,
    target: Target = None,
    plain: bool = False,
) -> tuple[Scores, Logits]:
    """∂f/∂m at m = 1, summed over each unit's tokens, and the logits.

    f is the log-odds of `target`, by default each row's predicted class. `x` replaces the
    embeddings of some copies of one record. `plain` gives the exact slope, at fixed positions.
    """
    found = slopes(classifier, tokens, x, target, plain)
    return unit_sums(found.parts.sum(-1), found.field), found.logits
