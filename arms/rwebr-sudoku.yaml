seeds: [0]
config:
  device: cpu
  training_boards: 9000
  validation_boards: 1000
  steps: 3000
  batch_size: 256
  rate: 1e-3
  pool: 500
  beta: 20
arms:
  resnet: {run: "models.rwebr.sudoku:screen_keys"}
