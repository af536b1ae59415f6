study: pcdl-pilot
mechanism: ceer/determining-law
hypothesis: One law, fitted to the evidence and applied to the query, beats a dense reader.
succeeds:
  mechanism: ceer/energy-transition
  because: >-
    CEER's consequence head fitted the evidence but could not answer an unseen probe. Here one
    probe-conditioned law must do both, with no slots, rounds or separate reader.
include: ../arms/pcdl.yaml
confidence: none   # as registered: the estimates decide

metrics:
  accuracy: {mean: correct, macro: [family, depth]}

gates:
  beats-dense: law.accuracy - dense.accuracy >= 5pp
  every-family: {require: law.accuracy > dense.accuracy, each: family}
  learns-induction: {require: law.accuracy > 15%, where: {family: induction}}
  needs-evidence: law.accuracy - shuffled.accuracy >= 5pp
  needs-own-law: law.accuracy - swapped.accuracy >= 5pp

validity:
  full-cohorts: {require: count(law.correct) == 1024, each: [family, depth, seed]}

diagnostics:
  evidence-fitted: law.evidence_fitted
  elimination: elimination.accuracy
  dense-over-elimination: dense.accuracy - elimination.accuracy
