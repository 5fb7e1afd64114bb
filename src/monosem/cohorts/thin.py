"""A smaller study, for a trial run or a very large cohort."""

import math
from dataclasses import replace

from monosem.cohorts.study import Cohort, Step, Study

_REASON = "Outside the random sample that the setting records.per_class asks for"


def thinned(study: Study, per_class: int, seed: int) -> Study:
    """About `per_class` people of each class. All keep their part, and no part loses a class."""
    cohorts = {split: _sample(cohort, per_class, seed) for split, cohort in study.cohorts.items()}
    left = {cohort.name: len(cohort) for cohort in cohorts.values()}
    flow = []
    for step in study.flow:
        if step.action == "kept" and (lost := step.people - left[step.cohort]):
            flow.append(Step(step.cohort, "dropped", _REASON, lost))
            step = replace(step, people=left[step.cohort])
        flow.append(step)
    return replace(study, cohorts=cohorts, flow=tuple(flow))


def _sample(cohort: Cohort, per_class: int, seed: int) -> Cohort:
    shares = cohort.parts.value_counts(normalize=True)
    parts = (cohort.part(name).sample(math.ceil(per_class * s), seed) for name, s in shares.items())
    return cohort.select(sorted(person for part in parts for person in part.labels.index))
