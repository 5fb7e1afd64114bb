"""The classifier, `logits = tail(trunk(embed(tokens)))`, with monosem's head or a model's own."""

import copy
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Literal, TypeVar

import torch
from jaxtyping import Bool, Float
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForSequenceClassification,
    PreTrainedConfig,
    PreTrainedModel,
)
from transformers.utils import ModelOutput

from monosem.classifier.encoders import USUAL, eager_attention, load_encoder
from monosem.classifier.tokens import Tokens, Windows, tokenize
from monosem.cohorts.study import Cohort, Record
from monosem.core.devices import best_device, convolve_linears, mixed_precision
from monosem.core.storage import load_tensors, save_tensors
from monosem.errors import UserError

States = Float[Tensor, "n tokens width"]
Logits = Float[Tensor, "n classes"]
NO_BFLOAT16 = ("deberta", "xmod")  # transformers' code for these fails under autocast
M = TypeVar("M", bound=nn.Module)
Depth = Literal["head", "model"]


def content_mean(
    h: Float[Tensor, "n tokens width"], content: Bool[Tensor, "#n tokens"]
) -> Float[Tensor, "n width"]:
    """The mean over the fields' tokens. Special tokens and padding stay out of it."""
    total = content.sum(-1, keepdim=True)
    return (h * content[..., None]).sum(-2) / total.masked_fill(total == 0, 1)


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
        self.context, self._tuples = _context(encoder), returns_tuples(encoder)

    @classmethod
    def untrained(cls, encoder: str, training: Cohort, seed: int) -> "Classifier":
        """The named encoder with a new head for the cohort's classes."""
        torch.manual_seed(seed)
        model, tokenizer = load_encoder(encoder, (record.text for record in training.records()))
        head = MeanHead(model.config.hidden_size, len(training.classes))
        return cls.checked(encoder, model, tokenizer, head, training)

    @classmethod
    def checked(
        cls,
        name: str,
        encoder: PreTrainedModel,
        tokenizer: Tokenizer,
        head: MeanHead | GivenHead,
        people: Cohort,
    ) -> "Classifier":
        """A classifier on the best device, if it reads each record by its tokens alone."""
        with refusing(name, "cannot be run as an encoder of plain text"):
            classifier = cls(encoder, tokenizer, head).to(best_device())
            records = people.records()
            if people.has_notes:  # a few words are a probe, and fit one window
                records = [records[0].keeping([n < 8 for n in range(len(records[0].spans))])]
            tokens = classifier.tokenize(records)[:1].to(classifier.device)
            probe, half = stand_in(classifier), (tokens.ids.shape[1] + 1) // 2
            alone = Tokens(*(tensor[:, :half] for tensor in vars(tokens).values()))
            ids, mask = tokens.ids.clone(), tokens.mask.clone()
            ids[:, half:], mask[:, half:] = encoder.config.pad_token_id, False
            states = probe.hidden(alone), probe.hidden(replace(tokens, ids=ids, mask=mask))
            probe(tokens)
        with refusing(name, "reads the padding, so one person's result would depend on others"):
            torch.testing.assert_close(states[0], states[1][:, :half], atol=1e-3, rtol=1e-3)
        return classifier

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

    def tokenize(self, records: Sequence[Record]) -> Tokens:
        """The records in full. Our own head reads a long note in windows. Nothing is ever cut."""
        config, windowed = self.encoder.config, not self.given and records[0].has_notes
        context = self.context if windowed else None
        tokens = tokenize(self.tokenizer, records, config.pad_token_id, context)
        if tokens.ids.shape[1] > self.context and not windowed:
            other = "a longer context: SET=classifier.encoder=answerdotai/ModernBERT-base"
            if _is_sparse(config):
                other = (
                    'full attention: set "attention_type" to "original_full" in the model\'s '
                    "config.json. Its sparse attention cannot be explained"
                )
            fix = f"Use fewer fields or shorter wording, or {other}"
            if records[0].has_notes:
                fix = (
                    "A model that comes fine-tuned cannot read notes in windows. Shorten them, or "
                    "give an encoder with no head, which is then fine-tuned here"
                )
            raise UserError(
                f"The longest record has {tokens.ids.shape[1]} tokens, and the encoder reads "
                f"{self.context}. {fix}."
            )
        if tokens.ids.max() >= config.vocab_size:
            raise UserError(
                f"The tokenizer gives a token beyond the encoder's {config.vocab_size:,}. Save "
                "the model with the tokenizer that it was trained with."
            )
        return tokens

    def windows(self, mask: Bool[Tensor, "records tokens"]) -> Windows:
        """How the encoder reads these rows."""
        return Windows(mask, self.context)

    def embed(self, tokens: Tokens) -> Float[Tensor, "records tokens embedding"]:
        """x, the output of the embedding module."""
        windows = self.windows(tokens.mask)
        return windows.join(self.encoder.embeddings(input_ids=windows.split(tokens.ids)))

    def trunk(self, x: Float[Tensor, "n tokens embedding"]) -> States:
        """h, for inputs with no padding. At the last layer, it comes after any final norm."""
        # Architectures differ in what `inputs_embeds` skips, so replace the module's output.
        ids = x.new_zeros(x.shape[:2], dtype=torch.long)
        with self.encoder.embeddings.register_forward_hook(lambda *_: self._even(ids).split(x)):
            return self._up_to_layer(ids, None)

    def hidden(self, tokens: Tokens) -> States:
        """h, from tokens that may be padded."""
        return self._up_to_layer(tokens.ids, tokens.mask)

    def tail(self, h: States, tokens: Tokens) -> Logits:
        """The logits. `tokens` has a record for each row of h, or one for them all."""
        if self.pooled:
            return self.head(content_mean(h, tokens.content))
        first, later = min(self.layer, self.depth - 1), range(self.layer, self.depth)
        mask = tokens.mask.expand(len(h), -1)
        own = self.windows(mask).split(h)
        with only_blocks(self.encoder, later, self._tuples, lambda n, s: own if n == first else s):
            output = self._encode(tokens.ids.expand(len(h), -1), mask)
        if not later:
            output.last_hidden_state = h  # it has been through the final norm already
        return self.head.read(output, tokens)

    def forward(self, tokens: Tokens) -> Logits:
        """The logits of one batch."""
        # On a CPU, the fused kernel's bfloat16 backward pass is slow. It pays only by its memory.
        eager = torch.is_autocast_enabled("cpu") and min(tokens.ids.shape[1], self.context) <= 512
        with eager_attention(self.encoder) if eager else nullcontext():
            return self.head.read(self._encode(tokens.ids, tokens.mask), tokens)

    def logits(self, records: Sequence[Record], rounded: bool = False) -> Logits:
        """The logits of any number of records, on the CPU. `rounded` allows a bfloat16 encoder."""
        order = sorted(range(len(records)), key=lambda row: len(records[row].text))
        alike = ([records[row] for row in order[n : n + 256]] for n in range(0, len(order), 256))
        logits = torch.cat([self.read(self.tokenize(few), rounded) for few in alike])
        return logits[torch.tensor(order).argsort()]

    @torch.no_grad()
    def read(self, tokens: Tokens, rounded: bool = False) -> Logits:
        """The same, from their tokens."""
        parts = []
        for batch in tokens.batches(self.device):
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
        about["context"] = self.context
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
        if _is_sparse(config):  # on every record that it was given, it attended in full
            config.attention_type = "original_full"
        head: MeanHead | GivenHead
        if "outputs" in about:
            model = AutoModelForSequenceClassification.from_config(config)
            encoder, head = model.base_model, GivenHead(model, about["outputs"])
        else:
            encoder = AutoModel.from_config(config)
            head = MeanHead(config.hidden_size, about["classes"])
        classifier = cls(encoder, Tokenizer.from_str(about["tokenizer"]), head)
        classifier.load_state_dict(weights)
        classifier.context = about.get("context", classifier.context)
        return classifier.at(about["layer"]).to(best_device())

    def _encode(self, ids: Tensor, mask: Tensor | None) -> ModelOutput:
        windows = self._even(ids) if mask is None else self.windows(mask)
        # Integers, as tokenizers give it: DeBERTa subtracts it.
        mask = None if mask is None and windows.whole else windows.mask.long()
        exact = self.encoder.config.model_type in NO_BFLOAT16
        with torch.autocast(ids.device.type, enabled=False) if exact else nullcontext():
            output = self.encoder(input_ids=windows.split(ids), attention_mask=mask)
        output.last_hidden_state = windows.join(output.last_hidden_state)
        return output

    def _even(self, ids: Tensor) -> Windows:
        return self.windows(torch.ones_like(ids, dtype=torch.bool))

    def _up_to_layer(self, ids: Tensor, mask: Tensor | None) -> States:
        if self.layer == self.depth:
            return self._encode(ids, mask).last_hidden_state
        inputs: dict[int, Tensor] = {}
        with only_blocks(self.encoder, range(self.layer), self._tuples, inputs.setdefault):
            self._encode(ids, mask)
        return (self._even(ids) if mask is None else self.windows(mask)).join(inputs[self.layer])


