name: Checks

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - name: Install Wine
        run: sudo apt-get update -q && sudo apt-get install -y -q --no-install-recommends wine wine64
      - run: bash .ci/run
      - if: github.event_name == 'workflow_dispatch'
        run: bash .ci/release

  windows:
    runs-on: windows-latest
    timeout-minutes: 45
    defaults:
      run:
        shell: cmd
    steps:
      - uses: actions/checkout@v4
      - name: The README's two commands
        run: |
          py -m venv .venv && .venv\Scripts\pip install -q . && .venv\Scripts\tfrecord-lite convert examples/sample.h5 -o out/sample --overwrite && .venv\Scripts\tfrecord-lite inspect out/sample
          if errorlevel 1 exit 1
          py -m venv .venv && .venv\Scripts\pip install -q -e ".[test,images,parquet]" && .venv\Scripts\pytest -q -n auto -m quick
      - name: The other tests that need no more packages
        run: .venv\Scripts\pytest -q -n auto -m "not quick"

  macos:
    runs-on: macos-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - name: The README's two commands
        run: |
          python3 -m venv .venv && .venv/bin/pip install -q . && .venv/bin/tfrecord-lite convert examples/sample.h5 -o out/sample --overwrite && .venv/bin/tfrecord-lite inspect out/sample || exit 1
          python3 -m venv .venv && .venv/bin/pip install -q -e ".[test,images,parquet]" && .venv/bin/pytest -q -n auto -m quick
      - name: The other tests that need no more packages
        run: .venv/bin/pytest -q -n auto -m "not quick"
