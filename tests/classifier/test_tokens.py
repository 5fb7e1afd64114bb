import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from toys import FIELDS, toy_classifier, toy_cohort

from monosem.classifier.tokens import tokenize
from monosem.cohorts.study import write_record
from monosem.errors import UserError


def byte_tokenizer():
    vocabulary = ["[PAD]", "[CLS]", "[SEP]", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(vocabulary)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_special_tokens(vocabulary[:3])
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return tokenizer


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.text(min_size=1, max_size=8), min_size=4, max_size=4))
def test_value_tokens_are_exactly_the_values_bytes_in_any_script(values):
    tokens = tokenize(byte_tokenizer(), [write_record(FIELDS, values)], pad_id=0)
    found = [int((tokens.is_value & (tokens.field == i)).sum()) for i in range(4)]
    assert found == [len(value.encode()) for value in values]


def test_a_special_token_in_a_cell_stays_text():
    tokens = tokenize(byte_tokenizer(), [write_record(FIELDS, ["[SEP]", "[CLS]", "1", "2"])], 0)
    assert tokens.ids[0].tolist().count(1) == tokens.ids[0].tolist().count(2) == 1


def test_a_tokenizers_own_truncation_is_overridden():
    tokenizer, record = byte_tokenizer(), write_record(FIELDS, "1234")
    tokenizer.enable_truncation(8)
    assert tokenize(tokenizer, [record], 0).content.sum() == len(record.text)


@pytest.mark.parametrize("encoder", ["tiny-bert", "tiny-roberta"])
def test_a_record_past_the_context_is_refused_with_both_numbers(encoder):
    classifier = toy_classifier(toy_cohort(), encoder)
    spare = classifier.context - len(classifier.tokenize([write_record(FIELDS, "1234")]).ids[0])
    fits, too_long = (write_record(FIELDS, ["1" * n, *"234"]) for n in (spare + 1, spare + 2))
    assert classifier.logits([fits]).isfinite().all()
    with pytest.raises(UserError, match=f"{classifier.context + 1} tokens.*{classifier.context}"):
        classifier.tokenize([too_long])
