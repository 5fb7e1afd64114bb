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
  checked: 50
faithfulness: {subsets_elsewhere: 48}
optimizer: {width: 128, heads: 4, layers: 2, steps: 200, batch_size: 64, learning_rate: 2.0e-4, checks: 20, umap: {neighbours: 15}, diffusion: {sampling_steps: 20, levels: 3}}
feo: {people: 1200, queries: 48000, queries_elsewhere: 48000, steps: 800, shapley_patients: 50}
notes: {queries: 48000, passes: 2000, patients: 50}
checks: {intervals: 16}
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
images:
  size: 224
  train: 200000
  validation: 100
  test: 2000
  sets: 100
  tuning: {epochs: 5, batch_size: 32, learning_rate: 5.0e-5, checks: 10}
  sae: {expansion: 64, steps: 6000, batch_size: 4096, warm_up: 200, dead_after: 200, l1: [2.0e-6, 1.0e-5], learning_rates: [4.0e-4, 9.0e-4], buffer: 512}
  gate: {layers: [2, 3, 4, 5, 6, 7, 8, 9, 10]}
