"""The run folder, the notebooks' execution, the book's build and the command line."""

from monosem import offer

_NAMES = {
    "current": "Run",
}
__getattr__, __dir__, __all__ = offer(__name__, _NAMES)
