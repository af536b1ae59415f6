# How every study runs train.py and reads what it prints.
command: python train.py --seed {seed} {flags}
flags: {booleans: negate}
results:
  stdout: 'step (?P<step>\d+) val (?P<val_loss>\S+)(?: test (?P<test_loss>\S+))?'
  step: step
