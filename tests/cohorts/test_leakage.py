import numpy as np
import pandas as pd
import pytest

LEVEL = np.tile([2, 1, 0], 60)
NOISE = np.random.default_rng(1).normal(size=180)
NAMES = np.take(["Control", "MCI", "Démence"], LEVEL)
WORDS = [
    f"{first}{second}" for first in "bcdfghjklmnp" for second in ("ab", "eb", "ib", "ob", "ub")
] * 3

LEAKS = {
    "recoded": LEVEL * 10,
    "recoded with a slip": np.where(np.arange(180) == 7, 0, LEVEL),
    "finer numbers": LEVEL + 3 * (np.arange(180) // 60),
    "coarser": np.where(LEVEL > 0, "yes", "no"),
    "finer": [f"{'xyz'[level]}{'ab'[int(x > 0)]}" for level, x in zip(LEVEL, NOISE, strict=True)],
    "named in notes": [
        f"{word} has {name.lower()}" if x > 1 else f"{word} came alone"
        for word, name, x in zip(WORDS, NAMES, NOISE, strict=True)
    ],
    "marked in notes": [
        f"{w} is {'ill' if k else 'well'}" for w, k in zip(WORDS, LEVEL, strict=True)
    ],
    "filled for one class": np.where((LEVEL == 2) & (NOISE > 0), NOISE.round(2), np.nan),
    "cut into classes": (LEVEL + np.abs(NOISE) % 0.9).round(2),
    "position": np.arange(180),
    "scan": [f"MR{number * 37 % 1000:04}" for number in range(180)],
    "hospital id": (NOISE * 1e4).astype(int) + 100_000,
    "file": [f"scans/P{number:03}.nii" for number in range(180)],
    "contact": [f"{word}@example.org" for word in WORDS],
    "who": [f"{a.title()} {b.title()}" for a, b in zip(WORDS, sorted(WORDS), strict=True)],
    "surname": WORDS,
}
HONEST = {
    "strong score": (30 - 6 * LEVEL + 1.5 * NOISE).round(),
    "ceiling in controls": np.where(LEVEL == 0, 30, (20 + 2 * NOISE).round()),
    "strong sign": np.where((LEVEL > 0) ^ (np.abs(NOISE) > 1.5), "positive", "negative"),
    "family history": np.where(NOISE > 0, "Démence", "none"),
    "volume": (1.5e6 + 1e5 * NOISE).astype(int),
    "phone use": NOISE.round(),
    "uric acid": (300 + 50 * NOISE).round(1),
    "pressure": [f"{100 + number % 61}/{60 + number % 31}" for number in range(180)],
    "often missing": np.where(NOISE > 0.5, NOISE.round(2), np.nan),
    "notes": [f"{word} came alone" for word in sorted(WORDS)],
}


def people(**columns):
    ids = [f"P{number:03}" for number in range(180)]
    return pd.DataFrame({"patient": ids, "Group": NAMES, "age": NOISE.round() + 70, **columns})


@pytest.mark.parametrize("name", LEAKS)
def test_an_id_or_a_restated_label_stays_out_and_is_named(name, load_table):
    study = load_table(people(**{name: LEAKS[name]}))
    assert list(study.cohorts["iid"].values) == ["age"]
    [step] = [step for step in study.flow if step.action == "dropped" and name in step.fields]
    assert step.reason.startswith(("Restates", "Identifies"))


def test_honest_predictors_stay_in(load_table):
    assert list(load_table(people(**HONEST)).cohorts["iid"].values) == ["age", *HONEST]


def test_a_rare_class_does_not_make_every_field_a_copy(load_table):
    rows = np.arange(1000)
    table = pd.DataFrame({"id": rows, "Group": np.where(rows < 16, "ill", "normal")})
    table = table.assign(sex=rows % 2, gait=np.where(rows % 3, "normal", "slow"))
    assert list(load_table(table).cohorts["iid"].values) == ["sex", "gait"]


def test_the_study_file_can_overrule_the_check(load_table):
    assert "copy" in load_table(people(copy=LEVEL), "    use: true").cohorts["iid"].values
    assert "noise" not in load_table(people(noise=NOISE), "    use: false").cohorts["iid"].values


def test_test_patients_play_no_part_in_the_check(load_table):
    tested = (load_table(people()).cohorts["iid"].parts == "test").to_numpy()
    study = load_table(people(copy=np.where(tested, (LEVEL + 1) % 3, LEVEL)))
    assert "copy" not in study.cohorts["iid"].values


def test_a_code_with_a_few_slips_stays_out_and_proxies_are_pointed_out(load_table, steps):
    rows, ill = np.arange(180), LEVEL > 0
    columns = {
        "icd": np.where(
            ill | (rows < 15), np.take(["F00", "G30.0", "G30.1"], rows // 3 % 3), "Z00"
        ),
        "stage": np.where(ill, 0.5 * (1 + rows // 3 % 4), 0.5 * (rows < 15)),
        "drug": np.where(ill & (rows % 10 < 7), "yes", "no"),
        "group_at_referral": NOISE.round(),
    }
    study = load_table(people(**columns).assign(Group=np.where(ill, "ill", "Control")))
    assert steps(study, "Restates")[0].fields == ("icd",)
    assert steps(study, "proxy")[0].fields == ("stage", "drug", "group_at_referral")
    assert list(study.cohorts["iid"].values) == ["age", "stage", "drug", "group_at_referral"]
