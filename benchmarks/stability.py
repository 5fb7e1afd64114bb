"""RIS and ROS of the six methods, against one Captum call for each method, metric and neighbour."""

import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import Row, measure, timed
from benchmarks.records import MINILM, MODERNBERT, SIX, largest_error, patient, prepare, simulated


def ours(folder):
    import torch

    from monosem.attribution import methods
    from monosem.attribution.explaining import token_scores
    from monosem.metrics.scores import relative_change, ris, ros

    loaded, chosen = patient(folder), {name: getattr(methods, name) for name in SIX}
    loaded.trunk(loaded.points[:1])  # to warm up

    def work():
        own = replace(loaded)  # with no pass kept
        scores = token_scores(own, chosen, ["position"])
        logits = own.logits(own.states).cpu()
        field = own.field.cpu()
        spans = torch.nn.functional.one_hot(field).float()
        phi = torch.stack([scores[name, "position"] for name in SIX]) @ spans
        distance = relative_change(own.points[:, own.content].flatten(1)).cpu()
        return {"ris": ris(phi, distance, logits).numpy(), "ros": ros(phi, logits).numpy()}

    return timed(work)


def captum(folder):
    import numpy as np
    import torch
    from safetensors.torch import load_file

    from benchmarks.whole_model import Whole

    whole = Whole(folder)
    spans = torch.nn.functional.one_hot(load_file(Path(folder, "tokens"))["field"][0, 1:-1]).float()
    moved = {"ris": lambda x: x[:, 1:-1], "ros": whole}

    def change(new, old):
        return float((new - old).norm() / old.norm())

    def worst(method, own, metric):
        x, *neighbours = whole.points.split(1)
        return max(
            change(whole.scores(method, near) @ spans, own)
            / change(moved[metric](near), moved[metric](x))
            for near in neighbours
            if whole(near).argmax() == whole.target
        )

    def work():
        own = {name: whole.scores(name, whole.points[:1]) @ spans for name in SIX}
        return {metric: np.array([worst(n, own[n], metric) for n in SIX]) for metric in moved}

    return timed(work)


def rows():
    for encoder, name, fields, count in [
        (MINILM, "MiniLM-L3", None, 4),
        (MODERNBERT, "ModernBERT", 12, 3),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            tokens = prepare(folder, encoder, simulated(fields=fields), count)
            own, theirs = measure(ours, folder=folder), measure(captum, peer=True, folder=folder)
        error = largest_error(own.results, theirs.results)
        work = f"RIS and ROS, {name}, {tokens} tokens, {count} neighbours"
        yield Row(work, "Captum", own, theirs, "12", f"within {error:.0e}", error < 1e-2)
