"""Sparse autoencoders on one of the encoder's layers."""
