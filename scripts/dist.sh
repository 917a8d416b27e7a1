#!/bin/sh
# Packs a finished build into BUILD/dist: the product, and the product with its tests and benchmarks.
# Each runs from wherever it is unpacked, and brings every library but glibc's and NVIDIA's.
set -eu
cd "$(dirname "$0")/.."
build=$1
name=pretune-$("$build/bin/pretune" --version | cut -d ' ' -f 2)-$(uname -m)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/$name

bundle_needs_of() {
    ldd "$@" 2>/dev/null | awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | sort -u |
        grep -Ev '/lib(c|m|dl|rt|pthread|resolv|anl|gcc_s|stdc\+\+|cuda[a-z]*|cudnn|pretune[a-z-]*)\.so' |
        while read -r library; do
            cp -L "$library" "$root/lib/"
            package=$(dpkg -S "*/$(basename "$library")" 2>/dev/null | head -n 1 | cut -d : -f 1)
            [ -z "$package" ] || install -D -m 644 "/usr/share/doc/$package/copyright" \
                "$root/share/doc/pretune/third-party/$package"
        done
}

pack() {
    tar -C "$stage" --owner=0 --group=0 -czf "$build/dist/$1.tar.gz" "$name"
    echo "$build/dist/$1.tar.gz"
}

mkdir -p "$build/dist"
scripts/stage.sh "$build" "$root" /opt/pretune
# shellcheck disable=SC2016 # the variable is pkg-config's
sed -i 's|^prefix=.*|prefix=${pcfiledir}/../..|' "$root"/lib/pkgconfig/*.pc
bundle_needs_of "$build"/bin/* "$build"/lib/*.so
pack "$name"

cp -a "$build/tests" "$build/examples" "$root/"
bundle_needs_of "$build"/tests/*
pack "$name-tests"
