#!/bin/sh
# stamp-version.sh OBJECT...
# Prints the C definitions of the version, which is $VERSION or else that in the file of that name, and of a
# digest that tells two builds of one version apart.
set -eu

: "${VERSION:=$(cat "$(dirname "$0")/../VERSION")}"
case $VERSION in
[!0-9]* | *[!A-Za-z0-9.+~-]*)
	echo "VERSION must start with a digit, and hold only letters, digits and . + ~ -" >&2
	exit 1
	;;
esac
echo "const char cordon_version[] = \"$VERSION\";"
echo "const char cordon_build[] = \"$(cat /dev/null "$@" | cksum | tr ' ' -)\";"
