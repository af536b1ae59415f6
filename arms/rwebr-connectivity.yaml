# The shared config comes from rwebr-budget-small.yaml or rwebr-budget-paper.yaml.
seeds: [1, 2, 3, 4, 5]   # of the sampler's noise, the shuffle and the random values

steps:
  backbone: {run: "models.rwebr.connectivity:backbone", seeds: [0]}
  encoder:
    run: models.rwebr.connectivity:encoder
    seeds: [0]
    config: {steps: 3000, batch_size: 256, rate: 1e-3, memory_size: 10000, pool: 500, beta: 20}
  predictions:
    run: models.rwebr.connectivity:predictions
    from: backbone
    needs: [encoder]
    seeds: [0]

arms:
  cold: {from: backbone, run: "models.rwebr.connectivity:cold", role: control}
  best_threshold:
    run: models.rwebr.connectivity:thresholds
    needs: [cold]
    role: reference
    seeds: [1]
    select: {max: balanced, by: threshold}

  # Option B noises the retrieved value to timestep `inject` and runs the reverse process.
  oracle_b:
    <<: &warm {from: backbone, run: "models.rwebr.connectivity:warm", needs: [encoder]}
    config: {<<: &b {option: B, inject: 2}, values: gold}
    sweep: {beta: [20, 40, 80, 160]}
  deployable_b:
    <<: *warm
    needs: [encoder, predictions]
    config: {<<: *b, values: predicted, beta: 20}
  deployable_trend:   # read by diagnostics alone, so it is reported even if stage V is not reached
    <<: *warm
    needs: [encoder, predictions]
    config: {<<: *b, values: predicted}
    sweep: {beta: [1, 5, 10, 20]}
  shuffled_b: {<<: *warm, role: control, config: {<<: *b, values: shuffled, beta: 20}}
  uniform_b: {<<: *warm, role: control, config: {<<: *b, values: uniform, beta: 20}}
  normal_b: {<<: *warm, role: control, config: {<<: *b, values: normal, beta: 20}}
  constant_b:
    <<: &constant
      from: backbone
      run: models.rwebr.connectivity:constant
      role: control
      select: {max: balanced, by: constant}
    config: {<<: *b, constants: &grid [-1, -0.75, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1]}

  # Option A descends the last timestep's energy. It draws no noise, so an arm whose stored values
  # are fixed has one seed.
  oracle_a:
    <<: *warm
    seeds: [1]
    config: {<<: &a {option: A, refine_steps: 10}, values: gold}
    sweep: {beta: [20, 40, 80, 160]}
  deployable_a:
    <<: *warm
    needs: [encoder, predictions]
    seeds: [1]
    config: {<<: *a, values: predicted, beta: 20}
  shuffled_a: {<<: *warm, role: control, config: {<<: *a, values: shuffled, beta: 20}}
  uniform_a: {<<: *warm, role: control, config: {<<: *a, values: uniform, beta: 20}}
  normal_a: {<<: *warm, role: control, config: {<<: *a, values: normal, beta: 20}}
  constant_a: {<<: *constant, seeds: [1], config: {<<: *a, constants: *grid}}
