"""A classifier that has forgotten what it learnt, for the model-randomisation test."""

import copy
from typing import Literal

import torch

from monosem.classifier.model import Classifier

Depth = Literal["head", "model"]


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
