import pytest
import torch
from pictures import toy_vision

from monosem.core.game import log_odds
from monosem.images.maps import Subject, presence_map


@pytest.mark.parametrize("kind", ["vit", "clip", "clip-classifier"])
def test_a_patchs_score_is_the_slope_of_reading_it_more(kind, tmp_path):
    classifier = toy_vision(tmp_path, kind)[2].double()
    pixels = torch.rand(3, 40, 40, generator=torch.Generator().manual_seed(0)).double()
    found, target = (
        presence_map(Subject(classifier, pixels, {}, 0)),
        classifier(pixels[None]).argmax(),
    )

    def odds(patch, weight):
        """By the blocks' own attention mask, which is added to their logits."""
        m = torch.ones(1, 1 + len(found), dtype=torch.float64)
        m[0, 1 + patch] = weight
        mask, hooks = m.log()[:, None, None], []
        for module in classifier.modules():
            if hasattr(module, "q_proj"):
                given = lambda _, x, named: (x[:1], named | {"attention_mask": mask})  # noqa: E731
                hooks.append(module.register_forward_pre_hook(given, with_kwargs=True))
        logits = classifier(pixels[None], m[:, 1:])[0]
        for hook in hooks:
            hook.remove()
        return float(log_odds(logits, int(target)))

    expected = [(odds(patch, 1.001) - odds(patch, 0.999)) / 0.002 for patch in (0, 7, 24)]
    assert min(map(abs, expected)) > 1e-5
    assert found[[0, 7, 24]].tolist() == pytest.approx(expected, rel=1e-3)
