"""Sparse-autoencoder explanations of clinical text classifiers, and the tests of them."""
