// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each attached policy has one slot in each of two banks. A reload fills the inactive bank, which
 * no hook reads, and then swaps the banks. So a daemon that is killed at any step leaves either
 * the old policies in force or the new. Nothing after the swap fails a reload: a proxy that is
 * missing then is started again like one that has died.
 */

#include "daemon/attached.h"

#include "backend/bpf/attach.h"
#include "backend/bpf/detach.h"
#include "backend/bpf/instance_record.h"
#include "backend/bpf/publish.h"
#include "daemon/attached_proxy.h"
#include "daemon/attached_tmpdir.h"
#include "daemon/daemon.h"
#include "daemon/event_pipeline.h"
#include "daemon/policy_directory.h"
#include "daemon/targets.h"
#include "host/cgroup.h"

static struct sandbox *slot_of(const struct daemon *daemon, const struct attachment *attachment,
                               unsigned bank)
{
	return &daemon->kernel.sandboxes[SLOT_ATTACHED(attachment - daemon->attachments, bank)];
}

static uint32_t slot_number(const struct daemon *daemon, const struct sandbox *sandbox)
{
	return sandbox - daemon->kernel.sandboxes;
}

static void on_refusal(const struct event_pipeline *pipeline, const struct event *event,
                       json_t *fields)
{
	struct daemon *daemon = pipeline->context;

	attached_refusals_add(daemon, daemon->attachments[ATTACHED_INDEX(pipeline->slot)].name,
	                      event, fields);
}

