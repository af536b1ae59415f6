study: default-seed
run: train:trial
arms:
  deep: {config: {variant: deep}}
  plain: {config: {variant: plain}, role: control}
gates:
  helps: deep.correct - plain.correct >= 5pp
parity: {waive: {all: It uses no torch.}}
