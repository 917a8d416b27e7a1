#!/bin/sh
# Installs a finished build under DESTDIR and PREFIX, or removes what that installed.
# Usage: install.sh BUILD | --remove
set -eu
cd "$(dirname "$0")/.."
umask 022

refuse() {
    echo "install.sh: $1" >&2
    exit 2
}

# The units, pkg-config and LD_PRELOAD all hold it unquoted.
case ${PREFIX:-} in
*[[:space:]:\|\&\\%\$\"\'#]*) refuse "PREFIX=$PREFIX cannot hold a blank or any of : | & \\ % \$ \" ' #" ;;
/*) ;;
*) refuse "PREFIX=${PREFIX:-} is not an absolute path" ;;
esac
prefix=${PREFIX%/}
root=${DESTDIR:-}$prefix
manifest=$root/share/pretune/installed-files
example=$root/share/pretune/pretune.conf
config=${DESTDIR:-}/etc/pretune/pretune.conf

is_system_prefix() {
    [ "$prefix" = /usr ] || [ "$prefix" = /usr/local ]
}

install_config() {
    if [ -e "$config" ] || [ -L "$config" ]; then
        echo "Kept $config"
    elif [ -z "${DESTDIR:-}" ] && [ ! -w /etc ]; then
        echo "Only root can make $config; the example is $example"
    elif [ -f "$example" ]; then
        install -D -m 644 "$example" "$config"
    fi
}

# Each file is replaced and not rewritten, so programs that are running come to no harm.
install_build() {
    stage=$(mktemp -d)
    trap 'rm -rf "$stage"' EXIT
    scripts/stage.sh "$1" "$stage/tree" "$prefix"
    (cd "$stage/tree" && find . ! -type d) >"$stage/files"
    mkdir -p "$(dirname "$manifest")"
    touch "$manifest"
    sort -u -o "$manifest" "$manifest" "$stage/files"
    while read -r file; do
        mkdir -p "$root/${file%/*}"
        cp -P --remove-destination "$stage/tree/$file" "$root/$file"
    done <"$stage/files"
    if is_system_prefix; then install_config; fi
    echo "Installed in $root; $prefix/bin/pretune doctor checks it"
}

remove_installed() {
    [ -f "$manifest" ] || refuse "make install has put nothing in $root; give the same PREFIX and DESTDIR"
    if is_system_prefix && cmp -s "$example" "$config"; then
        rm "$config"
        rmdir --ignore-fail-on-non-empty "$(dirname "$config")"
    fi
    while read -r file; do rm -f "$root/$file"; done <"$manifest"
    rm "$manifest"
    find "$root/share/pretune" -name __pycache__ -prune -exec rm -r {} +
    find "$root/share/pretune" "$root/share/doc/pretune" -type d -empty -delete
    echo "Removed from $root; databases and an edited config stay"
}

if [ "$1" = --remove ]; then remove_installed; else install_build "$1"; fi
if [ -z "${DESTDIR:-}" ] && is_system_prefix && [ "$(id -u)" = 0 ]; then ldconfig; fi
