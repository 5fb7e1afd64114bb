"""A user's own table, described by a study file."""
