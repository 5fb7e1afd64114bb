import math

import pytest
from chapters import chapter

from monosem.report.claims import claim, with_verdicts

CHAPTER = chapter(75)


def row(low, high, n=40):
    return with_verdicts(claim("", "", "", (low + high) / 2, (low, high), n)).iloc[0]


@pytest.mark.parametrize(
    ("interval", "said"),
    [
        ((1, 2), "It is more so."),
        ((-2, -1), "It is less so."),
        ((-1, 2), "Undecided: whether it is more or less so."),
    ],
)
def test_a_findings_words_follow_its_interval(interval, said):
    assert CHAPTER.reading(row(*interval), "it is {} so", "more", "less") == said


def test_a_loss_of_stability_is_a_factor_above_one():
    said = CHAPTER.effect(row(-math.log(8), -math.log(2)), "{}", as_factor=True)
    assert said == "4.00 (95% interval 2.00 to 8.00)"


def test_a_finding_about_too_few_restricted_people_has_no_number(restricted):
    assert CHAPTER.effect(row(1, 2, n=4), "{}") == "Too few patients have a value."
