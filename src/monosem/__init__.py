"""Sparse-autoencoder explanations of clinical text classifiers, and the tests of them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import lazy_loader

if TYPE_CHECKING:
    from monosem.predict.explainer import Explainer as Explainer
    from monosem.predict.texts import TextExplainer as TextExplainer
    from monosem.predict.texts import explain_text as explain_text


def offer(package: str, names: Mapping[str, str]) -> tuple[Any, Any, list[str]]:
    """Let a package offer these names of its modules, and import each only when it is asked for.

    So the command line starts quickly, and a notebook depends on no code that it does not use.
    """
    return lazy_loader.attach(package, submod_attrs={m: own.split() for m, own in names.items()})


_NAMES = {"predict.explainer": "Explainer", "predict.texts": "TextExplainer explain_text"}
__getattr__, __dir__, __all__ = offer(__name__, _NAMES)
