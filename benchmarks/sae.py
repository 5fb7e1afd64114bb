"""A TopK SAE's training step beside SAELens's and sparsify's, its growth, and its export."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from benchmarks.harness import Row, measure, timed
from benchmarks.sae_steps import PHASES, Size, activations, training

SIZES = [Size(384, 8, 512, steps=150), Size(768, 32, 1_024, steps=30)]
TARGETS = {"SAELens": "3", "sparsify": "1.3"}  # at the larger size
TOKENS = 100_000  # the default book's


def encoder_product(size: list[int]) -> tuple[float, dict]:
    """The one dense product that no TopK step can avoid, as float32 `linear` and as in training."""
    from monosem.core.devices import mixed_precision

    width, expansion, tokens, _ = size
    x, encoder = torch.randn(tokens, width), torch.randn(width * expansion, width)
    seconds, _ = timed(lambda: torch.nn.functional.linear(x, encoder), 5)
    with mixed_precision(x.device):
        mixed, _ = timed(lambda: torch.nn.functional.linear(x, encoder), 5)
    return seconds, {"mixed": mixed}


def one_pass(tokens: int) -> tuple[float, dict]:
    """`train_sae` at the default size, seeing each token once."""
    from monosem.sae.train import train_sae
    from monosem.settings import SAESettings

    h, settings = activations(384, tokens), SAESettings()
    train_sae(h[:1_000], SAESettings(steps=2), 0)
    settings = SAESettings(steps=tokens // settings.batch_size)
    seconds, (_, curve) = timed(lambda: train_sae(h, settings, 0))
    return seconds, {"mse": curve.mse.iloc[-1]}


def exported(folder: str) -> tuple[float, dict]:
    """Train each kind of SAE briefly, write it for SAELens, and encode some states."""
    from monosem.sae.export import saelens_files
    from monosem.sae.model import VARIANTS, LayerNormed
    from monosem.sae.train import train_sae
    from monosem.settings import SAESettings

    h = 7 * activations(384, 512) + 3
    saes = {v: train_sae(h, SAESettings(variant=v, expansion=2, steps=30), 0)[0] for v in VARIANTS}
    saes["image"] = LayerNormed(384, 768).requires_grad_(False)
    save_file({"h": h}, Path(folder, "h"))
    for kind, sae in saes.items():
        Path(folder, kind).mkdir()
        for name, content in saelens_files(sae, "made up", 1).items():
            path = Path(folder, kind, name)
            path.write_text(content) if isinstance(content, str) else content.save(path)
    return _features(saes, h)


def in_saelens(folder: str) -> tuple[float, dict]:
    """Load those files in SAELens, and encode the same states."""
    from sae_lens import SAE

    folders = (path for path in Path(folder).iterdir() if path.is_dir())
    saes = {path.name: SAE.load_from_disk(path) for path in folders}
    return _features(saes, load_file(Path(folder, "h"))["h"])


@torch.no_grad()
def _features(saes: dict, h: torch.Tensor) -> tuple[float, dict]:
    return timed(lambda: {kind: sae.encode(h).numpy() for kind, sae in saes.items()}, 5)


def _steps(size: Size) -> Iterator[Row]:
    work = f"A TopK step, {size.width} × {size.expansion}, {size.tokens:,} tokens"
    ours = measure(training, side="monosem", size=size)
    for peer, target in TARGETS.items():
        theirs = measure(training, peer=True, side=peer, size=size)
        explained = [float(side.results["explained"]) for side in (ours, theirs)]
        check = "Explained variance after {} steps: {:.3f} against {:.3f}"
        for phase in PHASES:
            yield Row(
                f"{work}, {phase}",
                f"{peer}, {theirs.results[f'mode, {phase}']}",
                *(replace(side, seconds=float(side.results[phase])) for side in (ours, theirs)),
                target if size == SIZES[-1] else "",
                check.format(size.steps, *explained),
                explained[0] >= explained[1],
            )
    alone = measure(encoder_product, size=size)
    check = f"In the trainer's precision it takes {alone.results['mixed']:.3g} s"
    yield Row(work, "The encoder's float32 matmul alone", ours, alone, "", check, True)


def rows() -> Iterator[Row]:
    """Each size against each peer, then growth, then the export."""
    for size in SIZES:
        yield from _steps(size)

    few, many = (measure(one_pass, tokens=tokens) for tokens in (TOKENS, 10 * TOKENS))
    errors = [float(side.results["mse"]) for side in (few, many)]
    check = "Last squared error: {:.3g} against {:.3g}".format(*errors)
    work = f"An SAE of {TOKENS:,} tokens"
    yield Row(work, "Ten times the tokens", few, many, "At most 12", check, errors[1] < errors[0])

    with tempfile.TemporaryDirectory() as folder:
        ours = measure(exported, folder=folder)
        theirs = measure(in_saelens, peer=True, folder=folder)
    # Rounding can tip a pre-activation over a threshold, so a stray feature may differ outright.
    same = min(
        np.isclose(a, theirs.results[kind], atol=1e-4)[a + theirs.results[kind] > 0].mean()
        for kind, a in ours.results.items()
    )
    check = f"At least {same:.2%} of each kind's active features are equal"
    yield Row(
        "Encoding with five kinds of SAE",
        "SAELens, from the export",
        ours,
        theirs,
        "",
        check,
        same > 0.999,
    )
