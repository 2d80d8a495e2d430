#!/bin/sh
# deb.sh [DIRECTORY], from the top of the project: packs the programs in BUILD, and prints the package's path.
set -eu
umask 022

: "${BUILD:=build}"
: "${SOURCE_DATE_EPOCH:=$(git log -1 --format=%ct 2>/dev/null || date +%s)}"
export SOURCE_DATE_EPOCH
version=$("$BUILD/cordon" --version)
version=${version#cordon }
architecture=$(dpkg --print-architecture)
package=${1:-$BUILD}/cordon_${version}_$architecture.deb

# dpkg-shlibdeps and dpkg-gencontrol want the layout of a source package.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/cordon
doc=$root/usr/share/doc/cordon
mkdir -p "$root/DEBIAN" "$doc"
cp packaging/debian/control "$work/debian"
cat >"$work/debian/changelog" <<CHANGELOG
cordon ($version) unstable; urgency=medium

  * Built from the project's sources, whose git history lists the changes.

 -- $(sed -n 's/^Maintainer: //p' packaging/debian/control)  $(date -u -R -d "@$SOURCE_DATE_EPOCH")
CHANGELOG

PREFIX=/usr DESTDIR=$root packaging/install.sh install
strip --remove-section=.comment --remove-section=.note "$root/usr/bin/cordon" "$root"/usr/libexec/cordon/*
install -m 644 packaging/debian/copyright "$work/debian/changelog" NEWS docs/*.md "$doc"
install -D -m 644 packaging/debian/lintian-overrides "$root/usr/share/lintian/overrides/cordon"
gzip -9n "$root"/usr/share/man/man*/* "$doc/changelog" "$doc/NEWS"
install -m 755 packaging/debian/postinst packaging/debian/prerm packaging/debian/postrm "$root/DEBIAN"

(
	cd "$root"
	find etc -type f -printf '/%p\n' | sort >DEBIAN/conffiles
	find usr -type f | sort | xargs md5sum >DEBIAN/md5sums
	cd "$work"
	dpkg-shlibdeps debian/cordon/usr/bin/cordon debian/cordon/usr/libexec/cordon/cordon-proxy \
		debian/cordon/usr/libexec/cordon/cordon-gate debian/cordon/usr/libexec/cordon/cordon-bpf.so
	dpkg-gencontrol -P"$root"
)
dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
echo "$package"
