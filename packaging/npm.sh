#!/bin/sh
# npm.sh ARCHIVE: packs the archive's files for npm, beside it, and prints the package's path.
set -eu
umask 022

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tar -xf "$1" -C "$work" --strip-components=1
version=$("$work/bin/cordon" --version)
processor=$(node -p process.arch)

# `bin` names the program itself. So no Node process stands between it and the terminal, a signal or its caller.
cat >"$work/package.json" <<JSON
{
  "name": "cordon-sandbox-linux-$processor",
  "version": "${version#cordon }",
  "description": "Confines an AI agent, and everything that it starts",
  "license": "SEE LICENSE IN share/doc/cordon/install.md",
  "os": ["linux"],
  "cpu": ["$processor"],
  "libc": ["glibc"],
  "bin": { "cordon": "bin/cordon" }
}
JSON
directory=$(dirname "$1")
package=$(npm pack --silent --pack-destination "$directory" "$work")
echo "$directory/$package"
