study: rwebr-connectivity
mechanism: rwebr/connectivity-warm-start
hypothesis: >-
  Starting from a memory of the model's own predictions keeps balanced accuracy within 2 points of
  a cold sample, in half the passes or fewer.
include: [../arms/rwebr-connectivity.yaml, ../arms/rwebr-budget-small.yaml]
confidence: none   # as registered: the estimates decide
scope: [graphs, recipe]   # the verdict is about one family of graphs and one backbone

metrics:
  quality_ratio: {ratio: [retrieved, best]}
  recall_pos: {ratio: [true_positives, positives]}
  recall_neg: {ratio: [true_negatives, negatives]}
  balanced: (recall_pos + recall_neg) / 2

stages:
  K:   # key quality
    key-quality: encoder.quality_ratio >= 0.85
  M:   # the warm-start mechanism, with true answers in the memory
    oracle-accuracy: oracle_b(beta=20).balanced - cold.balanced >= -2pp
    oracle-speedup: cold.passes / oracle_b(beta=20).passes >= 2
  V:   # stored values: the same memory, holding the model's own cold samples
    deployable-accuracy: deployable_b.balanced - cold.balanced >= -2pp
    deployable-speedup: cold.passes / deployable_b.passes >= 2

validity:
  full-validation-set: {require: count(cold.positives) == 1000, each: seed}

diagnostics:
  # The key screen in full.
  keys-retrieved-agreement: encoder.retrieved
  keys-best-agreement: encoder.best
  keys-top-weight: encoder.top_weight

  # The paper's Table 1.
  cold-balanced: cold.balanced
  cold-recall-pos: cold.recall_pos
  cold-recall-neg: cold.recall_neg
  deployable-b-balanced: deployable_trend(beta=20).balanced
  deployable-b-recall-pos: deployable_trend(beta=20).recall_pos
  deployable-b-recall-neg: deployable_trend(beta=20).recall_neg
  oracle-b-balanced: oracle_b(beta=20).balanced
  oracle-b-recall-pos: oracle_b(beta=20).recall_pos
  oracle-b-recall-neg: oracle_b(beta=20).recall_neg
  oracle-a-balanced: oracle_a(beta=20).balanced
  oracle-a-recall-pos: oracle_a(beta=20).recall_pos
  oracle-a-recall-neg: oracle_a(beta=20).recall_neg
  speedup-a: cold.passes / oracle_a(beta=20).passes
  deployable-b-vs-cold: deployable_trend(beta=20).balanced - cold.balanced
  deployable-a-vs-cold: deployable_a.balanced - cold.balanced

  # The paper's Table 2, option B.
  oracle-b-vs-cold: oracle_b(beta=20).balanced - cold.balanced
  constant-b-vs-cold: constant_b.balanced - cold.balanced
  uniform-b-vs-cold: uniform_b.balanced - cold.balanced
  normal-b-vs-cold: normal_b.balanced - cold.balanced
  shuffled-b-vs-cold: shuffled_b.balanced - cold.balanced
  aligned-b-vs-constant: oracle_b(beta=20).balanced - constant_b.balanced
  aligned-b-vs-shuffled: oracle_b(beta=20).balanced - shuffled_b.balanced

  # The paper's Table 2, option A.
  oracle-a-vs-cold: oracle_a(beta=20).balanced - cold.balanced
  constant-a-vs-cold: constant_a.balanced - cold.balanced
  uniform-a-vs-cold: uniform_a.balanced - cold.balanced
  normal-a-vs-cold: normal_a.balanced - cold.balanced
  shuffled-a-vs-cold: shuffled_a.balanced - cold.balanced
  aligned-a-vs-constant: oracle_a(beta=20).balanced - constant_a.balanced
  aligned-a-vs-shuffled: oracle_a(beta=20).balanced - shuffled_a.balanced

  # The beta trend, against cold. Beta 20 is above.
  deployable-b-beta-1: deployable_trend(beta=1).balanced - cold.balanced
  deployable-b-beta-5: deployable_trend(beta=5).balanced - cold.balanced
  deployable-b-beta-10: deployable_trend(beta=10).balanced - cold.balanced
  oracle-b-beta-40: oracle_b(beta=40).balanced - cold.balanced
  oracle-b-beta-80: oracle_b(beta=80).balanced - cold.balanced
  oracle-b-beta-160: oracle_b(beta=160).balanced - cold.balanced
  oracle-a-beta-40: oracle_a(beta=40).balanced - cold.balanced
  oracle-a-beta-80: oracle_a(beta=80).balanced - cold.balanced
  oracle-a-beta-160: oracle_a(beta=160).balanced - cold.balanced

  # The most that moving the decision threshold gains on one seed's cold samples.
  threshold-gain: best_threshold.balanced - best_threshold(threshold=0).balanced
