"""How far bfloat16 moves the image metrics, and what it saves: on the sample photographs."""

import time

import pandas as pd

from monosem.images.folders import load_images
from monosem.images.maps import Recipe, each_subject
from monosem.images.metrics import (
    faithfulness_correlation,
    pixel_flipping,
    probed,
    saco,
    score_maps,
)
from monosem.images.models import load_vision_model
from monosem.settings import ImageSettings
from monosem.stats import Metric

usual = ImageSettings()
classifier = load_vision_model(usual.model, usual.size, [], [], 0)
subjects = dict(each_subject(classifier, load_images(None, True, 0).files, {}, 0))
metrics = {f.__name__: Metric(f) for f in (saco, faithfulness_correlation, pixel_flipping)}
found = {}
for bfloat16 in (False, True):
    probes = list(probed(subjects.items(), ImageSettings(bfloat16=bfloat16)))
    started = time.process_time()
    found[bfloat16] = score_maps(probes, {"transmm": Recipe()}, metrics).set_index("metric").value
    print(f"bfloat16={bfloat16}: {time.process_time() - started:.0f} CPU seconds")

change = found[True] - found[False]
figures = {
    "mean change": change.groupby("metric").mean(),
    "largest change": change.abs().groupby("metric").max(),
    "SD over images": found[False].groupby("metric").std(),
}
print(pd.DataFrame(figures).round(4))
