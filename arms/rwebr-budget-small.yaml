# The shared config of the connectivity study, with a backbone that trains in minutes on one core.
config:
  device: cpu
  graphs: nearest            # or erdos_renyi
  validation_graphs: 1000
  validation_seed: 20260420
  recipe:
    batch_size: 16
    denoising_steps: 3600
    denoising_rate: 1e-2
    full_steps: 3600
    full_rate: 4e-3
    warmup_steps: 50
    decay_share: 0.3
    average: mean
    negative_weight: 1       # 4 is the paper's class-weighted retraining
