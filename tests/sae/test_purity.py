"""Planted features, whose names and purities are known."""

import json

import numpy as np
import pytest
import torch
from bs4 import BeautifulSoup
from toys import numbers_of, toy_classifier, toy_cohort, toy_sae

from monosem.classifier.activations import Activations, activations
from monosem.cohorts.disclosure import RULE
from monosem.cohorts.levels import fit_levels
from monosem.core.game import all_log_odds
from monosem.report.features import feature_browser
from monosem.sae.model import Standard
from monosem.sae.naming import control_dictionaries, evidence, mean_purity, name_units, purity
from monosem.sae.quality import ablation

COHORT = toy_cohort(600)
TRAIN, TEST = COHORT.part("train"), COHORT.part("test")
LEVELS = fit_levels(TRAIN)


def planted(people):
    """A token a field. The units mark: low recall; a town; the pulse's wording; low recall, but on
    two fields; and noise."""
    low, h = torch.tensor(numbers_of(people)[:, 2] <= 6), torch.zeros(len(people), 4, 5)
    h[:, 2, 0], h[:, 1, 1], h[:, 3, 2] = low, torch.tensor((people.values.home == "town").array), 1
    h[:, 2, 3], h[:, 0, 3] = 3 * low, low
    h[:, 0, 4] = torch.rand(len(people), generator=torch.Generator().manual_seed(len(people))) ** 4
    record, field = torch.arange(4 * len(people)) // 4, torch.arange(4).repeat(len(people))
    return Activations(h.flatten(0, 1), record, field, field >= 0, tokens=None, special=None)


def found():
    sae = Standard(5, 5, 5).requires_grad_(False)
    sae.encoder.copy_(torch.eye(5))
    names = name_units(sae, planted(TRAIN), TRAIN, LEVELS)
    return names, evidence(sae, planted(TEST), TEST, LEVELS, names)


def test_planted_features_get_their_names_and_purities_on_held_out_people():
    names, seen = found()
    assert names.words(COHORT, LEVELS)[:4] == [
        "words recalled, 6 or less",
        "lives in, town",
        "pulse, any value",
        "words recalled, 6 or less",
    ]
    table = purity(seen)
    assert table.purity[:4].tolist() == pytest.approx([1, 1, 0, 0.75], abs=1e-5)
    assert abs(table.purity[4]) < 0.2
    assert table.precision[[0, 3]].tolist() == [1, 0.75]
    assert table.recall[[0, 3]].tolist() == [1, 1]
    assert mean_purity(seen) == pytest.approx(np.average(table.purity, weights=table.weight))


def test_a_unit_that_fires_on_every_field_is_not_named_after_one():
    sae, everywhere = Standard(5, 5, 5).requires_grad_(False), planted(TRAIN)
    sae.encoder.copy_(torch.eye(5))
    everywhere.h[:, 0] += 1
    assert name_units(sae, everywhere, TRAIN, LEVELS).words(COHORT, LEVELS)[0] == "many fields"


def cards(restricted, **changes):
    names, seen = found()
    features = purity(seen).reset_index(names="feature").assign(name="</script><b>", effect=0.5)
    with RULE.set_to(restricted):
        markup = feature_browser(features.assign(**changes), names, seen, TEST, LEVELS).markup
    page = BeautifulSoup(markup, "html.parser")
    assert not page.select("b")
    return json.loads(page.select_one("script[type]").string)


def test_the_browser_shows_patients_only_of_a_public_cohort():
    public, restricted = cards(False), cards(True)
    assert {card["name"] for card in public} == {"</script><b>"}
    assert all("patient p" in example for card in public for example in card["examples"])
    assert "patient" not in json.dumps(restricted)
    assert restricted[1]["examples"][0].startswith("1.00 on average for town")
    counts = [[n for card in own for n in card["histogram"] if n] for own in (public, restricted)]
    assert min(counts[0]) < 5 < min(counts[1])
    assert {n % 5 for n in counts[1]} == {0}


def test_a_restricted_card_has_no_share_from_which_a_few_people_follow():
    public, restricted = ([card["facts"] for card in cards(rule)] for rule in (False, True))
    assert ["precision" in facts for facts in (public[0], restricted[0])] == [True, False]
    assert "Purity" in restricted[0]
    nearly_all = [cards(rule, described=len(TEST) - 3)[0]["facts"] for rule in (False, True)]
    assert ["Purity" in facts for facts in nearly_all] == [True, False]


def test_the_controls_have_the_saes_sparsity_and_the_components_are_the_principal_ones():
    h, sae = activations(toy_classifier(COHORT), TEST).h, toy_sae()
    sae.centre = h.mean(0)
    controls = control_dictionaries(sae, h, 0)
    assert {c.encode(h).sign().sum(1).mean().item() for c in controls.values()} == {6}
    leading = torch.linalg.svd(h - h.mean(0), full_matrices=False).Vh[0]
    assert (controls["components"].encoder @ leading).max() == pytest.approx(1, abs=1e-3)
    assert len(controls["untrained"].decoder) == len(sae.decoder)


def test_ablation_equals_zeroing_features_on_every_token():
    model, sae, people = toy_classifier(COHORT), toy_sae(), TEST.sample(2, 0)
    own = activations(model, people)
    ablated, a = ablation(sae, own, model), sae.encode(own.h)

    def spliced(removed):
        h = sae.decode(a.index_fill(1, removed, 0)) + own.h - sae.decode(a)
        return all_log_odds(model.head(own.record_means(h)))

    top = a.sum(0).topk(3).indices
    assert torch.allclose(ablated.without(top), spliced(top), atol=1e-4)
    falls = spliced(top[:0]) - spliced(top[:1])
    assert falls.abs().max() > 0.01
    assert torch.allclose(ablated.effects()[:, top[0]], falls, atol=1e-4)
