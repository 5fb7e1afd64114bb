# Every notebook in a few minutes, with no download. The results mean nothing.
classifier: {encoder: tiny-modernbert, epochs: 1, min_steps: 60, learning_rate: 3.0e-3, checks: 3}
sae: {expansion: 4, k: 8, tokens: 10000, held_out_tokens: 5000, steps: 100, batch_size: 256, learning_rate: 1.0e-2}
attribution: {steps: 3, samples: 2, baselines: 2, neighbours: 2}
patients:
  binary: {iid: 6, ood: 3, optimizer: 3}
  other: {iid: 3, ood: 2, optimizer: 2}
  checked: 3
faithfulness: {subsets: 8, subsets_elsewhere: 6, donors: 2}
optimizer: {width: 16, steps: 12, batch_size: 4, checks: 4}
feo: {people: 48, queries: 400, queries_elsewhere: 200, steps: 30, batch_size: 24, shapley_patients: 3, permutations: 2}
notes: {queries: 200, passes: 16, patients: 3}
checks: {intervals: 3}
audit: {tokenizer: tiny-modernbert}
comparison: {encoders: [tiny-bert]}
adaptation: {shots: [2], steps: 4}
variants:
  base: {expansion: 2, k: 8, tokens: 3000, held_out_tokens: 3000, steps: 40, batch_size: 128, learning_rate: 1.0e-2}
  sparsities: [4]
  expansions: [4]
sweeps: {learning_rates: [2.0e-2], lambdas: [[0.3, 0.2, 0.25, 0.25]], umap_batches: [1, 4, 10]}
maps: {epochs: 20}
images:
  model: tiny-vit
  size: 48
  train: 32
  validation: 5
  test: 6
  sets: 8
  features: 1
  tuning: {min_steps: 30, learning_rate: 3.0e-3, checks: 3}
  sae: {steps: 20, batch_size: 64, warm_up: 4, dead_after: 4, learning_rates: [1.0e-2]}
  gate: {layers: [0, 1, 2], paper_layers: [1, 2], bases: [2, 5], second_bases: [2]}
