study: starter
mechanism: starter/skip-connections    # what a miss would close, for good
hypothesis: Skip connections let a deep, narrow network learn what it otherwise cannot.

run: starter:trial                     # the function `trial` in starter.py
config: {depth: 12, updates: 200, lr: 3e-3}

arms:                                  # config is the only way in which they may differ
  residual: {config: {skip: true}}
  plain:    {config: {skip: false}, role: control}
  cut:      {from: residual, config: {skip: false}}   # its trained weights, without the skips

metrics:
  accuracy: {mean: correct}

gates:                                 # signed first; seeds then run until 95% bounds decide
  beats-plain: {require: residual.accuracy > plain.accuracy, worthwhile: 5pp}
  every-ring:  {require: residual.accuracy > plain.accuracy, each: ring}
  needs-skips: residual.accuracy - cut.accuracy >= 10pp
