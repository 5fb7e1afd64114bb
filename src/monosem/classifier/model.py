"""The classifier: `logits = tail(trunk(embed(tokens)))`."""

import copy
import json
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Literal

import torch
from jaxtyping import Float
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, PreTrainedModel
from transformers.utils import ModelOutput

from monosem.classifier.blocks import only_blocks, returns_tuples
from monosem.classifier.encoders import eager_attention, load_encoder
from monosem.classifier.heads import GivenHead, MeanHead, content_mean
from monosem.classifier.linear import convolve_linears
from monosem.classifier.tokens import Tokens, tokenize
from monosem.cohorts.study import Cohort
from monosem.cohorts.text import Record
from monosem.devices import best_device, mixed_precision
from monosem.errors import UserError
from monosem.tensors import load_tensors, save_tensors

States = Float[Tensor, "n tokens width"]
Logits = Float[Tensor, "n classes"]


class Classifier(nn.Module):
    """An encoder and a head, cut into a trunk and a tail after one block. Dropout stays off."""

    def __init__(
        self, encoder: PreTrainedModel, tokenizer: Tokenizer, head: MeanHead | GivenHead
    ) -> None:
        super().__init__()
        if hasattr(encoder, "pooler") and isinstance(head, MeanHead):
            encoder.pooler = None
        convolve_linears(encoder)
        self.encoder, self.tokenizer, self.head = encoder, tokenizer, head
        self.depth = self.layer = encoder.config.num_hidden_layers
        self.eval().requires_grad_(False)
        self._tuples = returns_tuples(encoder)

    @classmethod
    def untrained(cls, encoder: str, training: Cohort, seed: int) -> "Classifier":
        """The named encoder with a new head for the cohort's classes."""
        torch.manual_seed(seed)
        model, tokenizer = load_encoder(encoder, (record.text for record in training.records()))
        head = MeanHead(model.config.hidden_size, len(training.classes))
        return cls(model, tokenizer, head).to(best_device())

    def at(self, layer: int) -> "Classifier":
        """The same weights, with this many blocks in the trunk."""
        cut = copy.copy(self)
        cut.layer = layer
        return cut

    @property
    def given(self) -> bool:
        """Whether it came fine-tuned, with a head of its own."""
        return isinstance(self.head, GivenHead)

    @property
    def pooled(self) -> bool:
        """Whether the tail is just `head` of the mean of h, which allows closed forms."""
        return not self.given and self.layer == self.depth

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return self.encoder.device

    @property
    def context(self) -> int:
        """The most tokens that the encoder can read. RoBERTa's positions start after its pad id."""
        positions = getattr(self.encoder.embeddings, "position_embeddings", None)
        reserved = getattr(positions, "padding_idx", None)
        longest = self.encoder.config.max_position_embeddings
        return longest if reserved is None else longest - reserved - 1

    def tokenize(self, records: Sequence[Record]) -> Tokens:
        """The records in full. One that does not fit is refused, never cut."""
        tokens = tokenize(self.tokenizer, records, self.encoder.config.pad_token_id)
        if tokens.ids.shape[1] > self.context:
            raise UserError(
                f"The longest record has {tokens.ids.shape[1]} tokens, and the encoder reads "
                f"{self.context}. Use fewer fields or shorter wording, or an encoder with a longer "
                "context: SET=classifier.encoder=answerdotai/ModernBERT-base."
            )
        return tokens

    def embed(self, tokens: Tokens) -> Float[Tensor, "records tokens embedding"]:
        """x, the output of the embedding module."""
        return self.encoder.embeddings(input_ids=tokens.ids)

    def trunk(self, x: Float[Tensor, "n tokens embedding"]) -> States:
        """h, for inputs with no padding. At the last layer, it comes after any final norm."""
        # Architectures differ in what `inputs_embeds` skips, so replace the module's output.
        with self.encoder.embeddings.register_forward_hook(lambda *_: x):
            return self._up_to_layer(x.new_zeros(x.shape[:2], dtype=torch.long), None)

    def hidden(self, tokens: Tokens) -> States:
        """h, from tokens that may be padded."""
        return self._up_to_layer(tokens.ids, tokens.mask)

    def tail(self, h: States, tokens: Tokens) -> Logits:
        """The logits. `tokens` has a record for each row of h, or one for them all."""
        if self.pooled:
            return self.head(content_mean(h, tokens.content))
        first, later = min(self.layer, self.depth - 1), range(self.layer, self.depth)
        with only_blocks(self.encoder, later, self._tuples, lambda n, s: h if n == first else s):
            output = self._encode(tokens.ids.expand(len(h), -1), tokens.mask.expand(len(h), -1))
        if not later:
            output.last_hidden_state = h  # it has been through the final norm already
        return self.head.read(output, tokens)

    def forward(self, tokens: Tokens) -> Logits:
        """The logits of one batch."""
        # On a CPU, the fused kernel's bfloat16 backward pass is slow. It pays only by its memory.
        eager = torch.is_autocast_enabled("cpu") and tokens.ids.shape[1] <= 256
        with eager_attention(self.encoder) if eager else nullcontext():
            return self.head.read(self._encode(tokens.ids, tokens.mask), tokens)

    @torch.no_grad()
    def logits(self, records: Sequence[Record], rounded: bool = False) -> Logits:
        """The logits of any number of records, on the CPU. `rounded` allows a bfloat16 encoder."""
        parts = []
        for batch in self.tokenize(records).batches(self.device):
            with mixed_precision(self.device) if rounded else nullcontext():
                output = self._encode(batch.ids, batch.mask)
            for name, states in output.items():  # the head is never rounded
                output[name] = states.to(self.encoder.dtype)
            parts.append(self.head.read(output, batch))
        return torch.cat(parts).cpu()

    @torch.enable_grad()
    def pooling(self, tokens: Tokens) -> Literal["mean", "first"]:
        """Whether the head reads every field's tokens at the last layer, or just the first."""
        if not self.given:
            return "mean"
        h = torch.randn(
            *tokens.ids.shape, self.encoder.config.hidden_size, generator=torch.Generator()
        )
        h = h.to(self.device, self.encoder.dtype).requires_grad_()
        (gradient,) = torch.autograd.grad(self.at(self.depth).tail(h, tokens)[:, 0].sum(), h)
        return "mean" if gradient[tokens.content].any() else "first"

    def save(self, path: Path) -> None:
        """Weights, configuration and tokenizer in one file."""
        config = json.loads(self.encoder.config.to_json_string())
        about = {"config": config, "tokenizer": self.tokenizer.to_str(), "layer": self.layer}
        if isinstance(self.head, GivenHead):
            about["outputs"] = self.head.outputs
        else:
            about["classes"] = self.head[-1].out_features
        save_tensors(path, self.state_dict(), **about)

    @classmethod
    def load(cls, path: Path) -> "Classifier":
        """A saved classifier, on the best device."""
        weights, about = load_tensors(path)
        config = AutoConfig.for_model(**about["config"])
        head: MeanHead | GivenHead
        if "outputs" in about:
            model = AutoModelForSequenceClassification.from_config(config)
            encoder, head = model.base_model, GivenHead(model, about["outputs"])
        else:
            encoder = AutoModel.from_config(config)
            head = MeanHead(config.hidden_size, about["classes"])
        classifier = cls(encoder, Tokenizer.from_str(about["tokenizer"]), head)
        classifier.load_state_dict(weights)
        return classifier.at(about["layer"]).to(best_device())

    def _encode(self, ids: Tensor, mask: Tensor | None) -> ModelOutput:
        return self.encoder(input_ids=ids, attention_mask=mask)

    def _up_to_layer(self, ids: Tensor, mask: Tensor | None) -> States:
        if self.layer == self.depth:
            return self._encode(ids, mask).last_hidden_state
        inputs: dict[int, Tensor] = {}
        with only_blocks(self.encoder, range(self.layer), self._tuples, inputs.setdefault):
            self._encode(ids, mask)
        return inputs[self.layer]
