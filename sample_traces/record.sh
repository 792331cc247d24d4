#!/usr/bin/env bash
# Makes the recordings of this folder again, in the current folder. Needs a GPU, CuPy, PyAV, Transformers and nvcc.
# Arguments choose parts, as in `record.sh nosync thrust`. THRUST_NOSYNC names an example already built.
set -euo pipefail
here=$(dirname "$(realpath "$0")")

tracking() {
  for variant in serial streams pooled; do
    streamscope record --force --repeat 5 -o "tracking-$variant.json.gz" -- \
      streamscope workload tracking --variant "$variant"
  done
  for variant in serial streams; do
    streamscope check --force -o "tracking-$variant.check.json" -- \
      streamscope workload tracking --variant "$variant"
  done
}

three_ways() {
  local folder=$1 program=$2
  streamscope ab --force --metrics - --repeat 5 --warmup 0 -o "$folder" \
    --name sync --name nosync --name final-sync "$program sync" "$program nosync" "$program final-sync"
  gzip -9n "$folder"/*/run-*.txt
}

nosync() {
  three_ways nosync-cupy "streamscope workload nosync --json --variant"
}

thrust() {
  if [[ -z ${THRUST_NOSYNC:-} ]]; then
    THRUST_NOSYNC=$(mktemp -d)/thrust_nosync
    nvcc -O2 -std=c++17 -arch=native "$here/../examples/thrust_nosync.cu" -o "$THRUST_NOSYNC"
  fi
  three_ways nosync-thrust "$(printf %q "$THRUST_NOSYNC")"
}

transcode() {
  for variant in sync nosync; do
    streamscope workload transcode --variant "$variant" --frames 1000 | tee "transcode-$variant.log" | tail -n 6
    streamscope record --force -o "transcode-$variant.json.gz" -- \
      streamscope workload transcode --variant "$variant" --frames 300
  done
}

sweep() {
  streamscope sweep --force --sessions 1,2,4,8,16 --duration 2 -o transcode-sweep.json.gz -- \
    streamscope workload transcode --variant sync --duration 600
}

sharing() {
  python3 "$here/../benchmarks/sharing.py" sharing
}

bert() {
  streamscope record --force -o pytorch-bert.json.gz -- python3 "$here/../examples/bert_scoring.py"
}

checked() {
  local cases=$(mktemp -d)/cases
  nvcc -O2 -g -std=c++17 -arch=native "$here/../tests/programs/cases.cu" -o "$cases"
  streamscope record --force -o thrust-sync.json.gz -- "$cases" thrust_sync before 0 2
  streamscope check --force -o thrust-sync.check.json -- "$cases" thrust_sync before
}

(($#)) || set -- tracking nosync thrust transcode sweep sharing bert checked
for part; do "$part"; done
