"""`python -m benchmarks [NAME ...]`: print each comparison as a row of a Markdown table.

`python -m benchmarks text [FOLDER]` prints the tables on free text instead. It takes over an hour.
"""

import sys
from importlib import import_module

NAMES = ["attribution", "stability", "sae", "maps", "fine_tuning", "explain", "growth", "start"]

wanted = sys.argv[1:] or NAMES
if wanted[0] == "text":
    sys.exit(import_module("benchmarks.text.tables").main(*wanted[1:]))
if unknown := set(wanted) - set(NAMES):
    sys.exit(f"There is no benchmark {min(unknown)!r}. Choose text, or from {', '.join(NAMES)}.")

print("| Work | Against | Seconds | Ratio | Target | Peak MB | Results |\n" + "|---" * 7 + "|")
disagreements = 0
for name in wanted:
    for row in import_module(f"benchmarks.{name}").rows():
        ours, theirs = row.ours, row.theirs
        cells = [
            row.work,
            row.against,
            f"{ours.seconds:.3g} against {theirs.seconds:.3g}",
            f"{theirs.seconds / ours.seconds:.3g}",
            row.target,
            f"{ours.memory_mb:,} against {theirs.memory_mb:,}",
            row.check if row.agrees else f"DISAGREE: {row.check}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
        disagreements += not row.agrees
sys.exit(1 if disagreements else 0)
