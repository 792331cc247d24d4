#!/usr/bin/env bash
# Makes the recordings of this folder again, in the current folder. Needs a GPU and CuPy.
set -euo pipefail
for variant in serial streams pooled; do
  streamscope record --force --repeat 5 -o "tracking-$variant.json.gz" -- \
    streamscope workload tracking --variant "$variant"
done