static int open_pipeline(struct daemon *daemon, struct attachment *attachment, bool adopted)
{
	uint32_t ring_slot = slot_number(daemon, slot_of(daemon, attachment, 0));
	int r;

	/* The last daemon may have been killed while it removed this policy. */
	if (!adopted || !kernel_has_ring(&daemon->kernel, ring_slot)) {
		adopted = false;
		r = kernel_make_ring(&daemon->kernel, ring_slot);
		if (r < 0)
			return r;
	}
	attachment->pipeline = (struct event_pipeline){
		.sinks = &daemon->sinks,
		.slot = ring_slot,
		.owner = OWNER_IS_ACTOR,
		.on_refusal = on_refusal,
		.context = daemon,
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

void attached_dispatch(struct daemon *daemon)
{
	for_each_attachment(attachment, daemon)
		if (attachment->pipeline.sinks)
			pipeline_dispatch(&attachment->pipeline);
}

bool attachment_is_in_force(const struct daemon *daemon, const struct attachment *attachment)
{
	return slot_of(daemon, attachment, kernel_active_bank(&daemon->kernel))->id;
}

const struct attachment *attached_find(const struct daemon *daemon, const char *name)
{
	for (const struct attachment *each = daemon->attachments;
	     each < daemon->attachments + MAX_ATTACHED; each++)
		if (attachment_is_in_force(daemon, each) && (!name || streq(each->name, name)))
			return each;
	return NULL;
}

static bool is_wanted(const pending_policies *list, const struct attachment *attachment)
{
	for_each(pending, list)
		if (pending->attachment == attachment)
			return true;
	return false;
}

static int init_attachment(struct daemon *daemon, struct attachment *attachment, const char *name)
{
	uint32_t ring_slot = slot_number(daemon, slot_of(daemon, attachment, 0));

	assert(!*attachment->name);
	for (unsigned bank = 0; bank < 2; bank++)
		*slot_of(daemon, attachment, bank) = (struct sandbox){.slot = ring_slot + bank,
		                                                      .ring_slot = ring_slot,
		                                                      .max_owned = MAX_OWNED,
		                                                      .attached = true};
	rule_names_remove(ring_slot);
	stpcpy(attachment->name, name);
	attachment->proxy_restarts = 0;
	return open_pipeline(daemon, attachment, false);
}

/* Gives a pending policy the attachment that has its name, or else one that is unused. */
static int choose_attachment(struct daemon *daemon, const pending_policies *list,
                             struct pending_policy *pending)
{
	struct attachment *unused = NULL;

	for_each_attachment(attachment, daemon) {
		if (streq(attachment->name, pending->name))
			pending->attachment = attachment;
		if (!*attachment->name && !unused && !is_wanted(list, attachment))
			unused = attachment;
	}
	pending->attachment = pending->attachment ?: unused;
	if (!pending->attachment)
		return log_error(E2BIG,
		                 "more than %d policies would be attached, which is the limit",
		                 MAX_ATTACHED);
	return 0;
}

static int open_attachment(struct daemon *daemon, const struct pending_policy *pending)
{
	if (!*pending->attachment->name)
		return init_attachment(daemon, pending->attachment, pending->name);
	return pending->attachment->pipeline.sinks
	               ? 0
	               : open_pipeline(daemon, pending->attachment, true);
}

/* Derives the rule names and the settings from a compiled plan. */
static void describe_plan(struct pending_policy *pending)
{
	const struct policy *policy = &pending->plan->written;
	_cleanup_free_ char *targets = NULL;

	for_each(entry, &policy->lists[LIST_ATTACH])
		replace(&targets,
		        xformat("%s%s%s", targets ?: "", targets ? " " : "", entry->text));
	rule_names_make(&pending->plan->ruleset, targets ?: "", &pending->rule_names);
	pending->config = (struct sandbox_config){.mode = policy->mode,
	                                          .listen = policy_listen(policy),
	                                          .guard = policy->guard,
	                                          .has_exemptions = pending->exempt.count > 0};
}

void attached_get_rule_bases(const struct daemon *daemon, struct rule_base ret[MAX_ATTACHED])
{
	for (int i = 0; i < MAX_ATTACHED; i++) {
		const struct attachment *attachment = &daemon->attachments[i];

		stpcpy(ret[i].name, attachment->name);
		ret[i].base = rule_names_next_base(pipeline_rule_names(&attachment->pipeline));
	}
}

int attached_compile(const struct daemon *daemon, const struct rule_base bases[MAX_ATTACHED],
                     pending_policies *list)
{
	_cleanup_(protected_files_clear) protected_files protect = {};

	protected_files_add(&protect, daemon->policies, "builtin:policy-file");
	protected_files_add(&protect, daemon->sinks.path, "builtin:audit-file");
	for_each(pending, list) {
		_cleanup_(strings_clear) strings tmpdirs = {};
		struct plan_additions additions = {.protect = &protect,
		                                   .attached_tmpdirs = &tmpdirs};
		int r;

		attached_tmpdirs_list(list, pending, &tmpdirs);
		for (int i = 0; i < MAX_ATTACHED; i++)
			if (streq(bases[i].name, pending->name))
				additions.rule_base = bases[i].base;
		r = plan_compile(pending->plan, &additions);
		if (r < 0)
			return r;
		exemptions_resolve(pending->plan->policy, &pending->exempt);
		describe_plan(pending);
	}
	return 0;
}

bool attachment_lacks_proxy(const struct daemon *daemon, const struct attachment *attachment)
{
	const struct sandbox *active =
		slot_of(daemon, attachment, kernel_active_bank(&daemon->kernel));

	return active->id && !active->config.guard && !attached_proxy_is_running(attachment);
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
	if (!pending->config.guard)
		attached_tmpdir_make(pending->name);
	if (!next->id)
		next->id = active->id ?: kernel_new_id(kernel);
	r = attached_proxy_prepare(daemon, pending);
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

/* Moves the plan and the proxy into the attachment, once the policy is in force. */
static void commit_policy(const struct daemon *daemon, struct pending_policy *pending)
{
	struct attachment *attachment = pending->attachment;

	if (TAKE_AS(pending->shares_written, false))
		attachment->plan->written = (struct policy){};
	if (attachment->plan != pending->plan)
		plan_free(attachment->plan);
	attachment->plan = pending->plan;
	free(attachment->exempt.items);
	attachment->exempt = TAKE_AS(pending->exempt, (uids){});
	attachment->pipeline.decoder.names = &pending->plan->ruleset.names;
	pipeline_add_rule_names(&attachment->pipeline, &pending->rule_names, KEPT_RULE_NAMES);
	attached_proxy_commit(daemon, pending);
}

static void remove_attachment(struct daemon *daemon, struct attachment *attachment)
{
	_cleanup_free_ char *cgroup = proxy_cgroup(daemon, attachment);

	kernel_synchronize(&daemon->kernel);
	attached_proxy_stop(attachment);
	while (attachment->pipeline.sinks && pipeline_dispatch(&attachment->pipeline))
		;
	pipeline_close(&attachment->pipeline);
	for (int bank = 1; bank >= 0; bank--)
		kernel_free_slot(&daemon->kernel,
		                 slot_number(daemon, slot_of(daemon, attachment, bank)));
	cgroup_remove(cgroup);
	attached_tmpdir_remove(attachment->name);
	plan_free(TAKE_PTR(attachment->plan));
	free(TAKE_AS(attachment->exempt, (uids){}).items);
	*attachment->name = 0;
}

/* Returns a bit for the index of each deny policy. */
static uint32_t deny_policies(const struct daemon *daemon, const pending_policies *list)
{
	uint32_t indexes = 0;

	for_each(pending, list)
		if (!pending->config.guard)
			indexes |= 1U << (pending->attachment - daemon->attachments);
	return indexes;
}

int attached_stage(struct daemon *daemon, pending_policies *list)
{
	int r;

	r = targets_check(daemon, list);
	if (r < 0)
		return r;
	r = kernel_clear_names(&daemon->kernel);
	if (r < 0)
		return r;
	for_each(pending, list) {
		r = choose_attachment(daemon, list, pending);
		if (r < 0)
			return r;
	}
	return targets_publish(daemon, list);
}

int attached_check_staged(const struct daemon *daemon, const pending_policies *list, bool force)
{
	return detach_check(&daemon->kernel, deny_policies(daemon, list), force);
}

/* Does all that can fail before the swap. The policies in force are not touched. */
static int prepare_inactive_bank(struct daemon *daemon, pending_policies *list, bool force)
{
	/* The policies in force, when they are published again, bind what they bound before. */
	bool may_detach = !list->count || !list->items[0].keeps_proxy;
	int r;

	r = attached_stage(daemon, list);
	if (r >= 0 && may_detach)
		r = attached_check_staged(daemon, list, force);
	if (r < 0)
		return r;
	for_each(pending, list) {
		r = open_attachment(daemon, pending);
		if (r < 0)
			return r;
		r = fill_inactive_slot(daemon, pending);
		if (r < 0)
			return r;
	}
	/* This stops idle slices, so it comes when nothing else can fail. */
	return may_detach ? detach_prepare(&daemon->kernel, deny_policies(daemon, list), force) : 0;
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
	for_each(pending, list)
		commit_policy(daemon, pending);
	for_each_attachment(attachment, daemon)
		if (*attachment->name && !is_wanted(list, attachment))
			remove_attachment(daemon, attachment);
	return 0;
}

/* Lists the policies in force, with their own plans. Lists none if one of them has no plan. */
static void list_in_force(struct daemon *daemon, pending_policies *out)
{
	for_each_attachment(attachment, daemon) {
		struct pending_policy pending = PENDING_POLICY_NONE;

		if (!attachment_is_in_force(daemon, attachment))
			continue;
		if (!attachment->plan) {
			out->count = 0;
			return;
		}
		pending.plan = attachment->plan;
		pending.attachment = attachment;
		pending.keeps_proxy = true;
		stpcpy(pending.name, attachment->name);
		vec_push(out, pending);
	}
	vec_sort(out, pending_policies_compare);
}

int attached_copy(struct daemon *daemon, pending_policies *out)
{
	list_in_force(daemon, out);
	for_each(pending, out) {
		int r;

		pending->plan = xcalloc(1, sizeof(*pending->plan));
		pending->plan->written = pending->attachment->plan->written;
		pending->shares_written = true;
		r = plan_attach(pending->plan);
		if (r < 0)
			return r;
	}
	return 0;
}

int attached_publish_again(struct daemon *daemon)
{
	_cleanup_(pending_policies_clear) pending_policies list = {};

	list_in_force(daemon, &list);
	for_each(pending, &list) {
		for_each(uid, &pending->attachment->exempt)
			vec_push(&pending->exempt, *uid);
		describe_plan(pending);
	}
	return list.count ? attached_publish(daemon, &list, false) : 0;
}
