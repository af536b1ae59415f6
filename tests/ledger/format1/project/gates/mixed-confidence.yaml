study: mixed-confidence
run: train:trial
seeds: [1, 2, 3]
arms:
  wide: {config: {variant: wide}}
  plain: {config: {variant: plain}, role: control}
gates:
  helps: {require: wide.correct - plain.correct >= 20pp, confidence: 95%}
  learns: wide.correct >= 25%
  no-worse: wide.correct >= plain.correct
parity: {waive: {all: It uses no torch.}}
