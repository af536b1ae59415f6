study: merited-stop
mechanism: merited/optimal-stopping
hypothesis: >-
  Deciding after each step whether to stop, from 20 remembered questions, is more accurate than
  the best static depth of an energy head over frozen GPT-2, and spends fewer steps than depth 10.
include: ../arms/merited.yaml
scope: [backbone]

gates:
  # One point is under half of the 2.1 that the paper's task figures give.
  beats-static:
    require: stop.accuracy - static.accuracy >= 1pp
    confidence: 95%
  # The same margin: a gate of `> 0` would stay inconclusive on a policy that does nothing.
  beats-random:
    require: stop.accuracy - stop_random.accuracy >= 1pp
    confidence: 95%
  needs-memory:
    require: stop.accuracy - stop_shuffled.accuracy >= 1pp
    confidence: 95%
  # The paper reports 76% less time than depth 10. Steps that generate a state count here.
  saves-compute:
    require: stop.steps / static(depth=10).steps <= 50%
    confidence: 95%

validity:
  # If even an oracle could not pass, a miss would say nothing about the policy.
  room-to-win: stop_oracle.accuracy - static.accuracy >= 1pp
  same-mean-depth: {require: stop.reached == stop_random.reached, each: [task, seed]}
  every-question: {require: count(stop.correct) == 500, each: [task, seed]}

diagnostics:
  inflation-by-tuning-on-test: stop_tuned_on_test.accuracy - stop.accuracy
  inflated-gain-over-static: stop_tuned_on_test.accuracy - static.accuracy
  gain-over-gpt2: stop.accuracy - gpt2.accuracy
  gain-over-cogrouter: stop.accuracy - cogrouter.accuracy
  policy: {value: stop.accuracy, each: task}
  mean-depth: {value: stop.reached, each: task}
  tuned-on-test: {value: stop_tuned_on_test.accuracy, each: task}
  best-static: {value: static.accuracy, each: task}
  oracle: {value: stop_oracle.accuracy, each: task}
