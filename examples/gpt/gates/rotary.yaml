study: rotary
hypothesis: Adding rotary embeddings reaches a given loss sooner, and ends at a lower one.
include: ../arms/script.yaml

config: {eval_every: 5}   # finer than seeds differ in the step at which they reach the loss
arms:
  rotary: {patch: ideas/rotary.diff}
  plain: {role: control}
metrics:
  steps: {curve: val_loss, reach: "<= 2.2"}
claims:
  sooner: {require: rotary.steps < plain.steps, worthwhile: 25}
  lower: {require: rotary.test_loss < plain.test_loss, worthwhile: 0.02}
