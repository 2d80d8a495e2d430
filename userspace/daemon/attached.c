// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each attached policy has one slot in each of two banks. A reload fills the inactive bank, which
 * no hook reads, and then swaps the banks. So a daemon that is killed at any step leaves either
 * the old policies in force or the new. Only after the swap are the old proxies replaced, and the
 * policies that have gone removed.
 */

#include "daemon/attached.h"

#include "backend/bpf/attach.h"
#include "backend/bpf/detach.h"
#include "backend/bpf/instance_record.h"
#include "backend/bpf/proxy_listeners.h"
#include "backend/bpf/publish.h"
#include "base/file.h"
#include "daemon/daemon.h"
#include "daemon/event_pipeline.h"
#include "daemon/policy_directory.h"
#include "daemon/targets.h"
#include "host/cgroup.h"
#include "host/credential_slice.h"
#include <sys/stat.h>

#define KEPT_RULE_NAMES 64 /* the ring may be several reloads behind */
#define MAX_DRAIN_BATCHES 4096

// NOLINTBEGIN(bugprone-macro-parentheses): `each` is being declared
#define for_each_attachment(each, daemon)                                                          \
	for (struct attachment *each = (daemon)->attachments;                                      \
	     (each) < (daemon)->attachments + MAX_ATTACHED; (each)++)
// NOLINTEND(bugprone-macro-parentheses)

static struct sandbox *slot_of(const struct daemon *daemon, const struct attachment *attachment,
                               unsigned bank)
{
	return &daemon->kernel.sandboxes[SLOT_ATTACHED(attachment - daemon->attachments, bank)];
}

static uint32_t slot_number(const struct daemon *daemon, const struct sandbox *sandbox)
{
	return sandbox - daemon->kernel.sandboxes;
}

static int open_pipeline(struct daemon *daemon, struct attachment *attachment, bool adopted)
{
	int r;

	attachment->pipeline = (struct event_pipeline){
		.sinks = &daemon->sinks,
		.slot = slot_number(daemon, slot_of(daemon, attachment, 0)),
		.owner = OWNER_IS_ACTOR,
	};
	r = pipeline_open(&attachment->pipeline, attachment->name, daemon->loop, &daemon->kernel,
	                  adopted);
	if (r < 0)
		pipeline_close(&attachment->pipeline);
	return r;
}

void attached_adopt(struct daemon *daemon)
{
	for_each_attachment(attachment, daemon) {
		const struct sandbox *sandbox =
			slot_of(daemon, attachment, !slot_of(daemon, attachment, 0)->id);

		attachment->proxy = (struct proxy)PROXY_NONE;
		if (!sandbox->id)
			continue;
		snprintf(attachment->name, sizeof(attachment->name), "%s", sandbox->name);
		open_pipeline(daemon, attachment, true);
	}
}

bool attached_has(const struct daemon *daemon, const char *name)
{
	for (const struct attachment *each = daemon->attachments;
	     each < daemon->attachments + MAX_ATTACHED; each++)
		if (slot_of(daemon, each, kernel_active_bank(&daemon->kernel))->id &&
		    (!name || streq(each->name, name)))
			return true;
	return false;
}

static int init_attachment(struct daemon *daemon, struct attachment *attachment, const char *name)
{
	uint32_t ring_slot = slot_number(daemon, slot_of(daemon, attachment, 0));
	int r;

	assert(!*attachment->name);
	for (unsigned bank = 0; bank < 2; bank++)
		*slot_of(daemon, attachment, bank) = (struct sandbox){.slot = ring_slot + bank,
		                                                      .ring_slot = ring_slot,
		                                                      .max_owned = MAX_OWNED,
		                                                      .attached = true};
	rule_names_remove(ring_slot);
	stpcpy(attachment->name, name);
	r = kernel_make_ring(&daemon->kernel, ring_slot);
	if (r < 0)
		return r;
	return open_pipeline(daemon, attachment, false);
}

/* Gives a pending policy the attachment that has its name, or else a new one. */
static int find_attachment(struct daemon *daemon, struct pending_policy *pending)
{
	struct attachment *unused = NULL;

	for_each_attachment(attachment, daemon) {
		if (streq(attachment->name, pending->name))
			pending->attachment = attachment;
		if (!*attachment->name && !unused)
			unused = attachment;
	}
	if (pending->attachment)
		return pending->attachment->pipeline.sinks
		               ? 0
		               : open_pipeline(daemon, pending->attachment, true);
	if (!unused)
		return log_error(E2BIG,
		                 "more than %d policies would be attached, which is the limit",
		                 MAX_ATTACHED);
	pending->attachment = unused;
	return init_attachment(daemon, unused, pending->name);
}

