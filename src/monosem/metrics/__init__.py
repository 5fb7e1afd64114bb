"""How sparse, stable and faithful an explanation is."""

from monosem import offer

_NAMES = {
    "audit": "OnTokenIds POSITIONS quantus_stability",
    "faithfulness": "agreement completeness_error deletion_and_insertion expert_precision "
    "remove_units swap_fields",
    "scores": "METRICS most_faithful paper_metrics patient_rows same_prediction score_table",
}
__getattr__, __dir__, __all__ = offer(__name__, _NAMES)
