study: registered-only
run: train:trial
arms:
  later: {config: {variant: later}}
  plain: {config: {variant: plain}, role: control}
gates:
  helps: later.correct - plain.correct >= 45pp
parity: {waive: {all: It uses no torch.}}
