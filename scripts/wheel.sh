#!/bin/sh
# Builds the wheel into BUILD/dist. auditwheel adds the libraries that it needs, under names that
# clash with no program's own, and works the manylinux tag out from their symbols.
set -eu
cd "$(dirname "$0")/.."
build=$1
PATH=$PWD/.vendor/packing/bin:$PATH
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

quietly() {
    "$@" >"$stage/log" 2>&1 || { cat "$stage/log" >&2 && exit 1; }
}

# add_licence LIBRARY FOLDER: its package's copyright file, and the licences that this refers to.
add_licence() {
    original=$(basename "$1" | sed -E 's/-[0-9a-f]{8}\.so/.so/')
    package=$(dpkg -S "*/$original" | head -n 1 | cut -d : -f 1)
    if [ -z "$package" ]; then
        echo "wheel.sh: $original is from no Debian package, so its licence is not known" >&2
        exit 1
    fi
    install -D -m 644 "/usr/share/doc/$package/copyright" "$2/$package"
    for licence in /usr/share/common-licenses/*; do
        if grep -qwF "$licence" "$2/$package"; then
            install -D -m 644 -t "$2/common-licenses" "$licence"
        fi
    done
}

PRETUNE_BUILD=$build python -m build --wheel --no-isolation --outdir "$stage/local" .
quietly auditwheel repair --wheel-dir "$stage/portable" "$stage"/local/*.whl
quietly wheel unpack --dest "$stage/files" "$stage"/portable/*.whl
root=$(echo "$stage"/files/*)
for library in "$root"/pretune.libs/*; do
    add_licence "$library" "$(echo "$root"/*.dist-info)/licenses/third-party"
done

mkdir -p "$build/dist"
rm -f "$build"/dist/pretune-*.whl
quietly wheel pack --dest-dir "$build/dist" "$root"
echo "$build"/dist/pretune-*.whl
