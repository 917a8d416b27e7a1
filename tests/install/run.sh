#!/usr/bin/env bash
# Installs from a clone of the last commit, removes the clone, and uses what was installed.
# Usage: run.sh BUILD, which has the stand-in for a framework.
cd "$(dirname "$0")/../.." || exit
framework=$(realpath "$1/tests/framework")
scratch=$(mktemp -d)
libs=$(scripts/find-vendor.sh cudnn-lib)
export scratch libs
. tests/install/common.sh
trap 'stop_daemon; rm -rf "$scratch"' EXIT
unset MAKEFLAGS MAKELEVEL BUILD SANITIZE PREFIX DESTDIR

clone=$scratch/checkout
prefix=$scratch/prefix
profile=$prefix/share/pretune/devices/h100.json
conv='conv_forward x=128x64x56x56 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc'
export PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$prefix/lib/pkgconfig
export PRETUNE_SOCKET=$scratch/socket PRETUNE_CONFIG=/dev/null

in_clone() {
    make -s -C "$clone" -j"$(nproc)" CUDA_ARCHITECTURES=90 "$@"
}

test_staging() {
    local root="$scratch/staged root"
    local config=$root/etc/pretune/pretune.conf

    (umask 077 && says Installed in_clone install DESTDIR="$root")
    same "$(find "$root" ! -type l ! -perm -044)" ''
    says ExecStart=/usr/local/bin/pretuned cat "$root/usr/local/lib/systemd/system/pretune.service"
    says prefix=/usr/local cat "$root/usr/local/lib/pkgconfig/pretune.pc"
    same "$(grep -rlF "$root" "$root")" ''
    cmp config/pretune.conf "$config"

    echo 'workers = 1' >"$config"
    says "Kept $config" in_clone install DESTDIR="$root"
    says Removed in_clone uninstall DESTDIR="$root"
    same "$(find "$root" ! -type d)" "$config"
    same "$(<"$config")" 'workers = 1'

    refuses 'has put nothing' in_clone uninstall DESTDIR="$root"
    refuses 'not an absolute path' in_clone install DESTDIR="$root/" PREFIX=relative
    refuses 'cannot hold a blank' in_clone install PREFIX="$root"
}

test_files() {
    same "$(grep -rlF "$clone" "$prefix")" ''
    same "$(find "$prefix" -xtype l -o -lname '/*')" ''
    says "ExecStart=$prefix/bin/pretuned" cat "$prefix/lib/systemd/user/pretune.service"
    says 'u pretune' cat "$prefix/lib/sysusers.d/pretune.conf"
    for name in libpretune libpretune-gpu; do
        says "soname: [$name.so.1]" readelf -d "$prefix/lib/$name.so"
        same "$(nm -D --defined-only "$prefix/lib/$name.so" | grep -vi ' pretune_')" ''
    done
}

test_main_job() {
    local list=$prefix/share/pretune/problems/resnet50.txt
    local command=(pretuned --db "$scratch/cache.db" --libs "$libs" --device-profile "$profile")

    start_daemon "${command[@]}"
    says '"cached": 0, "queued": 0, "failed": 0' pretune warm --json --libs "$libs" "$list"
    stop_daemon
    start_daemon "${command[@]}"
    says '"tuned": 0,' pretune warm --json --libs "$libs" "$list"
    says '"workers_started": 0' pretune stats --json
    says 'pretune: 1 hit, 0 misses, 1 kernel loaded' \
        env LD_LIBRARY_PATH="$libs" pretune run -- "$framework" "$profile" "$conv"
    says '0 faults' pretune doctor --libs "$libs"
}

# shellcheck disable=SC2046,SC2016 # pkg-config prints several words; the backquotes are scdoc's
test_compiling() {
    local rpath=-Wl,-rpath,$prefix/lib

    cc -o "$scratch/conv" "$prefix/share/doc/pretune/examples/conv.c" "$rpath" \
        $(pkg-config --cflags --libs pretune-gpu) \
        -I"$(scripts/find-vendor.sh cuda-include)" "$(scripts/find-vendor.sh cudart)"
    says "$prefix/lib/libpretune-gpu.so.1" ldd "$scratch/conv"
    sed -n '/^#include <err.h>/,/^}/p' docs/man/libpretune.3.scd |
        cc -o "$scratch/ask" -x c - "$rpath" $(pkg-config --cflags --libs pretune)
    says cudnn_engine_ "$scratch/ask" "$conv"
    same "pretune $(pkg-config --modversion pretune)" "$(pretune --version)"
}

# What bash offers for the last word.
offered() {
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
    _pretune "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}" || true
    echo "${COMPREPLY[*]}"
}

# documents PAGE COMMAND...: the page and the completion have each option of the command's help.
documents() {
    local page option offers
    page=$(sed 's/\\-/-/g' "$prefix/share/man/$1")
    offers=" $(offered "${@:2}" -) "
    for option in $("${@:2}" --help | grep -Eo '^ +(-., )?--[a-z0-9-]+' | tr -d ,); do
        says "$option" echo "$page"
        says " $option " echo "$offers"
    done
}

test_help() {
    # shellcheck source=/dev/null
    . "$prefix/share/bash-completion/completions/pretuned"
    documents man8/pretuned.8 pretuned
    says 'run env last tune' offered pretune ''
    for command in $(offered pretune ''); do
        says "\\fBpretune $command\\fR" cat "$prefix/share/man/man1/pretune.1"
        documents man1/pretune.1 pretune "$command"
    done
    same "$(offered pretune --socket tune doc)" doctor
    same "$(offered pretune tune --effort '')" 'heuristic quick exhaustive'
    same "$(offered pretune tune --effort = e)" exhaustive
    same "$(offered pretuned --timing r)" rotating
    same "$(offered pretune get --device 0 matm)" matmul
    same "$(offered pretune get matmul matm)" ''
    same "$(offered pretune warm "$prefix/inc")" "$prefix/include"
    same "$(offered pretune report -o "$prefix/inc")" "$prefix/include"
    says pretuned offered pretune run --wait 5 -- pretun
}

step building a clone
git clone -q . "$clone"
[[ ! -e .vendor ]] || ln -s "$PWD/.vendor" "$clone/"
says Installed in_clone install PREFIX="$prefix"
step DESTDIR and uninstall
test_staging
step packing
says .deb in_clone deb
says .deb in_clone deb DEB_REVISION=2
mv "$clone"/build/dist/*.deb "$scratch/"
rm -rf "$clone"

for part in files main_job compiling help; do
    step "${part/_/ }"
    "test_$part"
done
stop_daemon

if [[ $EUID == 0 ]] && unshare --mount true 2>/dev/null; then
    unshare --mount tests/install/deb.sh
else
    echo 'skipped: installing the package needs root, and the right to mount'
fi
echo passed
