"""Files become cohorts, and cohorts become text with each field's span."""

from monosem import offer

_NAMES = {
    "disclosure": "HIDDEN RULE count enough made_up publishable publishable_scores share "
    "shared_words splits_well stand_in total",
    "levels": "fit_levels",
    "load": "load_study",
    "simulator.truth": "UNRELATED",
    "study": "SMALLEST_COUNT",
}
__getattr__, __dir__, __all__ = offer(__name__, _NAMES)
