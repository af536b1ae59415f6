study: inconclusive
run: train:trial
seeds: [1, 2]
arms:
  tall: {config: {variant: tall}}
  plain: {config: {variant: plain}, role: control}
gates:
  helps: {require: tall.correct - plain.correct >= 5pp, confidence: 95%}
parity: {waive: {all: It uses no torch.}}
