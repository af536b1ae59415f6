study: five-arm
mechanism: five-arm/warm-start         # what a miss would close, for good
hypothesis: A retrieved start matches a cold one in half the steps, because it fits the query.

run: five_arm:trial                    # the function `trial` in five_arm.py
seeds: [1, 2, 3, 4, 5]
config: {queries: 500, steps: 30}

steps:
  memory: {run: "five_arm:fill_memory", config: {size: 2000, steps: &cold_steps 120}}

arms:                                  # the harness checks that the five warm arms do equal work
  oracle:   {needs: [memory], config: {values: truths}}                  # true answers
  aligned:  {needs: [memory], config: {values: own}}                     # the solver's own answers
  shuffled: {needs: [memory], config: {values: shuffled}, role: control} # true, under wrong keys
  random:   {needs: [memory], config: {values: random}, role: control}   # noise
  constant:                                                              # the best of these
    needs: [memory]
    config: {values: constant}
    role: control
    sweep: {constant: [0, 0.25, 0.5, 0.75, 1]}
    select: {max: score}
  cold: {config: {values: none, steps: *cold_steps}, role: reference}    # no memory, more steps

stages:                                # the verdict names the first stage that blocks
  mechanism:                           # with perfect values, does the gain come from retrieval?
    not-the-prior:      oracle.score - constant.score >= 5pp
    not-the-noise:      oracle.score - random.score >= 5pp
    needs-alignment:    oracle.score - shuffled.score >= 5pp
    oracle-keeps-score: oracle.score - cold.score >= -2pp
  stored-values:                       # are the values that you can really store good enough?
    keeps-score:        aligned.score - cold.score >= -2pp
    saves-steps:        {require: cold.steps / aligned.steps >= 2, each: seed}

diagnostics:
  cost-of-own-values: oracle.score - aligned.score
