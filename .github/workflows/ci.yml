name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last is `python3`; the first runs the table tests on the newest jax.
          python-version: |
            3.12
            3.11
      - run: sudo apt-get update && sudo apt-get install -y graphviz
      - run: .ci/run
