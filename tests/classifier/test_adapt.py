from dataclasses import replace

import pytest
import torch
from toys import toy_cohort

from monosem.classifier.finetune import adapt
from monosem.classifier.model import Classifier
from monosem.settings import AdaptationSettings, ClassifierSettings


@pytest.mark.parametrize("encoder", ["tiny-modernbert", "tiny-bert"])
@pytest.mark.parametrize("lora", [False, True])
def test_adaptation_learns_on_a_copy_and_lora_leaves_the_encoders_weights(encoder, lora):
    cohort = toy_cohort(200)
    cohort = replace(cohort, values=cohort.values.assign(age="70", home="town", pulse="60"))
    train, test = cohort.part("train"), cohort.part("test")
    classifier = Classifier.untrained(encoder, train, seed=0)
    before = classifier.logits(test.records())
    settings = AdaptationSettings(steps=80, lora_learning_rate=5e-3)
    adapted = adapt(classifier, train, ClassifierSettings(learning_rate=3e-3), settings, 0, lora)
    assert adapted.logits(test.records()).argmax(1).tolist() == test.targets()
    assert torch.equal(classifier.logits(test.records()), before)
    after = {name.replace(".base_layer", ""): w for name, w in adapted.encoder.named_parameters()}
    unchanged = all(
        torch.equal(after[name], w) for name, w in classifier.encoder.named_parameters()
    )
    assert unchanged == lora
    assert any(w.any() for name, w in after.items() if "lora_B" in name) == lora
