study: merited-depth
mechanism: merited/depth-choice
hypothesis: >-
  Choosing each question's thinking depth from 20 remembered questions is more accurate than
  the best static depth of an energy head over frozen GPT-2, and spends fewer steps than depth 10.
include: ../arms/merited.yaml
scope: [backbone]

gates:
  # One point is under half of the 2.6 that the paper's task figures give.
  beats-static:
    require: depth.accuracy - static.accuracy >= 1pp
    confidence: 95%
  # The same margin: a gate of `> 0` would stay inconclusive on a policy that does nothing.
  beats-random:
    require: depth.accuracy - depth_random.accuracy >= 1pp
    confidence: 95%
  needs-memory:
    require: depth.accuracy - depth_shuffled.accuracy >= 1pp
    confidence: 95%
  # The paper reports 32% less time than depth 10. Steps that generate a state count here.
  saves-compute:
    require: depth.steps / static(depth=10).steps <= 75%
    confidence: 95%

validity:
  # If even an oracle could not pass, a miss would say nothing about the policy.
  room-to-win: depth_oracle.accuracy - static.accuracy >= 1pp
  same-mean-depth: {require: depth.reached == depth_random.reached, each: [task, seed]}
  every-question: {require: count(depth.correct) == 500, each: [task, seed]}

diagnostics:
  inflation-by-tuning-on-test: depth_tuned_on_test.accuracy - depth.accuracy
  inflated-gain-over-static: depth_tuned_on_test.accuracy - static.accuracy
  gain-over-gpt2: depth.accuracy - gpt2.accuracy
  gain-over-cogrouter: depth.accuracy - cogrouter.accuracy
  policy: {value: depth.accuracy, each: task}
  mean-depth: {value: depth.reached, each: task}
  tuned-on-test: {value: depth_tuned_on_test.accuracy, each: task}
  best-static: {value: static.accuracy, each: task}
  oracle: {value: depth_oracle.accuracy, each: task}
  gpt2: {value: gpt2.accuracy, each: task}
  cogrouter: {value: cogrouter.accuracy, each: task}
  best-cold-static: {value: cold.accuracy, each: task}
  depth-1: static(depth=1).accuracy
  depth-2: static(depth=2).accuracy
  depth-4: static(depth=4).accuracy
  depth-8: static(depth=8).accuracy
  depth-10: static(depth=10).accuracy
