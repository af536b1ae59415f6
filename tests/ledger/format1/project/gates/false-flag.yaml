study: false-flag
command: python script.py --seed {seed} --out {dir} {flags}
results: "{dir}/scores.csv"
seeds: [1, 2]
arms:
  residual: {config: {residual: true}}
  plain: {config: {residual: false}, role: control}
gates:
  helps: residual.score - plain.score >= 2
parity: {waive: {all: It uses no torch.}}