def randomised(classifier: Classifier, depth: Depth, seed: int) -> Classifier:
    """A copy with the entries of each weight shuffled: the head's, or the blocks' as well.

    Shuffling keeps each weight's scale. The embeddings stay, and so does the reference.
    """
    damaged, draws = copy.deepcopy(classifier), torch.Generator().manual_seed(seed)
    for name, weight in damaged.named_parameters():
        if name.startswith("head.") or (depth == "model" and ".embeddings." not in name):
            order = torch.randperm(weight.numel(), generator=draws).to(weight.device)
            weight.copy_(weight.flatten()[order].view_as(weight))
    return damaged


@contextmanager
def refusing(name: str, fault: str) -> Iterator[None]:
    """However a probe of somebody else's architecture fails, the model is refused for `fault`."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{name} {fault}. {USUAL}") from error


def stand_in(model: M) -> M:
    """A copy that shares the weights, for probing: a short input changes a BigBird for good."""
    return copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})


def blocks(encoder: nn.Module) -> nn.ModuleList:
    """The encoder's transformer blocks."""
    return next(module for module in encoder.modules() if isinstance(module, nn.ModuleList))


def returns_tuples(encoder: PreTrainedModel) -> bool:
    """Whether a block returns its attention beside its states."""
    encoder, outputs = stand_in(encoder), list[Any]()
    with blocks(encoder)[0].register_forward_hook(lambda _, given, found: outputs.append(found)):
        encoder(input_ids=torch.zeros(1, 2, dtype=torch.long, device=encoder.device))
    return isinstance(outputs[0], tuple)


