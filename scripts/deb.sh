#!/bin/sh
# Packs a finished build as BUILD/dist/pretune_VERSION-REVISION_ARCH.deb. DEB_REVISION is 1 unless set.
set -eu
cd "$(dirname "$0")/.."
umask 022
build=$1
release=$("$build/bin/pretune" --version | cut -d ' ' -f 2)
version=$release-${DEB_REVISION:-1}
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/debian/pretune
doc=$root/usr/share/doc/pretune

scripts/stage.sh "$build" "$root/usr" /usr
strip --strip-unneeded --remove-section=.comment "$root"/usr/bin/* "$root"/usr/lib/*.so.? \
    "$root/usr/lib/libpretune-preload.so"
rm "$doc/LICENSE"
install -m 644 packaging/deb/copyright "$doc/"
install -D -m 644 packaging/deb/lintian-overrides "$root/usr/share/lintian/overrides/pretune"
install -D -m 644 config/pretune.conf "$root/etc/pretune/pretune.conf"
install -D -m 755 -t "$root/DEBIAN" packaging/deb/postinst packaging/deb/prerm packaging/deb/postrm
cp packaging/deb/control "$stage/debian/"
cat >"$stage/debian/changelog" <<END
pretune ($version) unstable; urgency=medium

  * Release $release.

 -- $(sed -n 's/^Maintainer: //p' packaging/deb/control)  $(date -uR -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")
END
cp "$stage/debian/changelog" "$doc/changelog.Debian"
gzip -9n "$doc/changelog.Debian" "$root"/usr/share/man/man?/*

(
    cd "$stage"
    echo /etc/pretune/pretune.conf >"$root/DEBIAN/conffiles"
    echo 'activate-noawait ldconfig' >"$root/DEBIAN/triggers"
    printf '%s 1 pretune (>= %s)\n' libpretune "$release" libpretune-gpu "$release" >"$root/DEBIAN/shlibs"
    dpkg-shlibdeps "$root"/usr/bin/* "$root"/usr/lib/*.so
    dpkg-gencontrol -P"$root"
    cd "$root"
    find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums
)
mkdir -p "$build/dist"
package=$build/dist/pretune_${version}_$(dpkg --print-architecture).deb
dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
echo "$package"
