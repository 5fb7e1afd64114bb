"""Somebody else's text classifier, however it is given, as a `Classifier` that leaves it alone."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.functional import pad
from transformers import PreTrainedModel
from transformers.utils import ModelOutput, logging

from monosem.classifier.encoders import (
    PLAIN_CALL,
    check_encoder,
    load_fine_tuned,
    loading,
    own_tokenizer,
    read_config,
    saved_as_classifier,
)
from monosem.classifier.model import Classifier, GivenHead, Logits, refusing, stand_in
from monosem.classifier.tokens import Tokens
from monosem.cohorts.study import note_record
from monosem.cohorts.tables.new_people import log
from monosem.core.devices import best_device
from monosem.errors import UserError

PLACE = "its place"
_PROBES = ("no pain", "She fell twice at home.")


class SigmoidHead(GivenHead):
    """One output z as the logits [0, z], whose softmax is its sigmoid and whose log-odds are z."""

    def read(self, output: ModelOutput, tokens: Tokens) -> Logits:
        return pad(super().read(output, tokens), (1, 0))


@dataclass(frozen=True)
class TextModel:
    """A classifier with a logit for each label."""

    classifier: Classifier
    labels: tuple[str, ...]
    apart: bool  # whether each label has a sigmoid of its own, and not a share of one softmax

    def about(self, output: int) -> tuple[Classifier, tuple[str, ...]]:
        """The classifier that tells one of those labels from its absence, and its two classes."""
        whole, label = self.classifier, self.labels[output]
        head = SigmoidHead(whole.head.model, [output])
        return Classifier(whole.encoder, whole.tokenizer, head), (f"not {label}", label)

    def output(self, target: str | int) -> int:
        """The place of a label, from its name or from that number."""
        for names in (self.labels if isinstance(target, str) else (), range(len(self.labels))):
            if str(target).casefold() in (keys := [str(name).casefold() for name in names]):
                return keys.index(str(target).casefold())
        raise UserError(
            f"The model has no class {target!r}. Give a number below {len(self.labels)}, or a "
            f"name: {', '.join(self.labels[:20])}{', …' * (len(self.labels) > 20)}."
        )


@contextmanager
def undisturbed() -> Iterator[None]:
    """Gradients in full precision whatever the caller has set, and their state back after."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    device = (torch.accelerator.current_accelerator(True) or torch.device("cpu")).type
    try:
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast("cpu", enabled=False),
            torch.autocast(device, enabled=False),
            torch.random.fork_rng(range(torch.cuda.device_count() * torch.cuda.is_initialized())),
        ):
            yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def text_model(model: Any, tokenizer: Any = None, labels: Sequence[str] = ()) -> TextModel:
    """From a name, a folder, a loaded model, a pair, a pipeline, or a `Classifier` or its file."""
    if isinstance(model, tuple | list) and len(model) == 2:
        model, tokenizer = model
    elif hasattr(model, "task") and hasattr(model, "tokenizer"):
        model, tokenizer = model.model, model.tokenizer
    if isinstance(model, str | PathLike):
        model, tokenizer = _read(expanduser(model), tokenizer)  # noqa: PTH111, or ./ is lost
    model = getattr(model, "_orig_mod", model)  # what torch.compile was given
    if isinstance(model, Classifier):
        count = model.logits([note_record(_PROBES[0])]).shape[1]
        classifier, own, apart = model, [str(output) for output in range(count)], False
    else:
        classifier, config = _around(model, tokenizer), model.config
        own = [str(config.id2label[output]) for output in range(config.num_labels)]
        apart = len(own) == 1 or config.problem_type in ("multi_label_classification", "regression")
    if len(labels) not in (0, len(own)) or isinstance(labels, str):
        raise UserError(f"The model has {len(own)} outputs. Give a list with a label for each.")
    return TextModel(classifier, tuple(map(str, labels if len(labels) else own)), apart)


