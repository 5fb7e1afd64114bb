"""How much input is accepted. docs/your-table.md and docs/explain.md state the same figures."""

from monosem.errors import UserError

LIMITS = {
    "megabytes": 500,
    "rows": 500_000,
    "fields": 500,
    "classes": 20,
    "people": 100_000,  # to explain at once
    "reports": 10_000,
    "characters": 30_000,  # in one record: about what ModernBERT's 8,192 tokens hold
}


def check_limit(unit: str, found: int, where: object, fix: str) -> None:
    """Refuse input that is past a limit."""
    if found > LIMITS[unit]:
        raise UserError(f"{where} has {found:,} {unit}, and the limit is {LIMITS[unit]:,}. {fix}")
