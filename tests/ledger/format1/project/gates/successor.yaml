study: successor
succeeds: {mechanism: two-modules, because: Sparsity now earns a bonus.}
run: successor:trial
seeds: [1, 2]
arms:
  sparse: {config: {variant: sparse}}
  dense: {config: {variant: dense}, role: control}
gates:
  helps: sparse.score > dense.score
parity: {waive: {all: It uses no torch.}}
