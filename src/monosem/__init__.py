"""Sparse-autoencoder explanations of clinical text classifiers, and the tests of them."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from monosem.run.explainer import Explainer

__all__ = ["Explainer"]


def __getattr__(name: str) -> object:
    """torch is imported only when it is needed, so that the command line starts quickly."""
    if name != "Explainer":
        raise AttributeError(f"module 'monosem' has no attribute {name!r}")
    from monosem.run.explainer import Explainer

    return Explainer
