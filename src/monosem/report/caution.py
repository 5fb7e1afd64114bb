"""What goes with every prediction about a new person."""

from monosem.cohorts.study import Study


def caution(study: Study | None = None) -> str:
    """That a prediction is no diagnosis and, from a simulated cohort, not even evidence."""
    said = (
        "This is research software. Its output is no diagnosis, and must not guide anyone's care."
    )
    if study and study.simulated:
        said += " The model learnt from simulated people, and says nothing about a real one."
    return said
