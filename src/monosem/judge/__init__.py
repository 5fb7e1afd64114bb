"""The paper's evaluation by a language model."""

from monosem import offer

_NAMES = {
    "endpoint": "Endpoint cached",
    "export": "character_table export_files",
    "results": "against_chance against_random first_replies gains pair_table score_panels totals",
    "rounds": "HIGHLIGHTS LeftOut ask_rounds plan_rounds",
}
__getattr__, __dir__, __all__ = offer(__name__, _NAMES)