@contextmanager
def only_blocks(
    encoder: nn.Module, kept: range, tuples: bool, before: Callable[[int, Tensor], Tensor]
) -> Iterator[None]:
    """Run the blocks with these numbers alone. `before` sees, and may replace, each one's input.

    The encoder still runs its own loop, and so makes its own masks and positions. The other blocks
    hand their input on. Calls are counted, since ALBERT calls one block again and again.
    """
    calls = count()

    def call(forward: Callable[..., Any], h: Tensor, *arguments: Any, **options: Any) -> Any:
        number = next(calls)
        h = before(number, h)
        if number in kept:
            return forward(h, *arguments, **options)
        return (h, None) if tuples else h

    for block in blocks(encoder):
        block.forward = partial(call, block.forward)
    try:
        yield
    finally:
        for block in blocks(encoder):
            del block.forward


def _is_sparse(config: PreTrainedConfig) -> bool:
    return getattr(config, "attention_type", None) == "block_sparse"


def _context(encoder: PreTrainedModel) -> int:
    """The most tokens that an encoder can read."""
    config, positions = encoder.config, getattr(encoder.embeddings, "position_embeddings", None)
    longest = config.max_position_embeddings
    if (reserved := getattr(positions, "padding_idx", None)) is not None:
        return longest - reserved - 1  # RoBERTa's positions start after its pad id
    if _is_sparse(config):  # beyond this, BigBird's result depends on the batch's padding
        return min(longest, (5 + 2 * config.num_random_blocks) * config.block_size)
    return longest
