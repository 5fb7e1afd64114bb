"""Invented people, in the file formats of ADNI and BrainLat."""
