# Every notebook in a few minutes, with no download. The results mean nothing.
classifier: {encoder: tiny-modernbert, epochs: 1, min_steps: 60, learning_rate: 3.0e-3, checks: 3}
sae: {expansion: 4, k: 8, tokens: 10000, held_out_tokens: 5000, steps: 100, batch_size: 256, learning_rate: 1.0e-2}
attribution: {steps: 3, samples: 2, baselines: 2, neighbours: 2}
patients:
  binary: {iid: 6, ood: 3, optimizer: 3}
  other: {iid: 3, ood: 2, optimizer: 2}
faithfulness: {subsets: 8, subsets_elsewhere: 6, donors: 2}
optimizer: {width: 16, steps: 12, batch_size: 4, checks: 4}
comparison: {encoders: [tiny-bert]}
adaptation: {shots: [2], steps: 4}
variants:
  base: {expansion: 2, k: 8, tokens: 3000, held_out_tokens: 3000, steps: 40, batch_size: 128, learning_rate: 1.0e-2}
  sparsities: [4]
  expansions: [4]
sweeps: {learning_rates: [2.0e-2], lambdas: [[0.3, 0.2, 0.25, 0.25]], umap_batches: [1, 4, 10]}
maps: {epochs: 20}
