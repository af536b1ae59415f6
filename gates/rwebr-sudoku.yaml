study: rwebr-sudoku
mechanism: rwebr/sudoku-keys
hypothesis: A contrastive ResNet's keys retrieve solved boards that are good warm starts for a puzzle.
include: ../arms/rwebr-sudoku.yaml
confidence: none   # as registered: the estimates decide

metrics:
  quality_ratio: {ratio: [retrieved, best]}
  chance_ratio: {ratio: [chance, best]}

stages:
  K:   # key quality; the paper stops at this screen
    key-quality: resnet.quality_ratio >= 0.85
    peaked-retrieval: resnet.top_weight >= 0.30

validity:
  full-validation-set: count(resnet.best) == 1000

diagnostics:
  retrieved-agreement: resnet.retrieved
  best-agreement: resnet.best
  ratio-of-random-keys: resnet.chance_ratio
