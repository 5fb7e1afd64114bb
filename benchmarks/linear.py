"""The encoder's forward pass with `nn.Linear`, against the same product as a convolution."""

import timeit

import torch
from transformers import BertConfig, BertModel

from monosem.classifier.linear import convolve_linears

SHAPES = {
    "MiniLM-L3, 20 records of 100 tokens": (384, 3, (20, 100)),
    "BERT-base, 4 records of 512 tokens": (768, 12, (4, 512)),
}

torch.set_grad_enabled(False)
for label, (width, layers, batch) in SHAPES.items():
    config = BertConfig(hidden_size=width, num_hidden_layers=layers, intermediate_size=4 * width)
    model, ids = BertModel(config).eval(), torch.randint(1000, batch)
    seconds, states = [], []
    for _ in ("as it is", "convolved"):
        states.append(model(ids).last_hidden_state)
        seconds.append(min(timeit.repeat(lambda m=model, x=ids: m(x), number=1, repeat=4)))
        convolve_linears(model)
    torch.testing.assert_close(*states, atol=1e-4, rtol=0)
    print(f"{label}: {seconds[0] / seconds[1]:.2f}x as fast as nn.Linear")
