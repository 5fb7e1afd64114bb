import pytest
import torch
from toys import toy_classifier, toy_cohort

from monosem.attribution import methods
from monosem.attribution.earlier import earlier_scores
from monosem.attribution.reference import fit_reference
from monosem.attribution.settings import AttributionSettings
from monosem.classifier.blocks import blocks
from monosem.classifier.encoders import TINY
from monosem.classifier.odds import log_odds


@pytest.mark.parametrize("encoder", TINY)
def test_one_block_earlier_equals_a_backward_pass_through_the_whole_model(encoder):
    cohort, settings = toy_cohort(), AttributionSettings()
    classifier, person = toy_classifier(cohort, encoder, torch.float64), cohort.select(["p004"])
    reference = fit_reference(classifier, cohort.fitting(), settings, 0)
    chosen = {"gxa": methods.gradient_x_activation, "ablation": methods.feature_ablation}
    found = earlier_scores(classifier, person, reference, chosen, settings, 0)

    inputs = []
    classifier.requires_grad_()
    last = blocks(classifier.encoder)[-1]
    with last.register_forward_pre_hook(lambda _, given: inputs.append(given[0])):
        logits = classifier(classifier.tokenize(person.records()))
    (gradient,) = torch.autograd.grad(log_odds(logits, int(logits.argmax())), inputs[-1])
    expected = (gradient * inputs[-1]).sum(-1)[0, 1:-1]
    assert expected.abs().max() > 1e-4
    torch.testing.assert_close(found["gxa", "position"][0, 0], expected)
    assert found["ablation", "position"].abs().max() > 1e-4
