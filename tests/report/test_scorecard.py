import pandas as pd
from bs4 import BeautifulSoup

from monosem.report.scorecard import claim, resampled_claim, scorecard, with_verdicts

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
    page = BeautifulSoup(scorecard(with_verdicts(CLAIMS, False), "").markup, "html.parser")
    assert [cell.text for cell in page.select("b")] == verdicts
    assert "<i>a</i>" in page.text


def test_an_effect_among_a_few_restricted_people_is_withheld():
    claims = with_verdicts(CLAIMS, True)
    assert claims.verdict.tolist()[::4] == ["supported", "undecided"]
    assert "7.77" not in scorecard(claims, "").markup


def test_a_resampled_claim_has_the_usual_interval_of_a_mean():
    values = pd.Series([0.0, 2.0] * 200)
    row = resampled_claim("", "", "", lambda rows: values[rows].mean(), [0] * 400, 0).iloc[0]
    assert (row.effect, row.n) == (1, 400)
    assert abs(row.high - row.low - 2 * 1.96 / 20) < 0.03
