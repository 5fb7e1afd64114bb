"""One forward and one backward pass over an image, from which every map of it is made."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from monosem.attribution.gating import States, attention_maps, relevance
from monosem.attribution.libra import Biased, libra
from monosem.classifier.vision import ImageClassifier


@dataclass(frozen=True)
class Pass:
    """What the predicted logit's gradient leaves in each block. Token 0 is CLS."""

    target: int
    start: Float[Tensor, " tokens"]  # the rows of R that the head reads
    relevances: list[Float[Tensor, "tokens tokens"]]  # Ā
    states: dict[int, tuple[States, States]]  # x and g at some blocks' outputs, without CLS
    by_input: Float[Tensor, "blocks tokens"]  # gradient × each block's input
    by_bias: Float[Tensor, " tokens"]  # gradient × bias, over all blocks: Libra's pass only


def backward_pass(
    classifier: ImageClassifier,
    pixels: Float[Tensor, "3 size size"],
    layers: Iterable[int],
    balanced: bool = False,
    target: int | None = None,
) -> Pass:
    """The ordinary backward pass or, if `balanced`, LibraGrad's."""
    rules: AbstractContextManager[Biased] = libra(classifier) if balanced else nullcontext([])
    with (
        attention_maps(classifier.encoder) as maps,
        classifier.residual_stream() as states,
        rules as biased,
    ):
        logits = classifier(pixels[None].detach().requires_grad_())[0]
    target = int(logits.argmax()) if target is None else target
    found = iter(torch.autograd.grad(logits[target], [*maps, *states, *(y for _, y in biased)]))
    relevances = [relevance(a, next(found))[0] for a in maps]
    x, g = [s.detach()[0] for s in states], [next(found)[0] for _ in states]
    start = x[0].new_zeros(len(x[0]))
    by_bias = sum((next(found)[0] @ bias for bias, _ in biased), start.clone())
    start[slice(1, None) if classifier.mean_pooled else 0] = 1
    return Pass(
        target,
        start / start.sum(),
        relevances,
        {layer: (x[layer + 1][1:], g[layer + 1][1:]) for layer in layers},
        (torch.stack(x[:-1]) * torch.stack(g[:-1])).sum(-1),
        by_bias,
    )
