"""The classification problems that a study's classes allow."""

from monosem.cohorts.study import Cohort, Task


def tasks_of(
    cohorts: dict[str, Cohort], binary: dict[str, tuple[str, str]], balanced: bool
) -> dict[str, Task]:
    """The first class against the rest and, given more than two, each class on its own.

    `binary` names the two sides in each split.
    """
    merged, finest = {}, {}
    for split, cohort in cohorts.items():
        first, rest = binary[split]
        merged[split] = {first: cohort.classes[:1], rest: cohort.classes[1:]}
        finest[split] = {name: cohort.classes[i : i + 1] for i, name in enumerate(cohort.classes)}
    tasks = {"binary": Task(merged)}
    if (count := len(cohorts["iid"].classes)) > 2:
        tasks["three_class" if count == 3 else "multi_class"] = Task(finest, balanced)
    return tasks
