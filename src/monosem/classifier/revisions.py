"""Which weights are read: safetensors, at a fixed commit for the models that the scales name."""

import shlex

IMAGENET_VIT = "google/vit-base-patch16-224"
_TINY = ("modernbert", "bert", "roberta", "albert", "distilbert", "vit")
BUILT = [f"tiny-{kind}" for kind in _TINY]  # on the spot, with no download
REVISIONS = {
    "sentence-transformers/paraphrase-MiniLM-L3-v2": "4ca70771034acceecb2e72475f72050fcdde4ddc",
    "answerdotai/ModernBERT-base": "8949b909ec900327062f0ebf497f51aef5e6f0c8",
    "google/bert_uncased_L-2_H-128_A-2": "30b0a37ccaaa32f332884b96992754e246e48c5f",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
    "distilbert/distilbert-base-uncased": "12040accade4e8a0f71eabdb258fecc2e7e948be",
    "albert/albert-base-v2": "8e2f239c5f8a2c0f253781ca60135db913e5c80c",
    IMAGENET_VIT: "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
}
# Without `use_safetensors=False`, transformers asks the hub to open a pull request.
CONVERT = (
    "import sys, transformers as t; old, new = sys.argv[1:]; "
    "kind = getattr(t, (t.AutoConfig.from_pretrained(old).architectures or ['AutoModel'])[0]); "
    "kind.from_pretrained(old, use_safetensors=False).save_pretrained(new); "
    "t.AutoProcessor.from_pretrained(old).save_pretrained(new)"
)


def conversion(name: str) -> str:
    """What to do about a model whose weights are only pickled."""
    return (
        "it has no safetensors weights, and monosem reads no pickle. If you trust the model, "
        "convert it with this command, and name the folder `converted` in its place:\n"
        f'    python -c "{CONVERT}" {shlex.quote(name)} converted'
    )
