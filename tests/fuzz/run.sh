#!/usr/bin/env bash
# Fuzzes each target, or those named, for that many seconds, one to a core.
#     run.sh BUILD SECONDS [TARGET...]
# BUILD/fuzz/TARGET/ keeps the corpus, the log and any input that failed. SEED repeats a run.
set -euo pipefail
cd "$(dirname "$0")/../.."
build=$1 seconds=$2
shift 2
[ $# -gt 0 ] || set -- frame problem bundle list miopen tunableop cublaslt-log cudnn-log cudnn-frontend

# The real cuDNN's log of each graph. The program may fail once it has made it, for want of a GPU.
seed_with_logs() {
    local number=0 problem
    "$build/bin/pretune" problems problems/types.txt | while read -r problem; do
        number=$((number + 1))
        CUDNN_LOGLEVEL_DBG=3 CUDNN_LOGDEST_DBG=stdout "$build/tests/framework" config/devices/h100.json one \
            "$problem" 2>/dev/null | sed '/CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR/,$d' >"$1/seed$number" || true
    done
}

seed() {
    case $1 in
    frame) cp tests/fixtures/*.frames "$2" ;;
    bundle) cp tests/fixtures/*.bundle "$2" ;;
    problem)
        "$build/bin/pretune" problems problems/{types,awkward}.txt tests/gpu/variants.txt tests/fuzz/seeds/* \
            2>/dev/null | split -l 1 - "$2/seed" || true
        ;;
    list) cp tests/fuzz/seeds/* problems/types.txt "$2" && gzip -c problems/types.txt >"$2/packed" ;;
    cudnn-log) cp "tests/fuzz/seeds/$1" "$2" && seed_with_logs "$2" ;;
    *) cp "tests/fuzz/seeds/$1" "$2" ;;
    esac
}

fuzz() {
    local folder=$build/fuzz/$1 program=$build/fuzz/tests/fuzz-$1
    if [ -f "tests/fuzz/seeds/$1" ]; then
        program=$build/fuzz/tests/fuzz-list
        export PRETUNE_FUZZ_FORMAT=$1
    fi
    mkdir -p "$folder/corpus"
    seed "$1" "$folder/corpus"
    if ! "$program" "$folder/corpus" -max_total_time="$seconds" -seed="${SEED:-0}" -timeout=10 \
        -malloc_limit_mb=256 -close_fd_mask=2 -artifact_prefix="$folder/" >"$folder/log" 2>&1; then
        echo "$1 failed:" && tail -n 40 "$folder/log" && return 1
    fi
    awk -v name="$1" '$2 == "DONE" { edges = $4 }
        $1 == "Done" { printf "%-15s %10d inputs in %d s, %d edges, no fault\n", name, $2, $5, edges }' "$folder/log"
}

export build seconds
export -f seed_with_logs seed fuzz
# shellcheck disable=SC2016 # for the inner shell
printf '%s\n' "$@" | xargs -P "$(nproc)" -n 1 bash -c 'fuzz "$0"'
