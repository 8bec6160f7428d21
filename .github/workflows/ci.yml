name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # the install from a git URL cannot fetch from a shallow clone
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make lint
      - run: make test
      - run: make install-check
      - run: make test-lowest
        if: matrix.python == '3.11'

  laptop:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m pip install '.[test]'
      - run: pedecure --demo "$RUNNER_TEMP/demo"
      # A part of the suite: much of the rest drives the app with fork, signals, resource limits or a shell.
      - run: >-
          python -m pytest -n auto tests/dataset tests/decomposition tests/evaluation tests/features tests/tables
          tests/app/test_apply.py tests/app/test_input_kinds.py tests/test_portability.py tests/test_resources.py

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install Apptainer
        run: |
          sudo add-apt-repository --yes ppa:apptainer/ppa
          sudo apt-get install --yes apptainer
      - run: make container-check
