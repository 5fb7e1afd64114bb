# The paper's encoder and sizes (B.3, Tables 2-5), for a GPU. The paper gives no sizes for
# fine-tuning, k, the methods or the optimizer's network: those are monosem's.
repeats: 3
records: {wording: full}
classifier: {encoder: answerdotai/ModernBERT-base, epochs: 5, learning_rate: 5.0e-5, checks: 10}
sae: {expansion: 32, tokens: 200000, held_out_tokens: 200000, steps: 6000, batch_size: 4096, learning_rate: 5.0e-5}
attribution: {steps: 20, samples: 5}
patients:
  binary: {iid: 200, ood: 50, optimizer: 64}
  other: {iid: 100, ood: 50, optimizer: 43}
faithfulness: {subsets_elsewhere: 48}
optimizer: {width: 128, heads: 4, layers: 2, steps: 200, batch_size: 64, learning_rate: 2.0e-4, checks: 20, umap: {neighbours: 15}, diffusion: {sampling_steps: 20, levels: 3}}
comparison:
  wording: compact
  encoders:
    - google-bert/bert-base-uncased
    - FacebookAI/roberta-base
    - distilbert/distilbert-base-uncased
    - albert/albert-base-v2
    - dmis-lab/biobert-v1.1
adaptation: {shots: [1, 5, 10], steps: 100}
variants:
  base: {expansion: 32, tokens: 200000, held_out_tokens: 200000, steps: 6000, batch_size: 4096, learning_rate: 5.0e-5}
  expansions: [16, 64]
sweeps: {learning_rates: [2.0e-2, 2.0e-3, 2.0e-4, 2.0e-5], umap_batches: [4, 10]}
maps: {epochs: 200}
