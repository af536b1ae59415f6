# The shared config of the connectivity study at the paper's budget, for one CUDA device.
# To use it, include it from gates/rwebr-connectivity.yaml in place of rwebr-budget-small.yaml.
resources: {gpus: 1}
config:
  device: cuda
  graphs: nearest            # or erdos_renyi
  validation_graphs: 1000
  validation_seed: 20260420
  recipe:
    batch_size: 512
    denoising_steps: 0
    denoising_rate: 0
    full_steps: 30000
    full_rate: 1e-4
    warmup_steps: 0
    decay_share: 0
    average: ema
    negative_weight: 1       # 4 is the paper's class-weighted retraining
