"""From an encoder's output to the logits: monosem's own head, or the one that a model came with."""

from collections.abc import Sequence
from typing import Any

from jaxtyping import Bool, Float
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.utils import ModelOutput

from monosem.classifier.tokens import Tokens


def content_mean(
    h: Float[Tensor, "n tokens width"], content: Bool[Tensor, "#n tokens"]
) -> Float[Tensor, "n width"]:
    """The mean over the fields' tokens. Special tokens and padding stay out of it."""
    return (h * content[..., None]).sum(-2) / content.sum(-1, keepdim=True)


class MeanHead(nn.Sequential):
    """A nonlinear function of the mean over the fields' tokens."""

    def __init__(self, width: int, classes: int) -> None:
        hidden = nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width)
        super().__init__(*hidden, nn.Linear(width, classes))

    def read(self, output: ModelOutput, tokens: Tokens) -> Float[Tensor, "n classes"]:
        """The logits."""
        return self(content_mean(output.last_hidden_state, tokens.content))


class _Hole(nn.Module):
    """Stands where a sequence classifier's encoder was."""

    def forward(self, *_: Any, **__: Any) -> None:
        """A hook gives the result."""


class GivenHead(nn.Module):
    """A transformers sequence classifier without its encoder. It pools as it always did."""

    def __init__(self, model: PreTrainedModel, outputs: Sequence[int]) -> None:
        """`outputs` holds the model's output for each of the task's classes."""
        super().__init__()
        setattr(model, model.base_model_prefix, _Hole())
        self.model, self.outputs = model, list(outputs)

    def read(self, output: ModelOutput, tokens: Tokens) -> Float[Tensor, "n classes"]:
        """The logits, in the order of the task's classes."""
        h = output.last_hidden_state
        ids, mask = tokens.ids.expand(len(h), -1), tokens.mask.long().expand(len(h), -1)
        with self.model.base_model.register_forward_hook(lambda *_: output):
            return self.model(input_ids=ids, attention_mask=mask).logits[:, self.outputs]
