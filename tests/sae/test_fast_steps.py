"""The trainer's short cuts, against the equations written out with dense tensors."""

import pytest
import torch
from torch.optim.lr_scheduler import ConstantLR
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from monosem.sae.model import VARIANTS
from monosem.sae.sparse import largest
from monosem.sae.train import REVIEW, Trainer, train_sae
from monosem.settings import SAESettings

X = torch.randn(50, 12, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def disturbed(variant):
    torch.manual_seed(0)
    sae = VARIANTS[variant](12, 203, 3).double()
    for weight in sae.parameters():
        weight.data += 0.3 * torch.randn_like(weight)
    return sae


def keep(pre, k):
    return pre.relu() * (pre.argsort(descending=True).argsort() < k)


def assert_same_gradients(sae, found, expected):
    weights = list(sae.parameters())
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, weights) for loss in (found, expected)))


@pytest.mark.parametrize(("n", "k"), [(5, 5), (40, 3), (48, 3), (203, 3), (1024, 1), (3072, 32)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_largest_scores_are_those_that_sorting_finds_even_with_ties(n, k, dtype):
    scores = torch.randn(2, 20, n, generator=torch.Generator().manual_seed(n)).to(dtype)
    scores[0, :3] = torch.stack([torch.arange(n), -torch.arange(n), torch.zeros(n)])
    places = largest(scores, k)
    assert torch.equal(scores.gather(-1, places).sort().values, scores.sort().values[..., -k:])
    assert places.sort().values.diff().all()


@pytest.mark.parametrize("dead", [[], [7], [0, 5, 202], range(0, 203, 2)])
@pytest.mark.parametrize("shift", [0, -3])  # at -3, many of the chosen are negative
def test_sparse_topk_has_the_dense_loss_and_gradients(dead, shift):
    sae, dead = disturbed("topk"), torch.tensor(dead, dtype=torch.long)
    sae.encoder_bias.data += shift
    pre = (X - sae.decoder_bias) @ sae.encoder.T + sae.encoder_bias
    error = X - sae.decoder_bias - keep(pre, 3) @ sae.decoder
    loss = mse = error.square().mean()
    if len(dead):
        revived = keep(pre[:, dead], 6) @ sae.decoder[dead]
        loss = mse + (revived - error.detach()).square().mean() / 32
    found = sae.losses(X, dead, 0.0)
    torch.testing.assert_close(found.mse, mse)
    assert torch.equal(found.firings, (keep(pre, 3) > 0).sum(0).double())
    assert_same_gradients(sae, found.loss, loss)


@pytest.mark.parametrize("variant", ["standard", "jumprelu", "gated"])
def test_a_penalised_sae_trains_the_features_that_it_encodes(variant):
    sae, dead = disturbed(variant), torch.arange(0)
    penalty = sae.penalised(sae.preactivate(X), X, dead, 0.2)[1]
    expected = (X - sae.decode(sae.encode(X))).square().mean() + penalty
    assert_same_gradients(sae, sae.losses(X, dead, 0.2).loss, expected)


class Watch(TorchDispatchMode):
    """The names of the operators that ran, and the size of their largest result."""

    def __init__(self):
        super().__init__()
        self.names, self.largest = [], 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        self.names.append(operator.overloadpacket.__name__)
        sizes = (leaf.numel() for leaf in tree_leaves(result) if torch.is_tensor(leaf))
        self.largest = max([self.largest, *sizes])
        return result


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_batch_over_the_memory_budget_is_taken_in_parts_to_the_same_weights(variant, monkeypatch):
    def trained():
        trainer = Trainer(disturbed(variant), 0.01, lambda optimizer: ConstantLR(optimizer, 1))
        trainer.silent_for[::4] = 10**9
        with Watch() as watch:
            figures = [trainer.step(X, 0.2) for _ in range(3)]
        return watch.largest, (figures, trainer.sae.state_dict())

    most, whole = trained()
    monkeypatch.setattr("monosem.sae.model.CELLS", 16 * 203)
    fewer, in_parts = trained()
    assert (most, fewer) == (50 * 203, 16 * 203)
    torch.testing.assert_close(in_parts, whole)


@pytest.mark.parametrize("variant", VARIANTS)
def test_only_the_review_of_dead_features_waits_for_the_device(variant, monkeypatch):
    monkeypatch.setattr("monosem.sae.train.Trainer.__init__.__defaults__", (0,))  # dead at once
    monkeypatch.setitem(REVIEW, "cpu", every := REVIEW["gpu"])
    with Watch() as watch:
        _, curve = train_sae(X.float(), SAESettings(variant=variant, steps=2 * every, k=2), 0)
    training = watch.names[watch.names.index("_fused_adam_") :]
    assert [n for n in training if n in ("nonzero", "_local_scalar_dense")] == ["nonzero"]
    assert variant != "topk" or curve.dead_share.iloc[every] > 0
