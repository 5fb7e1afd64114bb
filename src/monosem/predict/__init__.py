"""A finished run, put to work on new people."""
