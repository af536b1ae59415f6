# Both trained arms execute the law and the dense reader, and answer with one.
run: models.ceer.pcdl:trial
seeds: [41]
config: {updates: 1000, batch_size: 256, intervention: none}

arms:
  law:      {config: {reader: law}}
  dense:    {config: {reader: dense}, role: control}
  shuffled: {from: law, run: "models.ceer.pcdl:intervene", config: {intervention: shuffle}}
  swapped:  {from: law, run: "models.ceer.pcdl:intervene", config: {intervention: swap_laws}}
  # Guesses among the labels that the evidence does not show, and learns nothing.
  elimination: {run: "models.ceer:eliminate", role: reference}

parity:
  waive:
    backward: The law arm's loss never reaches the dense reader; the claim is forward parity.
    trained: The control trains the dense reader as well as the law, through the evidence loss.
