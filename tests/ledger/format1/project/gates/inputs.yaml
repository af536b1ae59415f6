study: inputs
run: lookup:trial
inputs: [data/words.txt]
seeds: [1]
arms:
  long: {config: {longest: 6}}
  short: {config: {longest: 2}, role: control}
gates:
  helps: long.known - short.known >= 10pp
parity: {waive: {all: It uses no torch.}}
