name: Test

on: [push, pull_request, workflow_dispatch]

permissions:
  contents: read

jobs:
  # What a fork needs to know: its tests pass, and its agent builds for Lambda. No AWS account is used.
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: make test
      - run: make validate build

  # One test of each of the template's behaviours, for a change outside agent/. Start it with "Run workflow".
  everything:
    if: github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # one test upgrades a stack from an earlier commit
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.13
            3.11
      - run: bash .ci/run
