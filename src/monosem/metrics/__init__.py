"""How sparse, stable and faithful an explanation is."""