def _read(name: str, tokenizer: Any) -> tuple[Any, Any]:
    if tokenizer is not None:
        raise UserError(f"{name} is read with its own tokenizer. For another, load the model too.")
    if name.startswith(("/", ".")) and not Path(name).exists():
        raise UserError(f"There is no folder {name}. Check the path.")
    with loading(name, PLACE):
        if Path(name).is_file():
            return Classifier.load(Path(name)), None
        if Path(name, "adapter_config.json").exists():
            raise UserError(f"{name} holds an adapter. Load it with peft, or merge and save it.")
        config = read_config(name)
    if config.architectures and not saved_as_classifier(config):
        raise _headless(name, f"it is a {config.architectures[0]}")
    model, tokenizer = load_fine_tuned(name, PLACE)
    return model.to(best_device()), tokenizer


def _headless(name: str, why: str) -> UserError:
    return UserError(
        f"{name} has no trained head that classifies a text: {why}. Give a model that "
        "was fine-tuned as an AutoModelForSequenceClassification."
    )


def _around(model: Any, tokenizer: Any) -> Classifier:
    if hasattr(model, "get_base_model"):  # peft puts its adapters inside that model
        if model.active_peft_config.is_prompt_learning:
            raise UserError("Prompt tuning adds tokens that are in no text. Use LoRA, or no peft.")
        model = model.get_base_model()
    if not isinstance(model, PreTrainedModel):
        raise UserError(
            f"A {type(model).__name__} cannot be explained. Give a model's name or folder, a "
            "transformers classifier with its tokenizer, or a text-classification pipeline."
        )
    name = model.name_or_path or "The model"
    plain = all(torch.is_tensor(s) and not s.is_meta for s in model.state_dict().values())
    if not plain or getattr(model, "is_quantized", False):
        raise UserError(f"{name} is quantized or offloaded. Load all its weights as floats.")
    _check_head(model, name)
    if not (hasattr(tokenizer, "encode") and hasattr(tokenizer, "get_vocab")):
        raise UserError("A loaded model needs its loaded tokenizer: give `tokenizer=` too.")
    check_encoder(model, name)
    steps = own_tokenizer(tokenizer, name, PLACE)
    with refusing(name, "cannot be run as a classifier of plain text"):
        whole = stand_in(own := _sharing(model))
        encoder, head = own.base_model, GivenHead(own, range(own.config.num_labels))
        classifier = Classifier(encoder, steps, head)
        tokens = classifier.tokenize([*map(note_record, _PROBES)]).to(classifier.device)
        with torch.no_grad():
            alone = [whole(input_ids=tokens[n : n + 1].ids).logits[0] for n in range(len(tokens))]
            together = stand_in(classifier)(tokens)
    if not together.isfinite().all():
        raise UserError(f"{name} gives logits that are not numbers. Load sound weights.")
    with refusing(name, "does not give the same logits in a padded batch as for each text alone"):
        torch.testing.assert_close(together, torch.stack(alone), atol=1e-3, rtol=1e-3)
    return classifier


def _check_head(model: PreTrainedModel, name: str) -> None:
    if not any(kind.__name__.endswith("ForSequenceClassification") for kind in type(model).mro()):
        raise _headless(name, f"it is a {type(model).__name__}")
    # A head that was added on loading may have been trained since. Its bias starts at zero.
    biases = [weight for key, weight in model.named_parameters() if key.endswith("bias")]
    if biases and not biases[-1].any():
        if model.name_or_path and not saved_as_classifier(model.config):
            raise _headless(name, "its head was made on loading")
        log.warning("%s may never have been trained: its head's bias is exactly zero.", name)


def _sharing(model: PreTrainedModel) -> PreTrainedModel:
    """A copy whose parameters are its own, and share their memory unless they need more bits."""
    shared: dict[int, Any] = {
        id(w): nn.Parameter(w.clone() if w.is_inference() else w.detach(), requires_grad=False)
        for w in model.parameters()
    }
    for module in model.modules():  # a hook may hold what cannot be copied, and functions never are
        for hook in (*module._forward_pre_hooks.values(), *module._forward_hooks.values()):
            shared[id(hook)] = lambda *given, hook=hook: hook(*given)
    own = copy.deepcopy(model, shared).eval()
    own.config.update({key: value for key, value in PLAIN_CALL.items() if value is not None})
    if own.config._attn_implementation != "eager":  # the flash kernels take no weights on tokens
        own.set_attn_implementation("sdpa")
    return own.to(torch.promote_types(own.dtype, torch.float32))
