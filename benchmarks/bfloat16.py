"""How far bfloat16 moves the image metrics, and what it saves: on the sample photographs."""

import time

import pandas as pd

from monosem.attribution.image_maps import Recipe, each_subject
from monosem.attribution.image_settings import ImageSettings
from monosem.classifier.vision_models import load_vision_model
from monosem.cohorts.images import load_images
from monosem.metrics.patch_scores import Probe, score_maps

usual = ImageSettings()
classifier = load_vision_model(usual.model, usual.size, [], [], 0)
subjects = dict(each_subject(classifier, load_images(None, True, 0).files, {}, 0))
found = {}
for bfloat16 in (False, True):
    probes = [Probe(*named, ImageSettings(bfloat16=bfloat16)) for named in subjects.items()]
    started = time.process_time()
    found[bfloat16] = score_maps(probes, {"transmm": Recipe()}).set_index("metric").value
    print(f"bfloat16={bfloat16}: {time.process_time() - started:.0f} CPU seconds")

change = found[True] - found[False]
figures = {
    "mean change": change.groupby("metric").mean(),
    "largest change": change.abs().groupby("metric").max(),
    "SD over images": found[False].groupby("metric").std(),
}
print(pd.DataFrame(figures).round(4))
