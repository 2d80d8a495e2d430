// SPDX-License-Identifier: GPL-2.0-only
/* Unix sockets. A sandbox may reach the sockets that it created. Any other must be listed. */

#include "fs/file.h"

#define PF_DUMPCORE 0x200

/* The bytes before an abstract name in sockaddr_un: the family and a NUL. */
#define BEFORE_NAME ((int)sizeof(short) + 1)

static __always_inline __u32 abstract_length(struct unix_sock *peer)
{
	int length = KERNEL_READ(peer, addr, len);

	return length > BEFORE_NAME && !KERNEL_READ(peer, path.dentry) ? length - BEFORE_NAME : 0;
}

static __always_inline const char *abstract_name(struct unix_sock *peer)
{
	return (void *)KERNEL_READ(peer, addr) + bpf_core_field_offset(struct unix_address, name) +
	       BEFORE_NAME;
}

__noinline int peer_report(struct sandbox *sandbox, struct file_request *request, __u64 peer)
{
	struct event event = {.op = OP_UNIX, .detail_length = abstract_length((void *)peer)};

	if (!sandbox || !request)
		return -EACCES;
	event.path = request->query.path;
	event.rule = request->refusal ?: request->query.result.grant;
	event.detail = event.detail_length ? abstract_name((void *)peer) : NULL;
	return request->refusal ? refuse(sandbox, &event, -EACCES)
	                        : report(sandbox, &event, VERDICT_ALLOW);
}

__noinline int check_peer(struct sandbox *sandbox, __u64 address, bool connecting)
{
	struct unix_sock *peer = (void *)address;
	struct file_request request = file_request(KERNEL_READ(peer, path.dentry), ACCESS_CONNECT);
	struct path_query *query = &request.query;

	if (!sandbox)
		return -EACCES;
	if (sandbox->config.guard ? !query->path.dentry : sandbox_has_socket(sandbox, (void *)peer))
		return 0;
	if (query->path.dentry) {
		request.via = mount_of(&peer->path);
		file_rule(sandbox, &request);
	} else {
		query->result.grant = abstract_name_match(sandbox, (__u64)abstract_name(peer),
		                                          abstract_length(peer));
		request.refusal = query->result.grant ? RULE_NONE : BUILTIN_UNLISTED;
	}
	if (!request.refusal && (!connecting || sandbox->config.guard))
		return 0;
	return peer_report(sandbox, &request, address);
}

/*
 * From 6.16, with core_pattern=@PATH, the kernel connects to the host's core dump handler from
 * within the dying task. The task has no say in that, just as when core_pattern names a pipe.
 */
static __always_inline bool carries_core_dump(struct sock *sk)
{
	return (KERNEL_READ(current_task(), flags) & PF_DUMPCORE) &&
	       KERNEL_READ_BITS(sk, sk_kern_sock);
}

HOOK(unix_stream_connect, struct sock *sk, struct sock *server_socket)
{
	if (carries_core_dump(untyped(sk)))
		return 0;
	return check_policies(check_peer(sandbox, (__u64)untyped(server_socket), true));
}

static __always_inline int check_datagram(struct sandbox *sandbox, struct socket *socket,
                                          struct socket *other)
{
	struct sock *sk = KERNEL_READ(socket, sk), *peer = KERNEL_READ(other, sk);

	/*
	 * Allow it if the peer connected to this socket, or if this socket was connected outside
	 * the sandbox and passed in.
	 */
	if (KERNEL_READ((struct unix_sock *)peer, peer) == sk ||
	    (KERNEL_READ((struct unix_sock *)sk, peer) == peer && !sandbox_has_socket(sandbox, sk)))
		return 0;
	return check_peer(sandbox, (__u64)peer, false);
}

/* Datagram sockets come here when they connect, and again for each message. */
HOOK(unix_may_send, struct socket *socket, struct socket *other)
{
	return check_policies(check_datagram(sandbox, socket, other));
}
