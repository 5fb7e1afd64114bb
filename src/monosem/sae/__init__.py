"""Sparse autoencoders on the encoder's last layer."""
