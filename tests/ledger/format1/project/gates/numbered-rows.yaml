study: numbered-rows
command: python script.py --seed {seed} --out {dir} --width {width}
results: "{dir}/scores.csv"
seeds: [1, 2]
arms:
  wide: {config: {width: 2}}
  narrow: {config: {width: 1}, role: control}
gates:
  helps: wide.score - narrow.score >= 0.5
parity: {waive: {all: It uses no torch.}}
