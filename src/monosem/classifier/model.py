"""The classifier: `logits = tail(trunk(embed(tokens)))`."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import torch
from jaxtyping import Float
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedModel

from monosem.classifier.encoders import load_encoder
from monosem.classifier.linear import convolve_linears
from monosem.classifier.tokens import Tokens, tokenize
from monosem.cohorts.study import Cohort
from monosem.cohorts.text import Record
from monosem.devices import best_device, mixed_precision
from monosem.errors import UserError
from monosem.tensors import load_tensors, save_tensors


class Classifier(nn.Module):
    """An encoder, the mean over its fields' tokens, and a nonlinear head. Dropout stays off."""

    def __init__(self, encoder: PreTrainedModel, tokenizer: Tokenizer, classes: int) -> None:
        super().__init__()
        if hasattr(encoder, "pooler"):
            encoder.pooler = None
        convolve_linears(encoder)
        width = encoder.config.hidden_size
        self.encoder, self.tokenizer, self.classes = encoder, tokenizer, classes
        self.head = nn.Sequential(
            nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width), nn.Linear(width, classes)
        )
        self.eval().requires_grad_(False)

    @classmethod
    def untrained(cls, encoder: str, training: Cohort, seed: int) -> "Classifier":
        """The named encoder with a new head for the cohort's classes."""
        torch.manual_seed(seed)
        texts = (record.text for record in training.records())
        return cls(*load_encoder(encoder, texts), len(training.classes)).to(best_device())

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

    def trunk(self, x: Float[Tensor, "n tokens embedding"]) -> Float[Tensor, "n tokens width"]:
        """h, the last hidden state after any final norm, for inputs with no padding."""
        # Architectures differ in what `inputs_embeds` skips, so replace the module's output.
        ids = x.new_zeros(x.shape[:2], dtype=torch.long)
        with self.encoder.embeddings.register_forward_hook(lambda *_: x):
            return self.encoder(input_ids=ids).last_hidden_state

    def hidden(self, tokens: Tokens) -> Float[Tensor, "records tokens width"]:
        """h, from tokens that may be padded."""
        return self.encoder(input_ids=tokens.ids, attention_mask=tokens.mask).last_hidden_state

    def tail(self, h: Float[Tensor, "n tokens width"], content: Tensor) -> Float[Tensor, "n c"]:
        """The logits. Special tokens and padding stay out of the mean."""
        weights = content / content.sum(-1, keepdim=True)
        return self.head((h * weights[..., None]).sum(-2))

    def forward(self, tokens: Tokens) -> Float[Tensor, "records classes"]:
        """The logits of one batch."""
        return self.tail(self.hidden(tokens), tokens.content)

    @torch.no_grad()
    def logits(
        self, records: Sequence[Record], rounded: bool = False
    ) -> Float[Tensor, "records classes"]:
        """The logits of any number of records, on the CPU. `rounded` allows a bfloat16 trunk."""
        parts = []
        for batch in self.tokenize(records).batches(self.device):
            with mixed_precision(self.device) if rounded else nullcontext():
                h = self.hidden(batch)
            parts.append(self.tail(h, batch.content))
        return torch.cat(parts).cpu()

    def save(self, path: Path) -> None:
        """Weights, configuration and tokenizer in one file."""
        save_tensors(
            path,
            self.state_dict(),
            config=json.loads(self.encoder.config.to_json_string()),
            tokenizer=self.tokenizer.to_str(),
            classes=self.classes,
        )

    @classmethod
    def load(cls, path: Path) -> "Classifier":
        """A saved classifier, on the best device."""
        weights, about = load_tensors(path)
        encoder = AutoModel.from_config(AutoConfig.for_model(**about["config"]))
        classifier = cls(encoder, Tokenizer.from_str(about["tokenizer"]), about["classes"])
        classifier.load_state_dict(weights)
        return classifier.to(best_device())
