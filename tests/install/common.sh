# What the tests of installing share. $scratch is their folder, and $libs that of a cuDNN.
# shellcheck shell=bash
set -euo pipefail
: "${scratch:?}" "${libs:?}"
daemon=

step() {
    echo "== $*"
}

fail() {
    echo "${BASH_SOURCE[-1]}:${BASH_LINENO[-2]}: $*" >&2
    exit 1
}

# says TEXT COMMAND...: the command succeeds, and prints the text.
says() {
    local output
    output=$("${@:2}" 2>&1) || fail "${*:2} failed: $output"
    [[ $output == *"$1"* ]] || fail "${*:2} did not say \"$1\": $output"
}

refuses() {
    local output
    ! output=$("${@:2}" 2>&1) || fail "${*:2} succeeded"
    [[ $output == *"$1"* ]] || fail "${*:2} did not say \"$1\": $output"
}

same() {
    [[ $1 == "$2" ]] || fail "\"$1\" is not \"$2\""
}

start_daemon() {
    "$@" 2>"$scratch/log" &
    daemon=$!
    until pretune stats >/dev/null 2>&1; do
        kill -0 "$daemon" 2>/dev/null || fail "pretuned ended: $(<"$scratch/log")"
        sleep 0.05
    done
}

stop_daemon() {
    [[ -n $daemon ]] || return 0
    kill "$daemon" 2>/dev/null || true
    wait "$daemon" || true
    daemon=
}
