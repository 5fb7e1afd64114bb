"""Quantus's RIS and ROS, under the two conditions that reproduce the paper's constant."""

import math
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from types import ModuleType

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from monosem.classifier.model import Classifier
from monosem.classifier.tokens import Tokens
from monosem.core.game import log_odds

POSITIONS = 512  # the paper's context
EPSILON = 1e-6  # what Quantus divides by, in the place of zero


@cache
def import_quantus() -> ModuleType:
    """Quantus imports OpenCV, which needs libGL, and uses it only to move images."""
    stand_in = ModuleType("cv2")
    sys.modules.setdefault("cv2", stand_in)
    try:
        import quantus
    finally:
        if sys.modules["cv2"] is stand_in:
            del sys.modules["cv2"]
    return quantus


class OnTokenIds(nn.Module):
    """One record, cut or padded to 512 ids, which Quantus perturbs as if they were pixels."""

    def __init__(self, classifier: Classifier, tokens: Tokens) -> None:
        super().__init__()
        extra, pad = POSITIONS - tokens.ids.shape[1], classifier.encoder.config.pad_token_id
        self.classifier = classifier
        fillers = {"ids": pad, "field": -1, "column": -1}
        padded = {
            name: nn.functional.pad(tensor, (0, extra), value=fillers.get(name, 0))
            for name, tensor in vars(tokens).items()
        }
        self.tokens = Tokens(**padded).to(classifier.device)
        self.eval()

    def hidden(self, x: Tensor) -> Tensor:
        """The cast back to integers undoes any noise below 1."""
        ids = x[:, 0].long().to(self.classifier.device)
        return self.classifier.hidden(replace(self.tokens, ids=ids))

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier.tail(self.hidden(x), self.tokens)

    def scores(self, x: np.ndarray, method: str) -> np.ndarray:
        """The size of each position's `activation` or `gradient_x_activation`."""
        h = self.hidden(torch.from_numpy(x)).detach().requires_grad_()
        logits = self.classifier.tail(h, self.tokens)
        (gradient,) = torch.autograd.grad(log_odds(logits, int(logits.argmax())), h)
        phi = {"activation": h, "gradient_x_activation": h * gradient}[method]
        return phi.detach().abs().sum(-1).cpu().double().numpy()[:, None]


def quantus_stability(model: OnTokenIds, method: str, factors: Iterable[float]) -> pd.DataFrame:
    """Quantus's defaults, when the original explanation alone is multiplied by each factor."""
    quantus, x = import_quantus(), model.tokens.ids.cpu().numpy().astype(np.float32)[:, None]
    scores, rows = model.scores(x, method), []
    # The noise is undone, so every draw gives the same ROS, and two of them are enough.
    options = {"nr_samples": 2, "disable_warnings": True}
    call = {"model": model, "x_batch": x, "y_batch": np.zeros(1, int), "device": "cpu"}
    call["explain_func"] = lambda inputs, **_: model.scores(inputs, method)
    for factor in factors:
        (ros,) = quantus.RelativeOutputStability(**options)(**call, a_batch=factor * scores)
        scored = int(np.count_nonzero(scores))
        rows.append((method, scored, factor, ros, math.sqrt(scored) * (1 - 1 / factor) / EPSILON))
    return pd.DataFrame(rows, columns=["method", "positions", "factor", "ros", "predicted"])
