"""Adapting a fine-tuned classifier to a cohort that is out of distribution."""

import copy
from pathlib import Path

import torch
from peft import LoraConfig, inject_adapter_in_model
from torch import nn

from monosem.classifier.finetune import fine_tune
from monosem.classifier.model import Classifier
from monosem.classifier.settings import AdaptationSettings, ClassifierSettings
from monosem.cohorts.study import Cohort


def adapt(
    classifier: Classifier,
    people: Cohort,
    usual: ClassifierSettings,
    settings: AdaptationSettings,
    seed: int,
    lora: bool = False,
    checkpoint: Path | None = None,
) -> Classifier:
    """A copy that is trained on these people: all of it, or the head and low-rank adapters."""
    torch.manual_seed(seed)
    adapted, weights = copy.deepcopy(classifier), []
    training = usual.model_copy(update={"epochs": 1, "min_steps": settings.steps, "checks": 1})
    if lora:
        linear = [n for n, layer in adapted.encoder.named_modules() if isinstance(layer, nn.Linear)]
        rank = settings.lora_rank
        config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=linear)
        inject_adapter_in_model(config, adapted.encoder)
        weights = [w for n, w in adapted.named_parameters() if "lora_" in n or n.startswith("head")]
        training = training.model_copy(update={"learning_rate": settings.lora_learning_rate})
    fine_tune(adapted, people, None, training, seed, weights, checkpoint)
    return adapted
