// SPDX-License-Identifier: GPL-2.0-only

#include "backend/select.h"

#include "backend/bpf/sandbox.h"
#include "backend/rootless/sandbox.h"

/*
 * With `auto`, a host that cannot enforce with BPF is no error. Any other failure still is one, as
 * is a daemon that refuses.
 */
static int create_direct_if_possible(const struct plan *plan, struct backend_sandbox **ret)
{
	_cleanup_free_ char *messages = NULL;
	char **outer = log_capture(&messages);
	int r = bpf_direct_backend.create(plan, ret);

	log_capture(outer);
	if (r == -EPERM || r == -EOPNOTSUPP)
		return -ENOMEDIUM;
	if (messages)
		fputs(messages, stderr);
	return r;
}

static int create(const struct plan *plan, struct backend_sandbox **ret)
{
	enum backend_choice choice = plan->policy->backend;
	int r = choice == BACKEND_ROOTLESS ? -ENOMEDIUM : bpf_daemon_backend.create(plan, ret);

	if (r == -ENOMEDIUM && choice == BACKEND_BPF)
		return bpf_direct_backend.create(plan, ret);
	if (r == -ENOMEDIUM && choice == BACKEND_AUTO)
		r = create_direct_if_possible(plan, ret);
	return r == -ENOMEDIUM ? rootless_backend.create(plan, ret) : r;
}

int backend_create(const struct plan *plan, struct event_decoder *decoder,
                   const struct proxy *proxy, struct backend_sandbox **ret)
{
	struct backend_sandbox *sandbox = NULL;
	int r = create(plan, &sandbox);

	if (r < 0)
		return r;
	sandbox->decoder = decoder;
	sandbox->proxy = proxy;
	*ret = sandbox;
	return 0;
}
