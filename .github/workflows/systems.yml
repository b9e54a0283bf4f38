# Install the wheel on each system, and run the library, `learn`, a course and a build.
name: Systems

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          path: project
      - uses: actions/setup-python@v7
        with:
          python-version-file: project/.python-version
      - uses: actions/setup-node@v7
        with:
          node-version-file: project/.node-version
      - name: Install the wheel
        run: |
          python -m pip wheel --no-deps --wheel-dir dist ./project
          python -m pip install --constraint project/requirements.txt dist/*.whl
      - name: Run the library
        run: |
          python -c "import shutil, pkteach; shutil.copy(pkteach.data.path('indometacin'), 'own.csv')"
          python -c "import pkteach; pkteach.explorers.show('moments')"
          pkteach compare own.csv --report own.html --replicates 19
          pkteach study own.csv --replicates 100 --seed 1
      - name: Add the extras
        run: |
          wheel=$(echo dist/*.whl)
          python -m pip install --constraint project/requirements.txt "${wheel}[all]"
      - name: Write the notebooks
        run: |
          pkteach learn notebooks
          test -f notebooks/assignments/moments.ipynb
      # Grading needs Linux's sandbox, so it is left to test.yml.
      - name: Run a course
        run: |
          printf 'Student ID,First name,Last name\ns1,Student,One\n' > roster.csv
          pkteach course init pk101 --roster roster.csv
          cd pk101
          pkteach course release moments
          cp release/moments/moments.ipynb submission.ipynb
          pkteach course collect moments submission.ipynb --student s1
          pkteach course export
          grep -q s1 export/grades.csv
      - name: Build the chapter that runs commands
        run: |
          pkteach book site --only 15-own-data
          grep -q "σ²" site/chapters/15-own-data.html
