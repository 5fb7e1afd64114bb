"""`python -m monosem`."""

from monosem.run.cli import main

main()
