#!/bin/sh
# packages.sh check|install|list GROUP...
# Names, or installs, the Debian or Ubuntu packages that the groups need and this host lacks. Or lists them all.
set -eu

packages_of() {
	case $1 in
	build)
		echo gcc make libc6-dev pkg-config clang libbpf-dev libyaml-dev libjansson-dev libevent-dev \
			libssl-dev libmd-dev libnghttp2-dev zlib1g-dev libsystemd-dev libseccomp-dev libc-ares-dev
		# Ubuntu ships bpftool only among the tools of each kernel.
		if grep -qs '^ID=ubuntu' /etc/os-release; then echo linux-tools-generic; else echo bpftool; fi
		;;
	guest)
		echo qemu-system-x86 busybox-static cpio kmod xz-utils zstd debian-archive-keyring
		packages_of network
		;;
	network)
		echo python3 iproute2 curl sudo git openssh-client openssl nodejs
		# Some builds of Node.js bring their own, and conflict with the package.
		[ -e /usr/bin/npm ] || echo npm
		;;
	test)
		echo libcunit1-dev python3-pytest bubblewrap gdb strace e2fsprogs xfsprogs btrfs-progs \
			musl-tools golang-go libclang-rt-dev tmux gpg gpg-agent
		;;
	deb) echo dpkg-dev binutils git ;;
	host) echo man-db zsh python3-pytest python3-jsonschema python3-yaml ;;
	lintian) echo lintian ;;
	arm64) echo linux-libc-dev-arm64-cross ;;
	arm64-guest) echo gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-system-arm ;;
	gcc-* | clang-*) echo "$1" ;;
	bench) echo ripgrep time ;;
	lint) echo clang-format clang-tidy shellcheck flake8 mypy ;;
	sdk) echo python3-pip python3-setuptools python3-wheel ;;
	*) echo "packages.sh: unknown group $1" >&2 && exit 2 ;;
	esac
}

action=$1
shift
if [ "$action" = list ]; then
	for group; do packages_of "$group"; done
	exit
fi
# Elsewhere the compiler's own errors have to do.
command -v dpkg-query >/dev/null || exit 0

missing=
for group; do
	wanted=$(packages_of "$group")
	for package in $wanted; do
		dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null |
			grep -q '^installed$' || missing="$missing $package"
	done
done
[ -n "$missing" ] || exit 0

if [ "$action" = check ]; then
	echo "These packages are missing. Install them with: sudo apt-get install$missing" >&2
	exit 1
fi

echo "Installing:$missing"
as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
$as_root apt-get update -qq
# shellcheck disable=SC2086 # a list of words
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