static int compile(const struct daemon *daemon, struct pending_policy *pending)
{
	const struct rule_names *latest = pipeline_rule_names(&pending->attachment->pipeline);
	const struct policy *policy = &pending->plan->written;
	_cleanup_(protected_files_clear) protected_files protect = {};
	_cleanup_free_ char *targets = NULL;
	int r;

	protected_files_add(&protect, daemon->policies, "builtin:policy-file");
	protected_files_add(&protect, daemon->sinks.path, "builtin:audit-file");
	r = plan_compile(pending->plan,
	                 &(struct plan_additions){.protect = &protect,
	                                          .rule_base = rule_names_next_base(latest)});
	if (r < 0)
		return r;
	for_each(entry, &policy->lists[LIST_ATTACH])
		replace(&targets,
		        xformat("%s%s%s", targets ?: "", targets ? " " : "", entry->text));
	rule_names_make(&pending->plan->ruleset, targets ?: "", &pending->rule_names);
	pending->config = (struct sandbox_config){
		.mode = policy->mode, .listen = policy_listen(policy), .guard = policy->guard};
	return 0;
}

static bool has_proxy(const struct attachment *attachment)
{
	return attachment->proxy.pid > 0 && attachment->pipeline.event_source.reports >= 0;
}

/* With `ret_listeners`, starts a proxy on new sockets. Otherwise replaces the running one. */
static int run_proxy(const struct daemon *daemon, struct pending_policy *pending,
                     struct ancillary_data *ret_listeners)
{
	_cleanup_free_ char *cgroup = proxy_cgroup(daemon, pending->attachment);
	_cleanup_free_ char *directory = xformat("%s%s", host_cgroup_root(), cgroup);
	_cleanup_free_ char *procs = path_absolute(directory, "cgroup.procs");
	_cleanup_free_ char *synthetic_names =
		xformat(RULE_NAMES_DIRECTORY "/%u-standins", pending->attachment->pipeline.slot);
	_cleanup_(user_clear) struct user user = {};
	_cleanup_(secrets_freep) struct secrets *secrets = NULL;
	struct proxy_options options = {.ruleset = &pending->plan->ruleset,
	                                .user = &user,
	                                .cgroup_procs = procs,
	                                .synthetic_names = synthetic_names,
	                                .open_listeners = listeners_open};

	user_find("cordon", &user);
	options.secrets = secrets = slice_credentials_load(pending->plan, pending->name, &user);
	mkdir(directory, 0755);
	return ret_listeners ? proxy_start(&options, &pending->proxy, ret_listeners)
	                     : proxy_replace(&options, &pending->attachment->proxy);
}

static int find_listeners(const struct daemon *daemon, struct pending_policy *pending)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data proxy_listeners = {};
	int r;

	if (pending->config.guard)
		return 0;
	if (has_proxy(pending->attachment)) {
		memcpy(pending->config.proxy_listeners, pending->attachment->proxy_listeners,
		       sizeof(pending->config.proxy_listeners));
		return 0;
	}
	r = run_proxy(daemon, pending, &proxy_listeners);
	if (r < 0)
		return r;
	r = listeners_identify(proxy_listeners.fds, proxy_listeners.count, 0,
	                       pending->config.proxy_listeners);
	return r < 0 ? log_error(r, "cannot look at the proxy's sockets: %m") : 0;
}

/* No hook still reads the inactive slot, because kernel_clear_names() has waited for them all. */
static int fill_inactive_slot(const struct daemon *daemon, struct pending_policy *pending)
{
	const struct kernel *kernel = &daemon->kernel;
	const struct sandbox *active =
		slot_of(daemon, pending->attachment, kernel_active_bank(kernel));
	struct sandbox *next = slot_of(daemon, pending->attachment, !kernel_active_bank(kernel));
	int r;

	stpcpy(next->name, pending->name);
	if (!next->id)
		next->id = active->id ?: kernel_new_id(kernel);
	r = find_listeners(daemon, pending);
	if (r < 0)
		return r;
	r = rule_names_save(next->ring_slot, &pending->rule_names);
	if (r < 0)
		return r;
	r = kernel_set_tables(kernel, next->slot, &pending->plan->ruleset.tables);
	if (r < 0)
		return r;
	return kernel_set_config(kernel, next->slot, &pending->config);
}

/* Stops a policy's proxy, and logs its last reports. */
static void drop_proxy(struct attachment *attachment)
{
	proxy_stop(&attachment->proxy);
	for (int i = 0; attachment->pipeline.sinks &&
	                attachment->pipeline.event_source.reports >= 0 && i < MAX_DRAIN_BATCHES;
	     i++)
		pipeline_dispatch(&attachment->pipeline);
	if (attachment->pipeline.sinks)
		pipeline_set_proxy(&attachment->pipeline, -EBADF, -EBADF);
	proxy_clear(&attachment->proxy);
}

