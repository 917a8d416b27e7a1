#!/bin/sh
# Starts a private daemon, warms ResNet-50's convolutions, kills and restarts it, and shows the hits.
set -eu
build=$(cd "$1" && pwd)
scratch=$(mktemp -d)
daemon=
trap '[ -z "$daemon" ] || kill "$daemon"; wait; rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM
export PATH="$build/bin:$PATH" PRETUNE_SOCKET="$scratch/socket"
list=$build/share/pretune/problems/resnet50.txt

start() {
    pretuned --db "$scratch/cache.db" "$@" 2>"$scratch/log" &
    daemon=$!
    until pretune stats >/dev/null 2>&1; do
        if ! kill -0 "$daemon" 2>/dev/null; then
            daemon=
            cat "$scratch/log" >&2
            exit 1
        fi
        sleep 0.05
    done
}

crash() {
    kill -9 "$daemon"
    wait "$daemon" 2>/dev/null || true
    daemon=
}

show() {
    printf '\n$ %s\n' "$*" | sed "s|$build/share/pretune/||"
    "$@"
}

start
set --
if pretune get transpose x=2x2 perm=1,0 2>&1 | grep -q 'has no GPU'; then
    printf '\nThere is no GPU here, so the daemon uses the profile of an H100. The answers are\n'
    printf "cuDNN's own first choices: unmeasured and unverified.\n"
    set -- --device-profile "$build/share/pretune/devices/h100.json"
fi
crash
rm -f "$scratch"/cache.db*
start "$@"
show pretune warm "$list"

printf '\nKilling the daemon with SIGKILL, and starting it again.\n'
# The misses so far were made on purpose, so the counts start again.
pretune stats --reset >/dev/null 2>&1
crash
start "$@"
show pretune warm "$list"
show pretune get conv_forward x=128x64x56x56 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc --candidates 3
show pretune stats
