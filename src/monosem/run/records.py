"""A study on disk: its description as JSON, and its people as Parquet."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import pandas as pd
from pydantic import TypeAdapter

from monosem.cohorts.study import Cohort, Field, Step, Study, Task

DESCRIPTION = "records/study.json"


def people_frame(cohort: Cohort) -> pd.DataFrame:
    """A row a person. Fields are numbered, so that their names cannot clash with other columns."""
    values = cohort.values.set_axis([f"field_{i}" for i in range(len(cohort.fields))], axis=1)
    texts = [record.text for record in cohort.records()]
    more = {} if cohort.ages is None else {"age": cohort.ages}
    if cohort.evidence is not None:
        more["evidence"] = cohort.evidence.map(json.dumps)
    people = values.assign(part=cohort.parts, label=cohort.labels, text=texts, **more)
    return people.rename_axis("id")


def describe(study: Study) -> str:
    """Everything but the people."""
    cohorts = {
        split: {"name": c.name, "classes": c.classes, "fields": [asdict(f) for f in c.fields]}
        for split, c in study.cohorts.items()
    }
    tasks = {name: asdict(task) for name, task in study.tasks.items()}
    flow = [asdict(step) for step in study.flow]
    return json.dumps(vars(study) | {"cohorts": cohorts, "tasks": tasks, "flow": flow}, indent=1)


def read_study(find: Callable[[str], Path]) -> Study:
    """A study, from the files that `find` locates."""
    stored, cohorts = json.loads(find(DESCRIPTION).read_bytes()), {}
    for split, about in stored["cohorts"].items():
        people = pd.read_parquet(find(f"records/{split}.parquet"))
        fields = tuple(Field(**field) for field in about["fields"])
        values = people.iloc[:, : len(fields)].set_axis([field.name for field in fields], axis=1)
        described = about["name"], fields, tuple(about["classes"])
        spans = people.evidence.map(_spans) if "evidence" in people else None
        cohorts[split] = Cohort(
            *described, values, people.label, people.part, people.get("age"), evidence=spans
        )
    typed = {
        "cohorts": cohorts,
        "tasks": TypeAdapter(dict[str, Task]).validate_python(stored["tasks"]),
        "flow": TypeAdapter(tuple[Step, ...]).validate_python(stored["flow"]),
        "left_out": tuple(stored["left_out"]),
    }
    return Study(**(stored | typed))


def _spans(stored: str) -> tuple[tuple[int, int], ...]:
    return tuple((start, end) for start, end in json.loads(stored))


def trial_file(seed: int, task: str, kind: str, group: str = "model") -> str:
    """The name of one of a trial's files in the run folder."""
    return f"{kind}/{task}-{seed}-{group}.safetensors"
