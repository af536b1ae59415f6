study: ceer-pilot
mechanism: ceer/energy-transition
hypothesis: Descending a learned evidence energy composes better than a recurrent update.
include: ../arms/ceer.yaml
confidence: none   # as registered: the estimates decide

metrics:
  accuracy: {mean: correct, macro: [family, depth]}
  shared_head_accuracy: {mean: shared_head_correct, macro: [family, depth]}

gates:
  beats-recurrent: energy.accuracy - recurrent.accuracy >= 5pp
  every-family: {require: energy.accuracy > recurrent.accuracy, each: family}
  lowers-energy: energy.energy_drop > 0
  needs-evidence: energy.accuracy - shuffled.accuracy >= 3pp
  needs-gradient: energy.accuracy - no_gradient.accuracy >= 3pp

validity:
  full-cohorts: {require: count(energy.correct) == 1024, each: [family, depth, seed]}

diagnostics:
  # Did either arm learn more than "the answer is not among the outcomes shown"?
  elimination: elimination.accuracy
  over-elimination: energy.accuracy - elimination.accuracy
  recurrent-over-elimination: recurrent.accuracy - elimination.accuracy
  # The query answered by the head that the energy is made of, in place of the reader.
  shared-head-energy: energy.shared_head_accuracy
  shared-head-recurrent: recurrent.shared_head_accuracy
  # If these fall too, lowers-energy says little.
  energy-drop-shuffled: shuffled.energy_drop
  energy-drop-recurrent: recurrent.energy_drop
