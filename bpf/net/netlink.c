// SPDX-License-Identifier: GPL-2.0-only
/*
 * In its own network namespace a sandbox may configure devices, but not create them. The kernel
 * puts the other end of a new veth pair in any namespace that the request names, including the
 * host's, and checks no capability there.
 */

#include "net/net.h"

#define RTM_NEWLINK 16
#define NLM_F_CREATE 0x400
#define MAX_MESSAGES (1 << 16)

struct header {
	__u32 length;
	__u16 type, flags;
	__u32 sequence, port;
};

/* The netlink messages of one send call. The kernel has copied them into one linear buffer. */
struct batch {
	const void *next;
	__s64 left;
	bool reached_end;
};

/* Checks one message. Parsing ends at the same point as in netlink_rcv_skb(). */
static long visit_message(__u32 round, void *context)
{
	struct batch *batch = *(struct batch **)context;
	struct header header = {};
	__s64 size;

	if (batch->left >= (__s64)sizeof(header) &&
	    bpf_probe_read_kernel(&header, sizeof(header), batch->next))
		return LOOP_STOP;
	size = ((__s64)header.length + 3) & ~3;
	batch->reached_end = header.length < sizeof(header) || header.length > batch->left;
	batch->next += size;
	batch->left -= size;
	return stop_if(batch->reached_end ||
	               (header.type == RTM_NEWLINK && (header.flags & NLM_F_CREATE)));
}

__noinline int batch_is_harmless(struct batch *batch)
{
	if (!batch)
		return false;
	repeat(MAX_MESSAGES, visit_message, &batch);
	return batch->reached_end;
}

HOOK(netlink_send, struct sock *sk, struct sk_buff *skb)
{
	struct batch batch;

	if (!in_user_netns(sk) || KERNEL_READ(sk, sk_protocol) != NETLINK_ROUTE)
		return 0;
	batch = (struct batch){.next = KERNEL_READ(skb, data), .left = KERNEL_READ(skb, len)};
	if (batch_is_harmless(&batch))
		return 0;
	return check_sandboxes(refuse_builtin(sandbox, OP_PRIVILEGE, BUILTIN_KERNEL,
	                                      "new network device", -EPERM));
}
