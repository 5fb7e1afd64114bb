"""What every part builds on: the game, seeds, devices, storage and training."""

from monosem import offer

_NAMES = {
    "game": "area spearman",
    "seeds": "derive generator",
}
__getattr__, __dir__, __all__ = offer(__name__, _NAMES)
