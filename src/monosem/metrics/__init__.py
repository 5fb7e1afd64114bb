"""How sparse, stable and faithful an explanation is."""

from monosem import offer

_NAMES = {
    "audit": "OnTokenIds POSITIONS quantus_stability",
    "faithfulness": "agreement completeness_error deletion_and_insertion even_counts "
    "rank_similarity retest_change share_on swap_fields",
    "scores": "METRICS patient_rows same_prediction score_table",
}
__getattr__, __dir__, __all__ = offer(__name__, _NAMES)
