"""One experiment's models and people, loaded when they are asked for.

They are imported only then too, so that a notebook depends on no code that it does not use.
"""

import inspect
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd
from pydantic import TypeAdapter

from monosem.attribution.groups import CHECKS, DAMAGE, Group, donor_pools, groups
from monosem.cohorts.study import Cohort
from monosem.run.records import trial_file
from monosem.run.source import loaded_modules
from monosem.settings import AttributionSettings

if TYPE_CHECKING:
    from monosem.attribution.explanations import Explanations
    from monosem.attribution.patient import Reference
    from monosem.classifier.model import Classifier
    from monosem.images.classifier import ImageClassifier
    from monosem.images.folders import ImageSet
    from monosem.images.maps import Recipe, Subject
    from monosem.metrics.faithfulness import Swaps
    from monosem.run.current import Run, Saveable
    from monosem.sae.model import SparseAutoencoder
    from monosem.stats import Metrics

KINDS = ("attribution", "optimizer", "feo")  # a group has a file of explanations of each kind
Function = Callable[..., Any]
T = TypeVar("T")


@dataclass(frozen=True)
class Trial:
    """One task with one seed: a classifier, and everything that is fitted to it."""

    run: "Run" = field(repr=False, compare=False)
    seed: int
    task: str

    def cohort(self, split: str = "iid") -> Cohort:
        """A split's people, under this task's labels."""
        return self.run.study().cohort(self.task, split, self.run.seed)

    @property
    def splits(self) -> list[str]:
        """`iid`, and `ood` if the task has it."""
        return list(self.run.study().tasks[self.task].classes)

    @cached_property
    def groups(self) -> dict[str, Group]:
        """The samples that are explained: `train`, `validation`, the splits', and the checks'."""
        return groups(self.run.study(), self.task, self.run.settings.patients, self.run.seed)

    def patients(self, group: str) -> Group:
        """One of the groups. `shown` is the one whose records a page may show."""
        shown = "made_up" if self.run.study().restricted else "iid"
        return self.groups[shown if group == "shown" else group]

    @cached_property
    def teachers(self) -> Cohort:
        """The training patients whom an explainer may learn from. The others are the donors."""
        return donor_pools(self.cohort(), self.run.seed)[1]

    @cached_property
    def classifier(self) -> "Classifier":
        """The fine-tuned classifier."""
        from monosem.classifier.model import Classifier

        return self.load(Classifier, "classifier")

    @cached_property
    def sae(self) -> "SparseAutoencoder":
        """The SAE of its chosen layer."""
        from monosem.sae.model import SparseAutoencoder

        return SparseAutoencoder.load(self.run.read(self._file("sae", "model")))

    def reference(self, split: str = "iid") -> "Reference":
        """x̄ and the baselines, from the people of a split who are not tested."""
        from monosem.attribution.patient import fit_reference

        if split not in self._references:
            fitting, settings = self.cohort(split).fitting(), self.run.settings.attribution
            self._references[split] = fit_reference(self.classifier, fitting, settings, self.seed)
        return self._references[split]

    @cached_property
    def _references(self) -> dict[str, "Reference"]:
        return {}

    def explained(self, group: str, *kinds: str) -> "Explanations":
        """A group's explanations from these chapters, or from all three."""
        from monosem.attribution.explanations import Explanations

        label = self.patients(group).label
        return self.run.load(Explanations, *(self._file(kind, label) for kind in kinds or KINDS))

    def swaps(self, split: str, patients: Sequence[str]) -> "Swaps":
        """The classifier's answers on these patients, which score every method's faithfulness."""
        from monosem.metrics.faithfulness import Swaps

        rows = self.patients(split).labels.index.get_indexer(patients)
        return self.load(Swaps, "swaps", split).rows(rows)

    def scores(self, explained: "Explanations", split: str, metrics: "Metrics") -> pd.DataFrame:
        """The metrics of some of a split's explained patients, as rows of scores.csv."""
        from monosem.metrics.scores import score_table

        labels, swaps = self.patients(split).labels, self.swaps(split, explained.patients)
        return self.tagged(score_table(explained, labels, swaps, metrics), split=split)

    def tagged(self, tidy: pd.DataFrame, **keys: Any) -> pd.DataFrame:
        """A table with the seed, the task and these keys as its first columns."""
        keys = {"seed": self.seed, "task": self.task} | keys
        return tidy.assign(**keys)[[*keys, *tidy.columns.drop(list(keys), errors="ignore")]]

    def save(self, kind: str, result: "Saveable", group: str = "model") -> None:
        """Keep a model, or a group's result, for the later chapters."""
        self.run.save(self._file(kind, group), result)
        vars(self).pop(kind, None)

    def load(self, type: type[T], kind: str, group: str = "model") -> T:
        """What `save` kept."""
        return self.run.load(type, self._file(kind, group))

    def _file(self, kind: str, group: str) -> str:
        return trial_file(self.seed, self.task, kind, group)

    def job(self, function: Function, group: str | None = None, /, **arguments: Any) -> Function:
        """The function with these arguments, and with what its other parameters name.

        With a `group`, even an empty one, its first parameter is left open.
        """
        split = "ood" if group == "ood" else "iid"

        def attribution() -> AttributionSettings:
            settings = self.run.settings.attribution
            return settings.alone() if group in CHECKS else settings

        def classifier() -> "Classifier":
            from monosem.classifier.model import randomised

            own = self.classifier
            return randomised(own, DAMAGE[group], self.seed) if group and group in DAMAGE else own

        def starting() -> "Classifier":
            from monosem.classifier.bring import starting_classifier

            settings = self.run.settings.classifier
            return starting_classifier(settings, self.cohort().part("train"), self.seed)

        supplies: dict[str, Callable[[], Any]] = {
            "seed": lambda: self.seed,
            "group": lambda: group or "",
            "cohort": lambda: self.cohort(split),
            "donors": lambda: donor_pools(self.cohort(split), self.run.seed)[0],
            "teachers": lambda: self.teachers,
            "starting": starting,
            "classifier": classifier,
            "sae": lambda: self.sae,
            "reference": lambda: self.reference(split),
            "attribution": attribution,
        }
        named = list(inspect.signature(function).parameters)[group is not None :]
        wanted = [name for name in named if name in supplies and name not in arguments]
        return partial(function, **arguments, **{name: supplies[name]() for name in wanted})

    def call(self, function: Function, /, **arguments: Any) -> Any:
        """What a function returns, as one job."""
        return self.run.call(self.job(function, **arguments))

    def sweep(
        self, function: Function, cases: Mapping[T, Any], /, **arguments: Any
    ) -> dict[T, Any]:
        """What a function returns for each case, which is its first argument."""
        return self.run.sweep(self.job(function, "", **arguments), cases)

    def map(self, function: Function, people: Cohort, /, **arguments: Any) -> Any:
        """What a function returns for these people, who are its first argument, a few at a time.

        Explanations are kept method by method, so that only new or changed `methods` are computed.
        """
        from monosem.attribution.explanations import Explanations

        job = self.job(function, people.label if isinstance(people, Group) else "", **arguments)
        returns = inspect.signature(function).return_annotation
        if not (arguments.get("methods") and returns is Explanations):
            return self.run.map(job, people)
        work, rest, methods = self.run.work(), partial(job, methods={}), arguments["methods"]
        paths = {name: work.path(rest, people, name, method) for name, method in methods.items()}
        found = {name: own[0] for name, path in paths.items() if (own := work.kept(path))}
        if missing := {name: method for name, method in methods.items() if name not in found}:
            new = self.run.map(partial(job, methods=missing), people)
            for name in missing:
                listed = {key for key in methods if key != name}
                found[name] = new.only(new.only([name]).scores.keys() - listed)
                work.keep(paths[name], (found[name], work.trace.modules | loaded_modules()))
        scores = {key: s for name in methods for key, s in found[name].scores.items()}
        return next(iter(found.values())).with_scores(scores)


