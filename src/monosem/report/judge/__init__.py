"""A blinded language-model judge of the highlights (B.8)."""