/* Moves the plan and the proxy into the attachment, once the policy is in force. */
static int commit_policy(const struct daemon *daemon, struct pending_policy *pending)
{
	struct attachment *attachment = pending->attachment;

	if (attachment->plan != pending->plan)
		plan_free(attachment->plan);
	attachment->plan = pending->plan;
	attachment->pipeline.decoder.names = &pending->plan->ruleset.names;
	pipeline_add_rule_names(&attachment->pipeline, &pending->rule_names, KEPT_RULE_NAMES);
	if (!pending->config.guard && pending->proxy.pid <= 0)
		return run_proxy(daemon, pending, NULL);
	drop_proxy(attachment);
	attachment->proxy = TAKE_AS(pending->proxy, (struct proxy)PROXY_NONE);
	memcpy(attachment->proxy_listeners, pending->config.proxy_listeners,
	       sizeof(attachment->proxy_listeners));
	return pipeline_set_proxy(&attachment->pipeline, attachment->proxy.reports,
	                          attachment->proxy.synthetic_names);
}

static void remove_attachment(struct daemon *daemon, struct attachment *attachment)
{
	_cleanup_free_ char *cgroup = proxy_cgroup(daemon, attachment);

	kernel_synchronize(&daemon->kernel);
	drop_proxy(attachment);
	while (attachment->pipeline.sinks && pipeline_dispatch(&attachment->pipeline))
		;
	pipeline_close(&attachment->pipeline);
	for (int bank = 1; bank >= 0; bank--)
		kernel_free_slot(&daemon->kernel,
		                 slot_number(daemon, slot_of(daemon, attachment, bank)));
	cgroup_remove(cgroup);
	plan_free(TAKE_PTR(attachment->plan));
	*attachment->name = 0;
}

static bool is_wanted(const pending_policies *list, const struct attachment *attachment)
{
	for_each(pending, list)
		if (pending->attachment == attachment)
			return true;
	return false;
}

/* Does all that can fail before the swap. The policies in force are not touched. */
static int prepare_inactive_bank(struct daemon *daemon, pending_policies *list, bool force)
{
	uint32_t deny_policies = 0;
	int r;

	r = targets_check(daemon, list);
	if (r < 0)
		return r;
	r = kernel_clear_names(&daemon->kernel);
	if (r < 0)
		return r;
	for_each(pending, list) {
		r = find_attachment(daemon, pending);
		if (r < 0)
			return r;
		r = compile(daemon, pending);
		if (r < 0)
			return r;
		if (!pending->config.guard)
			deny_policies |= 1U << (pending->attachment - daemon->attachments);
	}
	r = targets_publish(daemon, list);
	if (r < 0)
		return r;
	r = detach_prepare(&daemon->kernel, deny_policies, force);
	if (r < 0)
		return r;
	for_each(pending, list) {
		r = fill_inactive_slot(daemon, pending);
		if (r < 0)
			return r;
	}
	return 0;
}

int attached_publish(struct daemon *daemon, pending_policies *list, bool force)
{
	int r = prepare_inactive_bank(daemon, list, force);

	if (r < 0)
		return r;
	for_each_attachment(attachment, daemon)
		if (!is_wanted(list, attachment))
			slot_of(daemon, attachment, !kernel_active_bank(&daemon->kernel))->id = 0;

	kernel_swap_banks(&daemon->kernel);

	/* Markers let units start, so they are written only if the policies are known to be
	 * enforced. */
	targets_write_markers(daemon->enforces ? list : &(pending_policies){});
	for_each(pending, list) {
		int result = commit_policy(daemon, pending);

		if (result < 0)
			r = result;
	}
	for_each_attachment(attachment, daemon)
		if (*attachment->name && !is_wanted(list, attachment))
			remove_attachment(daemon, attachment);
	return r;
}

void attached_refresh(struct daemon *daemon)
{
	_cleanup_(pending_policies_clear) pending_policies list = {};
	struct stat users = {};
	bool stale;

	stat("/etc/passwd", &users);
	stale = memcmp(&users.st_ctim, &daemon->users_changed, sizeof(users.st_ctim)) != 0;
	for_each_attachment(attachment, daemon) {
		struct pending_policy pending = {
			.plan = attachment->plan, .attachment = attachment, .proxy = PROXY_NONE};

		if (!slot_of(daemon, attachment, kernel_active_bank(&daemon->kernel))->id)
			continue;
		if (!attachment->plan)
			return;
		stale |= !attachment->plan->policy->guard && !has_proxy(attachment);
		stpcpy(pending.name, attachment->name);
		vec_push(&list, pending);
	}
	vec_sort(&list, pending_policies_compare);
	if (stale && (!list.count || attached_publish(daemon, &list, false) >= 0))
		daemon->users_changed = users.st_ctim;
}
