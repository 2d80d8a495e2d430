#!/bin/sh
# archive.sh, from the top of the project: packs the programs that archive.mk has linked, and prints the archive's path.
set -eu
umask 022

: "${BUILD:=build}" "${CC:=cc}"
: "${SOURCE_DATE_EPOCH:=$(git log -1 --format=%ct 2>/dev/null || date +%s)}"
linked=$BUILD/relocatable
name=$("$linked/cordon" --version | tr ' ' -)-linux-$(uname -m)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/$name
parts=$root/libexec/cordon
doc=$root/share/doc/cordon

# Prints the Debian package that has a file. dpkg may know it by its path before /usr was merged.
package_of() {
	file=$(realpath "$1")
	found=$(dpkg-query --search "$file" 2>/dev/null || dpkg-query --search "${file#/usr}")
	echo "${found%%:*}"
}

install -D "$linked/cordon" "$root/bin/cordon"
install -D -t "$parts" "$linked/cordon-proxy" "$BUILD/cordon-gate" "$BUILD/cordon-spawner" "$BUILD/cordon-shim" \
	"$BUILD/cordon-init"
install -m 644 "$linked/cordon-bpf.so" "$parts"
strip --remove-section=.comment "$root/bin/cordon" "$parts"/*
chmod 711 "$parts/cordon-proxy"

ldd "$linked/cordon-bpf.so" | awk '$2 == "=>" { print $3 }' >"$work/shared"
while read -r library; do
	[ "$(package_of "$library")" = libc6 ] || install -m 644 "$library" "$parts"
done <"$work/shared"

install -D -m 644 -t "$root/share/cordon/examples" packaging/examples/*
install -m 644 policies/schema.json "$root/share/cordon"
install -D -m 644 -t "$doc" COPYING NEWS docs/*.md
install -D -m 644 packaging/completion/cordon.bash "$root/share/bash-completion/completions/cordon"
install -D -m 644 packaging/completion/cordon.zsh "$root/share/zsh/site-functions/_cordon"
for page in packaging/man/*; do
	mkdir -p "$root/share/man/man${page##*.}"
	sed 's|@PREFIX@|PREFIX|' "$page" >"$root/share/man/man${page##*.}/${page##*/}"
done

# The spawner, the shim and init have glibc in them.
"$CC" -print-file-name=libc.a | cat - "$linked"/*.inputs | grep '^/.*\.a$' | sort -u - "$work/shared" >"$work/libraries"
while read -r library; do package_of "$library"; done <"$work/libraries" >"$work/packages"
mkdir "$doc/third-party"
sort -u "$work/packages" | while read -r package; do
	cp "/usr/share/doc/$package/copyright" "$doc/third-party/$package.copyright"
	# shellcheck disable=SC2016 # dpkg-query expands these
	dpkg-query -W -f '${Package}: apt-get source ${source:Package}=${source:Version}\n' \
		"$package:$(dpkg --print-architecture)" >>"$doc/third-party/SOURCES"
done
# The notices refer to these texts.
cp -rL /usr/share/common-licenses "$doc/third-party"

tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -cf "$work/tar" "$name"
gzip -n <"$work/tar" >"$BUILD/$name.tar.gz"
echo "$BUILD/$name.tar.gz"
