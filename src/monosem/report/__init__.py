"""Figures, tables, heatmaps and exports."""

from monosem import offer

_NAMES = {
    "claims": "VERDICTS claim finding front_page paired_claim paper_figures reported "
    "resampled_claim scorecard with_verdicts",
    "cohorts": "age_and_sex class_counts counts_table demographics field_table field_tests "
    "flow_table measurements spans",
    "features": "feature_browser projections recoveries trace_figure",
    "figures": "curves figure histograms matrix",
    "heatmaps": "class_profiles first_of_each_class patient_pages profile_figure",
    "maps": "CLASS ClassViews colour_key linearity_table pc1_strips pca_grid subgroup_colours "
    "umap_grid",
    "names": "encoder_name in_method_order name named",
    "page": "Html TOO_FEW answer by_split headline say tabs verbatim",
    "scores": "box_plots cost_figure dynamics effects paper_table standings_table tally "
    "tests_table",
    "spreadsheet": "to_csv",
    "tables": "number percent table wide",
}
__getattr__, __dir__, __all__ = offer(__name__, _NAMES)
