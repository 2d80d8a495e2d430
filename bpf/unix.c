// SPDX-License-Identifier: GPL-2.0-only
/* Unix sockets. A peer is judged by who made it; one of the host's must be listed. */

#include "file.h"

static __always_inline __u32 rule_on_peer(struct sandbox *sandbox, struct unix_sock *peer,
                                          struct note *note)
{
	struct dentry *dentry = BPF_CORE_READ(peer, path.dentry);
	struct unix_address *address = BPF_CORE_READ(peer, addr);
	const int before_name = sizeof(short) + 1; /* the family, and the NUL that means abstract */
	struct file_request request;

	if (dentry) {
		request = file_request(dentry, ACCESS_CONNECT);
		request.via = mount_of(&peer->path);
		file_rule(sandbox, &request);
		note->path = request.inquiry.spot;
		note->rule = request.refusal ?: request.inquiry.ruling.grant;
		return request.refusal ? VERDICT_DENY : VERDICT_ALLOW;
	}
	if (address && BPF_CORE_READ(address, len) > before_name) {
		note->detail = (void *)address + bpf_core_field_offset(struct unix_address, name) +
		               before_name;
		note->detail_length = BPF_CORE_READ(address, len) - before_name;
		note->rule =
			place_judge_abstract(sandbox, (__u64)note->detail, note->detail_length);
		if (note->rule)
			return VERDICT_ALLOW;
	}
	note->rule = WALL_UNLISTED;
	return VERDICT_DENY;
}

static __always_inline int check_peer(struct sandbox *sandbox, struct sock *peer, bool connecting)
{
	struct note note = {.op = OP_UNIX};

	if (holds_socket(sandbox, peer))
		return 0;
	if (rule_on_peer(sandbox, untyped(peer), &note) == VERDICT_DENY)
		return refuse(sandbox, &note, -EACCES);
	if (connecting)
		report(sandbox, &note, VERDICT_ALLOW);
	return 0;
}

HOOK(unix_stream_connect, struct sock *sk, struct sock *listener)
{
	struct sandbox *sandbox = current_sandbox();

	return sandbox ? check_peer(sandbox, listener, true) : 0;
}

/* Datagram sockets come here when they connect, and again for each message. */
HOOK(unix_may_send, struct socket *socket, struct socket *other)
{
	struct sandbox *sandbox = current_sandbox();
	struct sock *sk, *peer;

	if (!sandbox)
		return 0;
	sk = BPF_CORE_READ(socket, sk);
	peer = BPF_CORE_READ(other, sk);
	/* The peer chose to talk to this socket, or the two were connected outside and handed in.
	 */
	if (BPF_CORE_READ((struct unix_sock *)peer, peer) == sk ||
	    (BPF_CORE_READ((struct unix_sock *)sk, peer) == peer && !holds_socket(sandbox, sk)))
		return 0;
	return check_peer(sandbox, peer, false);
}
