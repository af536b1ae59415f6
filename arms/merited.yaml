# Shared by gates/merited-depth.yaml and gates/merited-stop.yaml; each runs only the arms it reads.
# The model is an energy head over frozen GPT-2, not the paper's 191M-parameter transformer.

# A seed draws the memory, the activation noise and the controls. The head is trained once.
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]

config:
  backbone: openai-community/gpt2
  revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e
  start: warm  # The head that starts as the backbone.

steps:
  # From the Hugging Face hub, or from the folder in MERITED_DATA. `sha256` pins the content of the
  # splits in use. ARC is by Clark et al. and OpenBookQA by Mihaylov et al. (both Ai2, 2018).
  questions:
    run: models.merited.questions:draw
    seeds: [0]
    config:
      tasks:
        arc_easy:
          hub: allenai/ai2_arc
          subset: ARC-Easy
          sha256: a7f129f2425304ff6cd16185fcac73e88d6e8e0e8a5bf6ce2d27e1248206cc27
          lettered: false
          training: {split: train, count: 1120}
          memory: {split: validation, count: 100}
          selection: {split: validation, count: 200}
          test: {split: test, count: 500}
        openbookqa:
          hub: allenai/openbookqa
          subset: main
          sha256: 3b253ebe8f330944535e79084b38ab5326dcc8613fd752db1d58ca761eec585a
          lettered: true
          memory: {split: validation, count: 100}
          selection: {split: validation, count: 200}
          test: {split: test, count: 500}
  heads:
    run: models.merited.steps:train
    seeds: [0]
    needs: [questions]
    config:
      head: {width: 128, heads: 4}
      learning_rate: {warm: 0.001, cold: 0.003}
      batch_size: 16
  trajectories:
    run: models.merited.steps:think
    seeds: [0]
    needs: [questions, heads]

arms:
  depth: &merited
    run: models.merited.arms:merited
    needs: [trajectories]
    config: &policy
      policy: depth
      memory_size: 20
      shuffle: false
      # 5 x 6 x 5 x 3 = 450 settings, swept inside the trial for each task.
      energy_weight: [0.1, 0.3, 0.5, 0.7, 0.9]
      mismatch_penalty: [1, 2, 5, 10, 20, 50]
      noise: [0, 0.05, 0.1, 0.25, 0.5]
      temperature: [0.1, 0.35, 1]
  stop:
    <<: *merited
    config: {<<: *policy, policy: stop}

  # The same tuning, on a memory whose outcomes belong to other questions.
  depth_shuffled: {from: depth, role: control, config: {shuffle: true}}
  stop_shuffled: {from: stop, role: control, config: {shuffle: true}}

  # The policy's own depths, dealt to the questions at random.
  depth_random: {from: depth, role: control, run: "models.merited.arms:random_depth"}
  stop_random: {from: stop, role: control, run: "models.merited.arms:random_depth"}

  # Chosen on the test questions, which can only make the gate harder.
  static: &static
    run: models.merited.arms:static
    role: control
    needs: [trajectories]
    sweep: {depth: [1, 2, 4, 8, 10]}
    select: {max: accuracy}

  # A head that does not start as GPT-2: it shows how much of the accuracy is inherited.
  cold:
    <<: *static
    role: reference
    seeds: [1]
    config: {start: cold}

  # The paper's way of choosing a setting, to measure how much it inflates.
  depth_tuned_on_test:
    <<: *merited
    run: models.merited.arms:tuned_on_test
    role: reference
  stop_tuned_on_test:
    <<: *merited
    run: models.merited.arms:tuned_on_test
    role: reference
    config: {<<: *policy, policy: stop}

  gpt2: &yardstick
    run: models.merited.arms:backbone
    role: reference
    seeds: [1]
    needs: [trajectories]
  cogrouter:
    <<: *yardstick
    run: models.merited.arms:margin_router
    config: {thresholds: [0.25, 0.5, 1.0, 2.0, 4.0]}
    select: {max: selection_accuracy, by: threshold}
  depth_oracle:
    <<: *yardstick
    run: models.merited.arms:oracle
    config: {policy: depth}
  stop_oracle:
    <<: *yardstick
    run: models.merited.arms:oracle
    config: {policy: stop}

metrics:
  accuracy: {mean: correct, macro: task, where: {split: test}}
  selection_accuracy: {mean: correct, macro: task, where: {split: selection}}

# The harness cannot see into PyIBL or NumPy. It still checks `config` and `items`.
parity:
  waive:
    all: >-
      No arm trains or runs the model: all read the same saved trajectories.
      Their thinking steps differ by design, and `saves-compute` gates them.
    frozen: No arm loads any weights.
