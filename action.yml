name: ablagate check
description: Assert that the ledger verifies and holds the expected verdict for each study.

inputs:
  studies:
    description: Study files or globs, one on each line.
    default: gates/*.yaml
  expect:
    description: The outcome that each must have (advance, close, inconclusive or void).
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
  junit:
    description: Where to write JUnit XML.
    default: ""
  python-version:
    description: The Python that runs ablagate.
    default: "3.11"

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false
    - name: Install ablagate
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/ablagate"
        "$RUNNER_TEMP/ablagate/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Check the verdicts
      shell: bash
      env:
        STUDIES: ${{ inputs.studies }}
        EXPECT: ${{ inputs.expect }}
        SINCE: ${{ inputs.since }}
        SIGNERS: ${{ inputs.signers }}
        ALLOW_AMENDED: ${{ inputs.allow-amended }}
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
        studies=()
        while IFS= read -r pattern; do
          if [ -n "$pattern" ]; then
            mapfile -t -O "${#studies[@]}" studies < <(compgen -G "$pattern" || echo "$pattern")
          fi
        done <<< "$STUDIES"
        "$RUNNER_TEMP/ablagate/bin/ablagate" check "${options[@]}" -- "${studies[@]}"
