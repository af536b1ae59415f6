# Both trained arms execute both transitions in every round, and keep one.
run: models.ceer:trial
seeds: [37]
config: {updates: 1000, batch_size: 256, rounds: 4, intervention: none}

arms:
  energy:      {config: {transition: energy}}
  recurrent:   {config: {transition: recurrent}, role: control}
  shuffled:    {from: energy, run: "models.ceer:intervene", config: {intervention: shuffle}}
  no_gradient: {from: energy, run: "models.ceer:intervene", config: {intervention: zero_gradient}}
  # Guesses among the labels that the evidence does not show, and learns nothing.
  elimination: {run: "models.ceer:eliminate", role: reference}

parity:
  waive:
    backward: The discarded transition gets no gradient; the claim is forward parity.
    trained: The discarded transition never trains, so the control trains twice the parameters.
