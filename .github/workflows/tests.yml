# All the tests on each kind of machine, with the oldest Python and the newest, and the comparison
# with stock Numba. The other checks are in .ci/run.
name: Tests

on: [push, pull_request]

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
        python: ["3.11", "3.15"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - run: git config --global core.autocrlf false # test the files as they were committed
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install . && python -m reweigh demo
      - run: python -m pip install ".[test]" && python -m pytest
      - run: python -m pytest -m slow
      - run: python .ci/parity plain
