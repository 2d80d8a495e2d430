#!/bin/sh
# install.sh install|uninstall, from the top of the project, with PREFIX and DESTDIR as make has them.
set -eu
: "${PREFIX:=/usr/local}" "${DESTDIR:=}"

# Each line has a mode, a source and where it goes.
files() {
	echo 755 build/cordon "$PREFIX/bin/cordon"
	for unit in packaging/systemd/*; do
		echo 644 "$unit" "$PREFIX/lib/systemd/system/${unit##*/}"
	done
	echo 644 packaging/sysusers.conf "$PREFIX/lib/sysusers.d/cordon.conf"
	echo 644 packaging/logrotate.conf /etc/logrotate.d/cordon
	for example in packaging/examples/*; do
		echo 644 "$example" "$PREFIX/share/cordon/examples/${example##*/}"
	done
}

files | while read -r mode source target; do
	if [ "$1" = uninstall ]; then
		rm -f "$DESTDIR$target"
		continue
	fi
	install -D -m "$mode" "$source" "$DESTDIR$target"
	case $source in
	*.service) sed -i "s|@BINDIR@|$PREFIX/bin|" "$DESTDIR$target" ;;
	esac
done

if [ "$1" = install ]; then
	install -d "$DESTDIR/etc/cordon/policies.d"
else
	for directory in "$PREFIX/share/cordon/examples" "$PREFIX/share/cordon" /etc/cordon/policies.d /etc/cordon; do
		rmdir "$DESTDIR$directory" 2>/dev/null || true
	done
fi
