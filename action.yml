name: ablagate check
description: >-
  Assert that the ledger verifies and holds the expected verdict for each study, or
  compare a change with its base.

inputs:
  studies:
    description: Study files or globs, one on each line.
    default: gates/*.yaml
  expect:
    description: The outcome that each must have (advance, close, inconclusive, void or recorded).
    default: advance
  since:
    description: >-
      A git ref. The ledger must only have grown since, and its signers are the trusted ones.
      On a pull request this is the base commit.
    default: ${{ github.event.pull_request.base.sha }}
  signers:
    description: A file of trusted keys, in place of ledger/signers.
    default: ""
  allow-amended:
    description: Accept an advance whose gates, metrics or seeds were amended.
    default: "false"
  accept:
    description: The studies for which to accept that, one on each line.
    default: ""
  junit:
    description: Where to write JUnit XML.
    default: ""
  compare:
    description: >-
      The arguments of `ablagate compare`, one on each line. It runs in place of the check, in the
      job's own Python, which must have what the training script needs.
    default: ""
  python-version:
    description: The Python that runs ablagate.
    default: "3.11"

runs:
  using: composite
  steps:
    - name: Install ablagate beside the training code
      if: inputs.compare != ''
      shell: bash
      run: python -I -m pip install --quiet "$GITHUB_ACTION_PATH"
    - name: Compare the change
      if: inputs.compare != ''
      shell: bash
      env:
        ARGUMENTS: ${{ inputs.compare }}
      run: |
        arguments=()
        while IFS= read -r argument; do
          if [ -n "$argument" ]; then arguments+=("$argument"); fi
        done <<< "$ARGUMENTS"
        # The change's own code runs here, so it signs with a key that is trusted nowhere else.
        export ABLAGATE_KEY="$RUNNER_TEMP/ablagate-key"
        python -P -m ablagate trust
        python -P -m ablagate compare "${arguments[@]}"
    - id: python
      if: inputs.compare == ''
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false
    - name: Install ablagate
      if: inputs.compare == ''
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/ablagate"
        "$RUNNER_TEMP/ablagate/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Check the verdicts
      if: inputs.compare == ''
      shell: bash
      env:
        STUDIES: ${{ inputs.studies }}
        EXPECT: ${{ inputs.expect }}
        SINCE: ${{ inputs.since }}
        SIGNERS: ${{ inputs.signers }}
        ALLOW_AMENDED: ${{ inputs.allow-amended }}
        ACCEPT: ${{ inputs.accept }}
        JUNIT: ${{ inputs.junit }}
      run: |
        options=(--expect "$EXPECT")
        if [ -n "$SINCE" ]; then
          git rev-parse --quiet --verify --end-of-options "$SINCE^{commit}" > /dev/null ||
            git fetch --quiet --depth=1 --end-of-options origin "$SINCE"
          options+=(--since "$SINCE")
        fi
        if [ -n "$SIGNERS" ]; then options+=(--signers "$SIGNERS"); fi
        if [ -n "$JUNIT" ]; then options+=(--junit "$JUNIT"); fi
        if [ "$ALLOW_AMENDED" = true ]; then options+=(--allow-amended); fi
        while IFS= read -r study; do
          if [ -n "$study" ]; then options+=(--accept "$study"); fi
        done <<< "$ACCEPT"
        studies=()
        while IFS= read -r pattern; do
          if [ -n "$pattern" ]; then
            while IFS= read -r study; do
              studies+=("$study")
            done < <(compgen -G "$pattern" || echo "$pattern")
          fi
        done <<< "$STUDIES"
        "$RUNNER_TEMP/ablagate/bin/ablagate" check "${options[@]}" -- "${studies[@]}"
