#!/bin/sh
# install.sh install|uninstall, from the top of the project, with BUILD, PREFIX and DESTDIR as make has them.
set -eu
: "${BUILD:=build}" "${PREFIX:=/usr/local}" "${DESTDIR:=}"

# It goes into the unit as it stands.
case $PREFIX in
[!/]* | *[][[:space:]%\$\|\&\\\"\'*?]*)
	echo "PREFIX must be an absolute path with no space, quote, wildcard or any of %\$|&\\, which '$PREFIX' is not" >&2
	exit 2
	;;
esac
PREFIX=${PREFIX%/}

zsh_functions=site-functions
# Under /usr, Debian's zsh looks elsewhere.
if [ "$PREFIX" = /usr ] && [ -e /etc/debian_version ]; then zsh_functions=vendor-completions; fi

# Each line has a mode, a source and where it goes.
files() {
	echo 755 "$BUILD/cordon" "$PREFIX/bin/cordon"
	echo 755 "$BUILD/cordon-gate" "$PREFIX/libexec/cordon/cordon-gate"
	echo 755 "$BUILD/cordon-spawner" "$PREFIX/libexec/cordon/cordon-spawner"
	echo 755 "$BUILD/cordon-shim" "$PREFIX/libexec/cordon/cordon-shim"
	echo 755 "$BUILD/cordon-init" "$PREFIX/libexec/cordon/cordon-init"
	# A process that cannot read its executable is not dumpable, from the exec on.
	echo 711 "$BUILD/cordon-proxy" "$PREFIX/libexec/cordon/cordon-proxy"
	echo 644 "$BUILD/cordon-bpf.so" "$PREFIX/libexec/cordon/cordon-bpf.so"
	for unit in packaging/systemd/*; do
		echo 644 "$unit" "$PREFIX/lib/systemd/system/${unit##*/}"
	done
	echo 644 packaging/sysusers.conf "$PREFIX/lib/sysusers.d/cordon.conf"
	echo 644 packaging/tmpfiles.conf "$PREFIX/lib/tmpfiles.d/cordon.conf"
	echo 644 packaging/logrotate.conf /etc/logrotate.d/cordon
	for example in packaging/examples/*; do
		echo 644 "$example" "$PREFIX/share/cordon/examples/${example##*/}"
	done
	echo 644 policies/schema.json "$PREFIX/share/cordon/schema.json"
	for page in packaging/man/*; do
		echo 644 "$page" "$PREFIX/share/man/man${page##*.}/${page##*/}"
	done
	echo 644 packaging/completion/cordon.bash "$PREFIX/share/bash-completion/completions/cordon"
	echo 644 packaging/completion/cordon.zsh "$PREFIX/share/zsh/$zsh_functions/_cordon"
}

# The logrotate file lies outside PREFIX, so two installations share it.
is_installed_elsewhere() {
	for other in /usr /usr/local; do
		[ "$other" = "$PREFIX" ] || [ ! -e "$DESTDIR$other/bin/cordon" ] || return 0
	done
	return 1
}

files | while read -r mode source target; do
	# What the administrator has changed stays.
	case $target in
	/etc/logrotate.d/*)
		[ ! -e "$DESTDIR$target" ] || cmp -s "$source" "$DESTDIR$target" || continue
		[ "$1" = install ] || ! is_installed_elsewhere || continue
		;;
	esac
	if [ "$1" = uninstall ]; then
		rm -f "$DESTDIR$target"
		continue
	fi
	install -D -m "$mode" "$source" "$DESTDIR$target"
	case $source in
	*.service) sed -i "s|@BINDIR@|$PREFIX/bin|" "$DESTDIR$target" ;;
	packaging/man/*) sed -i "s|@PREFIX@|$PREFIX|" "$DESTDIR$target" ;;
	esac
done

if [ "$1" = install ]; then
	[ -d "$DESTDIR/etc/cordon/policies.d" ] || install -d "$DESTDIR/etc/cordon/policies.d"
else
	rmdir "$DESTDIR$PREFIX/share/cordon/examples" "$DESTDIR$PREFIX/share/cordon" \
		"$DESTDIR$PREFIX/libexec/cordon" 2>/dev/null || true
	is_installed_elsewhere || rmdir "$DESTDIR/etc/cordon/policies.d" "$DESTDIR/etc/cordon" 2>/dev/null || true
fi