@dataclass(frozen=True)
class ImageTrial:
    """The image classifier, its SAEs and its maps."""

    run: "Run" = field(repr=False)

    @cached_property
    def images(self) -> "ImageSet":
        """All the images."""
        return self.run.images()

    def part(self, name: str) -> pd.DataFrame:
        """As many images of one part of the split as the settings ask for."""
        return self.images.part(name, getattr(self.run.settings.images, name))

    @cached_property
    def classifier(self) -> "ImageClassifier":
        """The classifier, fine-tuned if it had to be."""
        from monosem.images.classifier import ImageClassifier

        return self.run.load(ImageClassifier, "images/classifier.safetensors")

    @cached_property
    def saes(self) -> dict[int, "SparseAutoencoder"]:
        """The SAE of each block that may be gated."""
        from monosem.sae.model import SparseAutoencoder

        layers = self.run.settings.images.gate.all_layers
        return {n: self.run.load(SparseAutoencoder, f"images/sae-{n}.safetensors") for n in layers}

    @property
    def recipes(self) -> dict[str, "Recipe"]:
        """The maps that the validation images chose."""
        from monosem.images.maps import Recipe

        stored = self.run.read("images/recipes.json").read_bytes()
        return TypeAdapter(dict[str, Recipe]).validate_json(stored)

    def save(self, kind: str, result: "Saveable") -> None:
        """Keep a model for the later chapters."""
        self.run.save(f"images/{kind}.safetensors", result)

    def save_recipes(self, recipes: Mapping[str, "Recipe"]) -> None:
        """Keep the maps' settings for them too."""
        self.run.save("images/recipes.json", json.dumps({n: asdict(r) for n, r in recipes.items()}))

    def subjects(self, files: pd.DataFrame) -> Iterator[tuple[str, "Subject"]]:
        """Each of these images before the classifier, under its name."""
        from monosem.images.maps import each_subject

        return each_subject(self.classifier, files, self.saes, self.run.seed)

    def map(self, function: Function, files: pd.DataFrame, /, **arguments: Any) -> Any:
        """What a function returns for the subjects of these images, a few at a time."""
        from monosem.images.maps import each_subject

        subjects = partial(each_subject, self.classifier, saes=self.saes, seed=self.run.seed)
        return self.run.map(lambda few: function(subjects(few), **arguments), files)
