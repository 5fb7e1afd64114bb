import copy

import pytest
import torch
from toys import toy_classifier, toy_cohort, toy_sae

from monosem.attribution import methods
from monosem.attribution.explaining import LAYER_ROUTES, explain, input_gradient
from monosem.attribution.games import occlusion
from monosem.attribution.gating import gated_attention
from monosem.attribution.patient import fit_reference
from monosem.core.devices import best_device
from monosem.metrics.scores import paper_metrics
from monosem.settings import AttributionSettings


@pytest.mark.skipif(best_device().type == "cpu", reason="needs a GPU")
@pytest.mark.parametrize("encoder", ["tiny-modernbert", "tiny-bert"])
def test_a_gpu_gives_the_cpus_attributions_and_metrics(encoder):
    cohort, settings, found = toy_cohort(), AttributionSettings(), []
    names = ["conductance", "feature_ablation", "gradient_shap", "integrated_gradients"]
    chosen = {name: getattr(methods, name) for name in names}
    chosen |= {(f.__name__, "input"): f for f in (input_gradient, gated_attention, occlusion)}
    original, people = toy_classifier(cohort, encoder), cohort.part("test").sample(2, 0)
    for device in ("cpu", best_device()):
        classifier, sae = copy.deepcopy(original).to(device), toy_sae().to(device)
        reference = fit_reference(classifier, cohort.fitting(), settings, 0)
        found.append(explain(people, chosen, classifier, sae, reference, settings, 0, LAYER_ROUTES))
    for key, scores in found[0].scores.items():
        assert (found[1].scores[key] - scores).norm() < 1e-3 * scores.norm(), key
        metrics = [paper_metrics(own, own.scores[key]) for own in found]
        torch.testing.assert_close(*metrics, rtol=0.02, atol=1e-4, equal_nan=True)
