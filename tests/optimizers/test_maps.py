from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from chapters import chapter
from optimizers.synthetic import ROUTE, synthetic
from toys import toy_cohort

from monosem.optimizers.maps import correct_scores, pca_map, straightness, umap_map
from monosem.report.maps import ClassViews, colour_key, umap_grid
from monosem.report.page import say
from monosem.settings import MapSettings

CHAPTER = chapter(65)


def frame(values):
    return pd.DataFrame(values).rename(columns="f{}".format, index="p{}".format)


def noise(patients, fields):
    return np.random.default_rng(0).normal(size=(patients, fields))


def test_a_class_is_mapped_on_its_correctly_classified_patients():
    explained = synthetic(8, seed=0, fields=4)
    logits = explained.logits.clone()
    logits[[1, 2]] *= -1
    phi = correct_scores(replace(explained, logits=logits), toy_cohort(), ("wild", ROUTE), "ill")
    assert list(phi.index) == ["p003", "p005", "p007"]
    assert phi.loc["p003", "home"] == pytest.approx(
        explained.scores["wild", ROUTE][3, 0, 2:4].sum()
    )


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [4, 3, 2, 1, 0], [2, 4, 0, 3, 1]])
@pytest.mark.parametrize("importance", [[9, 0.5, 1, 3, 2], [9, 0.5, 7, 8.5, 8]])
def test_pc1_is_high_for_the_important_fields(importance, order):
    importance = np.array(importance)[order]
    points, share = pca_map(frame(importance + 0.05 * noise(10, 5)), components=8)
    np.testing.assert_allclose(points.pc1, (importance - 0.5) / 8.5, atol=0.02)
    assert share > 0.99


def test_negative_scores_and_a_patients_own_scale_do_not_move_pc1():
    phi = frame(noise(10, 6))
    changed = phi.where(phi > 0, -100).mul(np.arange(1, 11), axis=0)
    np.testing.assert_allclose(pca_map(changed, 8)[0].pc1, pca_map(phi, 8)[0].pc1, atol=1e-9)


def test_random_scores_are_not_linear_across_fields():
    assert pca_map(frame(noise(20, 24)), components=8)[1] < 0.3


def test_the_lead_is_over_the_best_defined_rival_and_within_each_class():
    line = np.repeat([[1.0, 2, 3, 4], [4, 1, 3, 2]], 5, axis=0)  # a line in each class alone
    rivals = [noise(10, 4), noise(10, 4) ** 2, -line]
    best = max(np.mean([pca_map(frame(p), 8)[1] for p in np.split(r, 2)]) for r in rivals[:2])
    lead = CHAPTER.pc1_lead([line, *rivals], np.repeat([0, 1], 5), 8, np.arange(10))
    assert lead == pytest.approx(1 - best)


def test_with_no_positive_score_the_shares_are_undefined():
    points, share = pca_map(frame(-np.abs(noise(5, 4))), components=8)
    assert np.isnan(share)
    assert CHAPTER.subgroup_shares(points.assign(subgroup="a"), [], 0.6).value.isna().all()


def test_a_share_counts_the_subgroups_fields_at_or_above_the_threshold():
    points = pd.DataFrame({"subgroup": list("aaab"), "pc1": [1, 0.6, 0.59, 0]})
    assert CHAPTER.subgroup_shares(points, [], 0.6).to_numpy().tolist() == [
        ["a", 2 / 3, 3],
        ["b", 0, 1],
    ]


@pytest.mark.parametrize("patients", [3, 4, 5, 40])
def test_a_layout_fills_the_unit_square_and_rises_with_the_score(patients):
    phi = frame(noise(patients, 2)).assign(tied=np.arange(patients) % 2 * 1e-20, flat=1.0)
    layout = umap_map(phi, MapSettings(), seed=0)
    assert list(layout.field.unique()) == ["f0", "f1", "tied"]
    assert layout.equals(umap_map(phi, MapSettings(), seed=0))
    for _, part in layout.groupby("field"):
        for axis in (part.u1, part.u2):
            assert [axis.min(), axis.max()] == pytest.approx([0, 1], abs=1e-4)
            assert axis.corr(part.score) >= 0


def test_equal_scores_share_a_place_whatever_the_order_of_the_patients():
    phi = frame(noise(40, 2).round())
    layout, reverse = (umap_map(part, MapSettings(), seed=0) for part in (phi, phi[::-1]))
    places = [part.drop(columns="patient").drop_duplicates() for part in (layout, reverse)]
    assert len(places[0]) == phi.nunique().sum()
    np.testing.assert_allclose(*(p.sort_values(["field", "score"])[["u1", "u2"]] for p in places))


def test_with_no_varied_field_the_layout_is_empty_and_its_measures_undefined():
    layout = umap_map(frame(np.ones((5, 2))), MapSettings(), seed=0)
    assert layout.empty and list(layout) == ["field", "patient", "score", "u1", "u2"]
    assert np.isnan(list(straightness(layout).values())).all()


def test_a_line_is_linear_whether_or_not_it_is_the_diagonal():
    def measured(u1, u2):
        return list(straightness(pd.DataFrame({"field": "f", "u1": u1, "u2": u2})).values())

    assert measured([0, 0.5, 1], [0, 0.5, 1]) == pytest.approx([0, 1])
    assert measured([0, 0.5, 1], [1, 0.5, 0]) == pytest.approx([2 / 3, 1])
    assert measured([0, 0, 1, 1], [0, 1, 0, 1]) == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(("random", "verdict"), [(0.2, "space holds."), (0.95, "does not hold.")])
def test_the_claim_holds_only_if_teo_umap_also_beats_the_random_control(random, verdict):
    values = {"activation": 0.5, "teo": 0.6, "teo_umap": 0.9, "random": random}
    checks = pd.DataFrame({"method": list(values), "value": list(values.values())})
    checks = checks.assign(task="binary", route="sae", metric="pc1_share", **{"class": "a"})
    assert verdict in CHAPTER.linearity_verdict(checks, ["activation"])


def test_a_small_class_is_not_drawn_and_its_tab_says_why():
    sizes = pd.DataFrame({"task": "binary", "class": ["<b>many", "few"], "n": [5, 4]})
    tidy = sizes.assign(method="teo", route="sae")
    markup = ClassViews(sizes, 5).tabs(tidy, lambda _, whom: say(whom), "", ["sae"]).markup
    assert "5 correctly classified test patients of &lt;b&gt;many" in markup
    assert "4 correctly" not in markup and "too few test patients" in markup


def test_a_map_of_means_reveals_nothing_but_the_means():
    def drawn(u1, means):
        layout = pd.DataFrame({"panel": "m", "subgroup": "s", "field": "f", "u1": u1, "u2": 0.5})
        return umap_grid(layout.assign(score=u1), {"s": "#000000"}, "them", means, 0.6).markup

    assert drawn([0, 1], means=True) == drawn([0.25, 0.75], means=True)
    assert drawn([0, 1], means=False) != drawn([0.25, 0.75], means=False)


def test_a_subgroups_name_stays_text():
    assert "&lt;script&gt;" in colour_key({"<script>": "#000000"}).markup
