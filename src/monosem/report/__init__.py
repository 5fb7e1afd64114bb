"""Figures, tables, heatmaps and exports."""
