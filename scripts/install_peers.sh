#!/bin/sh
# Install the optimizers that benchmarks/quality/compare.py compares with, into a new environment named as the argument.
#
# They are scored by see-local's own metrics, and KNNFewShot takes its embedder, so it is installed too.
set -eu
"${PYTHON:-python3}" -m venv "$1"
"$1/bin/pip" install --quiet 'dspy[optuna]==3.4.1' gepa==0.1.4 promptolution==2.3.0 torch==2.13.0 --editable .
