study: components
hypothesis: Position embeddings, layer norm and warm-up each lower the test loss.
include: ../arms/script.yaml

config: {positions: true, norm: true, warmup: 40}
ablate:
  min: test_loss
  worthwhile: 0.02   # nats per character: 2% of the perplexity
  remove: {positions: {positions: false}, norm: {norm: false}, warmup: {warmup: 0}}
parity:
  tolerance: {parameters: 3%, trained: 3%}   # the position table is 2.4% of the model
  waive:
    modules.calls: Removing a component removes its calls.
    optimizer.lr: Warm-up is a change to the rate.
