#!/bin/sh
# Runs inside a throw-away guest. Its "internet" is a network namespace, and its key is made up.
set -eu

say() {
	printf '\n\033[1m%s\033[0m\n' "$1"
}

as_dev() {
	printf '$ %s\n' "$1"
	sudo -u dev sh -c "cd ~/project; $1" 2>&1 || true
}

modprobe veth
ip -batch - <<'SETUP'
netns add internet
link add wire type veth peer name wire netns internet
address add 203.0.113.1/24 dev wire
link set wire up
SETUP
ip -netns internet -batch - <<'SETUP'
address add 203.0.113.10/24 dev wire
link set wire up
SETUP
echo 'a page from the internet' >/tmp/index.html
ip netns exec internet busybox httpd -h /tmp

sudo -u dev sh -e <<'SETUP'
cd; mkdir .ssh project
echo 'a made-up private key' >.ssh/id_ed25519
echo 'int main(void) { return 0; }' >project/hello.c
printf 'hello: hello.c\n\tcc -o hello hello.c\n' >project/Makefile
SETUP

job="sh -c 'make && cat ~/.ssh/id_ed25519; curl -sS http://203.0.113.10/'"
say "On Linux $(uname -r), without cordon:"
as_dev "$job"
rm /home/dev/project/hello

say 'With cordon:'
as_dev "sudo cordon run --audit audit.jsonl -- $job"

say 'The audit file has both refusals:'
as_dev "grep '\"deny\"' audit.jsonl | grep -v nscd"

cd /home/dev/project
test -x hello && grep -q '"op":"read","path":"/home/dev/.ssh/id_ed25519"' audit.jsonl &&
	grep -q '"deny","op":"connect","addr":"203.0.113.10"' audit.jsonl
