"""The three metrics of many maps, over a set of images."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from monosem.attribution.image_maps import Map, Subject
from monosem.attribution.image_settings import ImageSettings
from monosem.metrics import patches
from monosem.seeds import derive

METRICS = ("saco", "correlation", "pixel_flipping")
Method = Callable[[Subject], Map]


class Probe:
    """One image under test. All its maps meet the same random sets, and share the answers."""

    def __init__(self, name: str, subject: Subject, settings: ImageSettings) -> None:
        self.name, self.subject = name, subject
        classifier, target = subject.classifier, subject.backward().target
        self.filled = patches.FilledImage(classifier, subject.pixels, target, settings.bfloat16)
        self.sets = patches.random_sets(
            classifier.side**2, settings.sets, derive(subject.seed, "sets")
        )

    def score(self, method: Method, metrics: Collection[str]) -> dict[str, float]:
        """Some metrics of one method's map."""
        attribution = method(self.subject)
        measures: dict[str, Callable[[Map, patches.Probability], float]] = {
            "saco": patches.saco,
            "correlation": partial(patches.faithfulness_correlation, sets=self.sets),
            "pixel_flipping": patches.pixel_flipping,
        }
        return {metric: measures[metric](attribution, self.filled) for metric in metrics}


def score_maps(
    probes: Iterable[Probe], methods: Mapping[Any, Method], metrics: Collection[str] = METRICS
) -> pd.DataFrame:
    """A row for each image, method and metric."""
    rows: list[tuple[str, Hashable, str, float]] = [
        (probe.name, name, metric, value)
        for probe in probes
        for name, method in methods.items()
        for metric, value in probe.score(method, metrics).items()
    ]
    return pd.DataFrame(rows, columns=["image", "method", "metric", "value"])
