import copy
import re
from dataclasses import replace

import pytest
import torch
from captum.attr import LayerGradientXActivation
from pictures import toy_patch_saes, toy_vision
from scipy import stats

from monosem.attribution.gating import NORMALISATIONS, feature_gradient, feature_shares
from monosem.images.maps import (
    SIGNALS,
    Recipe,
    Subject,
    effects,
    feature_maps,
    libra,
    peaks,
    strongest_features,
)

GATED = Recipe(layers=(0, 1), base=5)


@pytest.fixture(scope="module", params=["vit", "clip", "clip-classifier"])
def classifier(request, tmp_path_factory):
    return toy_vision(tmp_path_factory.mktemp("model"), request.param)[2].double()


@pytest.fixture
def subject(classifier):
    saes = {layer: sae.double() for layer, sae in toy_patch_saes(16, range(3)).items()}
    return Subject(classifier, torch.rand(3, 40, 40).double(), saes, 0)


def test_a_base_of_one_gives_transmm_exactly(subject):
    for normalisation in NORMALISATIONS:
        assert torch.equal(
            replace(GATED, base=1, normalisation=normalisation)(subject), Recipe()(subject)
        )
    assert not torch.allclose(GATED(subject), Recipe()(subject), rtol=0.1)


def test_the_gated_map_follows_the_equations_written_out(subject):
    classifier, seen = subject.classifier, []
    encoder = classifier.encoder
    encoder.set_attn_implementation("eager")
    asked = {"output_attentions": True, "output_hidden_states": True}
    with (
        encoder.register_forward_pre_hook(lambda _, a, k: (a, k | asked), with_kwargs=True),
        encoder.register_forward_hook(lambda _, a, out: seen.append(out)),
    ):
        logit = classifier(subject.pixels[None].requires_grad_()).max()
    encoder.set_attn_implementation("sdpa")
    rolled = eye = torch.eye(26).double()
    for block, (a, x) in enumerate(zip(seen[0].attentions, seen[0].hidden_states[1:], strict=True)):
        on_a, g = torch.autograd.grad(logit, [a, x], retain_graph=True)
        mean, x = (a * on_a).clamp(min=0).mean(1)[0].detach(), x[0, 1:].detach()
        if block in GATED.layers:
            sae, sd = subject.saes[block], (x.var(1, correction=0)[:, None] + 1e-5).sqrt()
            f = ((x - x.mean(1, True)) / sd @ sae.encoder.T).relu()
            s = (g[0, 1:] * sd * (f @ sae.decoder)).sum(1)
            z = (s - s.median()) / stats.median_abs_deviation(s.numpy(), scale="normal")
            mean[:, 1:] *= 5 ** z.tanh()
        rolled = rolled + mean @ rolled
    expected = (rolled - eye)[1:, 1:].mean(0) if classifier.mean_pooled else rolled[0, 1:]
    torch.testing.assert_close(GATED(subject), expected, rtol=1e-4, atol=1e-9)


def test_gating_the_last_block_does_nothing_under_a_cls_head(subject):
    same = torch.equal(Recipe(layers=(2,), base=5)(subject), Recipe()(subject))
    assert same != subject.classifier.mean_pooled


def test_a_gated_map_costs_one_forward_and_one_backward_pass(subject):
    passes = []

    def note(_, given, out):
        passes.append(f"forward of {len(out)}")
        out.register_hook(lambda _: passes.append("backward"))

    with subject.classifier.blocks[1].register_forward_hook(note):
        GATED(subject)
    assert passes == ["forward of 1", "backward"]


def test_the_controls_are_what_their_names_say(subject):
    (x, g), sae = subject.backward().states[1], subject.saes[1]
    found = {name: subject.signal(name, 1, False) for name in SIGNALS}
    layer = LayerGradientXActivation(subject.classifier, subject.classifier.blocks[1])
    direct = layer.attribute(subject.pixels[None].requires_grad_(), subject.backward().target)
    torch.testing.assert_close(found["direct"], direct[0, 1:].sum(1), rtol=1e-4, atol=1e-7)
    torch.testing.assert_close(found["gradient"], (g @ sae.decoder.T).sum(1))
    torch.testing.assert_close(found["sae"], feature_shares(sae, x, g).sum(1))
    assert torch.equal(found["activation"], SIGNALS["activation"](sae, x, 0 * g, 0))
    assert not torch.allclose(found["shuffled"], found["sae"], rtol=0.1)
    sae.decoder[:] = sae.decoder[0].clone()  # with equal columns, their order cannot matter
    torch.testing.assert_close(SIGNALS["shuffled"](sae, x, g, 0), feature_gradient(sae, x, g))


def test_libra_keeps_the_logit_and_its_terms_add_up_to_it(subject):
    subject.classifier = classifier = copy.deepcopy(subject.classifier)
    for name, weight in classifier.named_parameters():
        if re.fullmatch(r"(head.*|encoder.(post_)?layernorm).bias", name):  # they have no token
            weight.zero_()
    logits = classifier(subject.pixels[None])
    with libra(classifier):
        torch.testing.assert_close(classifier(subject.pixels[None]), logits)
    found = subject.backward(balanced=True)
    total = found.by_input[0].sum() + found.by_bias.sum()
    assert float(total) == pytest.approx(float(logits.max()), rel=1e-5)
    assert abs(subject.backward().by_input[0].sum() - found.by_input[0].sum()) > 1e-3


def test_fullgrad_sums_gradient_times_input_over_the_blocks(subject):
    classifier = subject.classifier
    with libra(classifier):
        terms = LayerGradientXActivation(classifier, list(classifier.blocks)).attribute(
            subject.pixels[None].requires_grad_(),
            subject.backward().target,
        )
    first = subject.backward(balanced=True).by_input[0]
    expected = (first + sum(terms[:-1])[0].sum(1))[1:]
    torch.testing.assert_close(Recipe("fullgrad")(subject), expected, rtol=1e-4, atol=1e-6)


def test_the_forms_with_libra_gate_what_they_claim_to(subject):
    plain = Recipe("fullgrad")(subject)
    ratio = replace(GATED, backbone="fullgrad")(subject) / plain
    exponents = [NORMALISATIONS["median_mad"](subject.signal("sae", n, False)) for n in (0, 1)]
    torch.testing.assert_close(ratio, 5 ** torch.stack(exponents).tanh().mean(0))
    second = replace(GATED, second_base=2)(subject) / GATED(subject)
    torch.testing.assert_close(second, 2 ** NORMALISATIONS["median_mad"](plain).tanh())
    assert not torch.allclose(replace(GATED, backbone="libra")(subject), GATED(subject), rtol=0.05)


def test_a_planted_suppressor_is_found_and_boxed(subject):
    (x, g), sae = subject.backward().states[1], subject.saes[1]
    patch = int(subject.signal("sae", 1, False).argmax())
    own = sae.standardise(x)[patch]
    others = (sae.standardise(x) @ own).topk(2).values
    sae.encoder[7], sae.encoder_bias[7] = 1e4 * own, -1e4 * others.mean()  # on that patch alone
    sae.decoder[7] = -g[patch] / g[patch].norm()
    assert effects(subject, 1, "median_mad")[patch, 7] < -0.5
    worst, best = strongest_features([subject], replace(GATED, layers=(1,)), 1)
    assert (worst.layer, worst.unit) == (1, 7)
    assert worst.pull < 0 < best.pull
    for gated in (GATED, None):
        assert peaks(feature_maps([("a", subject)], [worst], gated)[worst]) == {"a": [patch]}
