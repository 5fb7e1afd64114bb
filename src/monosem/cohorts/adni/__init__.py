"""ADNI as downloaded, with BrainLat as its out-of-distribution cohort."""
