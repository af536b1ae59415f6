study: listed-seeds
run: train:trial
seeds: [1, 2]
arms:
  gated: {config: {variant: gated}}
  plain: {config: {variant: plain}, role: control}
gates:
  helps: gated.correct - plain.correct >= 45pp
parity: {waive: {all: It uses no torch.}}
