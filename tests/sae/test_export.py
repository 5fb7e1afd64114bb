"""SAEs in SAELens's format."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from monosem.sae.export import saelens_files
from monosem.sae.model import VARIANTS, LayerNormed

KINDS = VARIANTS | {"layer_normed": LayerNormed}
H = 30 + 9 * torch.randn(200, 12, generator=torch.Generator().manual_seed(0))
PEERS = Path(os.environ.get("MONOSEM_PEERS", Path(__file__).parents[2] / ".venv-peers"))
IN_SAELENS = """
from pathlib import Path
from sae_lens import SAE
from safetensors.torch import load_file, save_file

h = load_file("h")["h"]
for path in Path().glob("*/cfg.json"):
    sae = SAE.load_from_disk(path.parent)
    assert sae.cfg.metadata.hook_name == "hidden_states.3"
    save_file({"a": sae.encode(h), "h_hat": sae(h)}, path.parent / "found")
"""


def exported(kind, folder):
    """An SAE with no weight at its starting value, after writing its files."""
    torch.manual_seed(1)
    sae = KINDS[kind](12, 48, 5).requires_grad_(False)
    for weight in sae.parameters():
        weight += 0.3 * torch.randn_like(weight)
    if kind in VARIANTS:
        sae.centre, sae.scale = H.mean(0), H.std()
    folder.mkdir(exist_ok=True)
    files = saelens_files(sae, "/home/someone/models/my-encoder", 3)
    (folder / "cfg.json").write_text(files.pop("cfg.json"))
    for name, weights in files.items():
        weights.save(folder / name)
    return sae


def assert_same(sae, a, h_hat):
    expected = sae.decode(sae.encode(H))
    if isinstance(sae, LayerNormed):
        expected = expected * sae.spread(H) + H.mean(1, keepdim=True)
    assert 0.05 < (a > 0).float().mean() < 0.6
    torch.testing.assert_close(a, sae.encode(H), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(h_hat, expected, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_the_formats_equations_give_the_same_features_and_reconstructions(kind, tmp_path):
    sae = exported(kind, tmp_path)
    config = json.loads((tmp_path / "cfg.json").read_text())
    w, mean, spread = load_file(tmp_path / "sae_weights.safetensors"), 0, 1
    assert w["W_enc"].shape == w["W_dec"].T.shape == (config["d_in"], config["d_sae"])
    if config["normalize_activations"] == "layer_norm":
        mean, spread = H.mean(1, keepdim=True), H.std(1, keepdim=True) + 1e-5
    z = ((H - mean) / spread - w["b_dec"] * config["apply_b_dec_to_input"]) @ w["W_enc"]
    if config["architecture"] == "gated":
        a = (z + w["b_gate"] > 0) * (z * w["r_mag"].exp() + w["b_mag"]).relu()
    else:
        a = (z + w["b_enc"]).relu()
    if config["architecture"] == "jumprelu":
        a = a * (a > w["threshold"])
    if config["architecture"] == "topk":
        a = a * (a.argsort(descending=True).argsort() < config["k"])
    assert_same(sae, a, (a @ w["W_dec"] + w["b_dec"]) * spread + mean)


def test_the_metadata_names_the_model_and_layer_but_no_path(tmp_path):
    exported("topk", tmp_path)
    metadata = json.loads((tmp_path / "cfg.json").read_text())["metadata"]
    assert (metadata["model_name"], metadata["hook_name"]) == ("my-encoder", "hidden_states.3")
    assert not any(b"someone" in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.skipif(not PEERS.is_dir(), reason="SAELens is not installed: `make bench` does that")
def test_saelens_itself_loads_the_files_and_finds_the_same(tmp_path):
    saes = {kind: exported(kind, tmp_path / kind) for kind in KINDS}
    save_file({"h": H}, tmp_path / "h")
    subprocess.run([PEERS.absolute() / "bin/python", "-c", IN_SAELENS], cwd=tmp_path, check=True)
    for kind, sae in saes.items():
        assert_same(sae, **load_file(tmp_path / kind / "found"))
