#!/bin/sh
# Lays a finished build out in a new folder, as it is to be under PREFIX.
# Usage: stage.sh BUILD FOLDER PREFIX
set -eu
cd "$(dirname "$0")/.."
build=$1 root=$2 prefix=$3
version=$("$build/bin/pretune" --version | cut -d ' ' -f 2)

# put FOLDER FILE...: copies those of the files that are there, with the prefix filled in.
put() {
    folder=$root/$1
    shift
    for file in "$@"; do
        [ -f "$file" ] || continue
        mkdir -p "$folder"
        sed "s|/usr/bin/pretune|$prefix/bin/pretune|g; s|@PREFIX@|$prefix|; s|@VERSION@|$version|" \
            "$file" >"$folder/$(basename "$file" .in)"
    done
}

mkdir -p "$root/share/doc/pretune"
cp -RP "$build/bin" "$build/lib" "$build/share" client/include "$root/"
cp -R README.md CHANGELOG.md LICENSE docs examples proto/pretune.proto "$root/share/doc/pretune/"
rm -r "$root/share/doc/pretune/docs/man"
# The manual links to the notes beside the source.
find client daemon tests -maxdepth 2 -name README.md -exec cp --parents -t "$root/share/doc/pretune" {} +
find "$root" -name __pycache__ -prune -exec rm -r {} +

put lib/pkgconfig packaging/*.pc.in
put lib/systemd/system systemd/system/*
put lib/systemd/user systemd/user/*
put share/pretune config/*.conf
for file in systemd/*.sysusers; do
    [ ! -f "$file" ] || install -D "$file" "$root/lib/sysusers.d/$(basename "$file" .sysusers).conf"
done
install -D packaging/completion.bash "$root/share/bash-completion/completions/pretune"
ln -s pretune "$root/share/bash-completion/completions/pretuned"

# Whatever the umask of the checkout and the build.
find "$root" -type f -exec chmod 644 {} +
find "$root" -type d -exec chmod u=rwx,go=rx,g-s {} +
chmod 755 "$root"/bin/*
grep -rlZ "^#!/" "$root/share/pretune" | xargs -0r chmod 755
