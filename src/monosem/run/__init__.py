"""The run folder, the notebooks' execution, the book's build and the command line."""
