from math import log

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from chapters import chapter

from monosem.report.claims import claim, paired_claim, resampled_claim, scorecard, with_verdicts

CHAPTER = chapter(75)
CLAIMS = pd.concat(
    [
        claim("B.1", "<i>a</i>", "m", 1.0, (0.1, 2.0), 30),
        claim("B.1", "b", "m", -1.0, (-2.0, -0.1), 30),
        claim("B.1", "c", "m", 1.0, (0.0, 2.0), 30),
        claim("B.1", "d", "Not tested"),
        claim("B.1", "e", "m", 7.77, (7.0, 8.0), 4),
    ],
    ignore_index=True,
)


def test_the_verdict_follows_the_interval():
    verdicts = ["supported", "contradicted", "undecided", "undecided", "supported"]
    page = BeautifulSoup(scorecard(with_verdicts(CLAIMS), "").markup, "html.parser")
    assert [cell.text for cell in page.select("b")] == verdicts
    assert "<i>a</i>" in page.text


def test_an_interval_on_the_other_side_of_zero_from_its_effect_decides_nothing():
    claims = pd.concat([claim("", "", "", sign, (-2 * sign,) * 2, 30) for sign in (1, -1)])
    assert set(with_verdicts(claims.reset_index()).verdict) == {"undecided"}


def test_an_effect_among_a_few_restricted_people_is_withheld(restricted):
    claims = with_verdicts(CLAIMS)
    assert claims.verdict.tolist()[::4] == ["supported", "undecided"]
    assert "7.77" not in scorecard(claims, "").markup


def test_a_resampled_claim_has_the_usual_interval_of_a_mean():
    values = pd.Series([0.0, 2.0] * 200)
    row = resampled_claim("", "", "", lambda rows: values[rows].mean(), [0] * 400, 0).iloc[0]
    assert (row.effect, row.n) == (1, 400)
    assert abs(row.high - row.low - 2 * 1.96 / 20) < 0.03


def test_a_claim_of_stability_is_the_paired_gain_in_mean_log_ris_and_ros():
    values = {("sae", "ris"): [1, 2, 4], ("sae", "ros"): [1, 1, 1]}
    values |= {("position", "ris"): [4, 4, 4], ("position", "ros"): [4, 2, 1]}
    rows = [(*key, f"p{i}", value) for key, own in values.items() for i, value in enumerate(own)]
    scores = pd.DataFrame(rows, columns=["route", "metric", "patient", "value"])
    tested = CHAPTER.measures(scores.assign(seed=0, task="binary", split="iid", method="teo"))
    sides = [("teo", "sae")], [("teo", "position")]
    assert paired_claim(tested, "stability", "", "", *sides).effect.item() == pytest.approx(log(2))
    assert CHAPTER.best_of(tested, "stability", [*sides[1], *sides[0]], "binary") == sides[0]
    assert "Not tested" in paired_claim(tested, "stability", "", "", *sides, split="ood").measure[0]
