from dataclasses import replace

import numpy as np
import torch

from monosem.judge.export import character_table, highlighted, highlighted_at_random
from monosem.judge.rounds import passages

KEY = ("teo", "sae")


def marks(explained, people, scores):
    record = people.records()[0]
    explained = explained.with_scores({KEY: torch.tensor([[scores]], dtype=torch.float)})
    return passages(record.text, highlighted(record, explained, 0, KEY))


def test_the_top_half_by_size_is_highlighted(experiment):
    assert marks(*experiment([1], fields=2), [-9, 1, 2, 8, 3, -7]) == ["sign", "fld1", ";"]


def test_a_value_keeps_its_wording_and_a_zero_is_never_highlighted(experiment):
    assert marks(*experiment([1], fields=2), [0, 0, 0, 0, 1, 0]) == ["fld1 000"]
    assert marks(*experiment([1], fields=2), [0] * 6) == []


def test_padding_does_not_count_towards_the_half(experiment):
    explained, people = experiment([1], fields=2)
    padded = replace(explained, field=torch.tensor([[0, 0, 0, -1, -1, -1]]))
    assert marks(padded, people, [3, 1, 2, 0, 0, 0]) == ["sign"]


def test_a_later_byte_of_a_character_highlights_it(experiment):
    explained, people = experiment([1], fields=2)
    split = replace(explained, end=torch.tensor([[4, 4, 9, 14, 18, 19]]))
    split = replace(split, is_value=torch.zeros(1, 6).bool())
    assert marks(split, people, [0, 1, 0, 0, 0, 0]) == ["…n"]


def test_a_file_spells_out_one_class_with_each_patient_after_cls(experiment):
    explained, people = experiment([2, 3])
    shuffled = people.select(people.labels.index[::-1])
    table = character_table(explained, shuffled, "ClassB", {"attr1": KEY})
    assert "".join(table.char).split("[CLS]")[1:] == [r.text for r in people.records()[2:]]
    assert "".join(table.attr1) == "sign s01" * 3
    assert ((table.attr1 == "") | (table.attr1 == table.char)).all()


def test_a_class_without_patients_has_an_empty_file(experiment):
    table = character_table(*experiment([2, 0]), "ClassB", {"attr1": KEY})
    assert table.empty and list(table) == ["char", "attr1"]


def test_random_highlights_match_in_amount_and_not_in_place(experiment):
    explained, people = experiment([1], fields=30)
    scores = torch.linspace(2, 1, 90)[None, None]
    explained, record = explained.with_scores({KEY: scores}), people.records()[0]
    real, draws = highlighted(record, explained, 0, KEY), np.random.default_rng(0)
    random = np.array([highlighted_at_random(record, explained, 0, KEY, draws) for _ in range(50)])
    assert np.abs(random.sum(1) - real.sum()).max() <= 5  # half a field
    assert abs(random[:, real].mean() - random[:, ~real].mean()) < 0.1
    assert torch.equal(scores, torch.linspace(2, 1, 90)[None, None])


def test_part_of_a_number_is_shown_as_a_part():
    marked = np.array([char == "^" for char in "^^^^^^  ^      ^^^"])
    assert passages("born 1936; age 71;", marked) == ["born 1…", "…6", "71;"]
