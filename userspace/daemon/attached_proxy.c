// SPDX-License-Identifier: GPL-2.0-only
/*
 * A reload executes a policy's next proxy before the banks are swapped, and has it take over the
 * listeners afterwards. The proxy that it replaces drains: it relays its connections to their end.
 * The hooks know a proxy's listeners from the policy's slot. So a proxy that has died, and its
 * listeners with it, is replaced by publishing the same policies again.
 */

#include "daemon/attached_proxy.h"

#include "backend/bpf/instance_record.h"
#include "backend/bpf/proxy_listeners.h"
#include "base/file.h"
#include "daemon/daemon.h"
#include "daemon/targets.h"
#include "host/cgroup.h"
#include "host/credential_slice.h"
#include <signal.h>
#include <sys/stat.h>

#define MAX_DRAIN_BATCHES 4096

/* A proxy is replaced before the names of the rules that it reports by number are forgotten. */
#define MAX_PROXY_REVISIONS (KEPT_RULE_NAMES / 2)

/* These limit the replaced proxies of each policy, which still relay connections. */
#define MAX_DRAINING 8
#define MAX_DRAINING_MS (3600 * 1000ULL)

void attached_proxies_find_user(struct daemon *daemon)
{
	user_clear(&daemon->proxy_user);
	user_find("cordon", &daemon->proxy_user);
}

/* The socket for reports cannot tell, because the draining proxies keep it open. */
bool attached_proxy_is_running(const struct attachment *attachment)
{
	return proxy_is_running(&attachment->proxy) &&
	       attachment->pipeline.event_source.reports >= 0;
}

enum proxy_step {
	START_ON_NEW_SOCKETS,
	SPAWN_SUCCESSOR,
	HAND_OVER,
};

/* Only START_ON_NEW_SOCKETS sets *ret_listeners. */
static int run_proxy(const struct daemon *daemon, struct pending_policy *pending,
                     enum proxy_step step, struct ancillary_data *ret_listeners)
{
	_cleanup_free_ char *cgroup = proxy_cgroup(daemon, pending->attachment);
	_cleanup_free_ char *directory = xformat("%s%s", host_cgroup_root(), cgroup);
	_cleanup_free_ char *procs = path_absolute(directory, "cgroup.procs");
	_cleanup_free_ char *synthetic_names =
		xformat(RULE_NAMES_DIRECTORY "/%u-standins", pending->attachment->pipeline.slot);
	_cleanup_(secrets_freep) struct secrets *secrets = NULL;
	struct proxy_options options = {.ruleset = &pending->plan->ruleset,
	                                .user = &daemon->proxy_user,
	                                .cgroup_procs = procs,
	                                .synthetic_names = synthetic_names,
	                                .open_listeners = listeners_bind,
	                                .start_listening = listeners_listen};

	mkdir(directory, 0755);
	if (step == SPAWN_SUCCESSOR)
		return proxy_spawn_successor(&options, &pending->successor);
	secrets = slice_credentials_load(pending->plan, pending->name, options.user);
	options.secrets = secrets;
	if (step == HAND_OVER)
		return proxy_hand_over(&options, &pending->attachment->proxy, &pending->successor);
	return proxy_start(&options, &pending->proxy, ret_listeners);
}

static int prepare_proxy(const struct daemon *daemon, struct pending_policy *pending)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data proxy_listeners = {};
	int r;

	memcpy(pending->config.proxy_listeners, pending->attachment->proxy_listeners,
	       sizeof(pending->config.proxy_listeners));
	if (attached_proxy_is_running(pending->attachment)) {
		if (pending->keeps_proxy &&
		    pending->attachment->proxy_revisions < MAX_PROXY_REVISIONS)
			return 0;
		return run_proxy(daemon, pending, SPAWN_SUCCESSOR, NULL);
	}
	r = run_proxy(daemon, pending, START_ON_NEW_SOCKETS, &proxy_listeners);
	if (r < 0)
		return r;
	r = listeners_identify(proxy_listeners.fds, proxy_listeners.count, 0,
	                       pending->config.proxy_listeners);
	return r < 0 ? log_error(r, "cannot look at the proxy's sockets: %m") : 0;
}

int attached_proxy_prepare(const struct daemon *daemon, struct pending_policy *pending)
{
	int r = pending->config.guard ? 0 : prepare_proxy(daemon, pending);

	if (r >= 0 || !pending->keeps_proxy)
		return r;
	/* One policy's proxy must not hold up another's, nor the end of a user's exemption. */
	proxy_clear(&pending->proxy);
	proxy_clear(&pending->successor);
	return 0;
}

void attached_proxy_stop(struct attachment *attachment)
{
	/* A proxy that a signal has stopped would be waited for in vain. */
	if (attachment->proxy.pid > 0 && !proxy_is_running(&attachment->proxy))
		kill(attachment->proxy.pid, SIGKILL);
	proxy_stop(&attachment->proxy);
	for (int i = 0; attachment->pipeline.sinks &&
	                attachment->pipeline.event_source.reports >= 0 && i < MAX_DRAIN_BATCHES;
	     i++)
		pipeline_dispatch(&attachment->pipeline);
	if (attachment->pipeline.sinks)
		pipeline_set_proxy(&attachment->pipeline, -EBADF, -EBADF);
	proxy_clear(&attachment->proxy);
}

static void limit_draining(struct attachment *attachment)
{
	if (proxy_limit_draining(&attachment->proxy, MAX_DRAINING, MAX_DRAINING_MS))
		log_notice(
			"%s: closed the connections from more than %d reloads ago, or from before "
			"a reload an hour ago",
			attachment->name, MAX_DRAINING);
}

void attached_proxy_commit(const struct daemon *daemon, struct pending_policy *pending)
{
	struct attachment *attachment = pending->attachment;

	if (pending->successor.pid > 0) {
		attachment->proxy_revisions = 0;
		if (run_proxy(daemon, pending, HAND_OVER, NULL) < 0)
			log_notice(
				"%s: the new rules are in force; connections to names fail until "
				"the daemon has started another proxy",
				attachment->name);
		limit_draining(attachment);
	} else if (pending->config.guard || pending->proxy.pid > 0) {
		attachment->proxy_revisions = 0;
		attachment->proxy_restarts +=
			!pending->config.guard && attachment->proxy.reports >= 0;
		attached_proxy_stop(attachment);
		attachment->proxy = TAKE_AS(pending->proxy, (struct proxy)PROXY_NONE);
		memcpy(attachment->proxy_listeners, pending->config.proxy_listeners,
		       sizeof(attachment->proxy_listeners));
		pipeline_set_proxy(&attachment->pipeline, attachment->proxy.reports,
		                   attachment->proxy.synthetic_names);
	} else {
		attachment->proxy_revisions++;
	}
}

static bool any_lacks_proxy(struct daemon *daemon)
{
	for_each_attachment(attachment, daemon)
		if (attachment_lacks_proxy(daemon, attachment))
			return true;
	return false;
}

int attached_proxies_tend(struct daemon *daemon)
{
	for_each_attachment(attachment, daemon)
		limit_draining(attachment);
	if (any_lacks_proxy(daemon))
		attached_publish_again(daemon);
	return any_lacks_proxy(daemon) ? -ESRCH : 0;
}
