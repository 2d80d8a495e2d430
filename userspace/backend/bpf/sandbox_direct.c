// SPDX-License-Identifier: GPL-2.0-only
/* With no daemon running, root's `run` makes the cgroup, fills the maps and reads the ring itself.
 */

#include "backend/bpf/sandbox.h"

#include "backend/bpf/checked_calls.h"
#include "backend/bpf/daemon_protocol.h"
#include "backend/bpf/event_source.h"
#include "backend/bpf/instance.h"
#include "backend/bpf/instance_record.h"
#include "backend/bpf/kernel.h"
#include "backend/bpf/load.h"
#include "backend/bpf/proxy_listeners.h"
#include "base/process.h"

struct direct_sandbox {
	struct bpf_sandbox bpf;
	struct instance instance;
	struct kernel kernel;
	struct event_source events;
};

static struct direct_sandbox *direct_of(struct backend_sandbox *common)
{
	return (struct direct_sandbox *)common;
}

static int reserve(struct direct_sandbox *sandbox)
{
	int r = instances_open_kernel(&sandbox->kernel);

	if (r < 0)
		return r;
	sandbox->bpf.record_lock = record_make(&sandbox->instance);
	return sandbox->bpf.record_lock;
}

static int create(const struct plan *plan, struct backend_sandbox **ret)
{
	struct direct_sandbox *sandbox = xcalloc(1, sizeof(*sandbox));
	int r;

	*sandbox = (struct direct_sandbox){
		.instance = {.uid = plan->user.uid, .gid = plan->user.gid},
		.kernel = KERNEL_CLOSED,
		.events = EVENT_SOURCE_NONE,
	};
	bpf_sandbox_init(&sandbox->bpf, &bpf_module_backend);
	r = reserve(sandbox);
	if (r < 0) {
		backend_destroy(&sandbox->bpf.common);
		return r;
	}
	stpcpy(sandbox->bpf.common.id, sandbox->instance.id);
	*ret = &sandbox->bpf.common;
	return 0;
}

static int start(struct backend_sandbox *common, const struct plan *plan,
                 const struct ancillary_data *listeners, int child)
{
	struct direct_sandbox *sandbox = direct_of(common);
	_cleanup_(rule_names_clear) struct rule_names rule_names = {};
	_cleanup_free_ char *origin = NULL;
	struct create_params params = {
		.config = {.mode = plan->policy->mode,
	                   .listen = policy_listen(plan->policy),
	                   .ephemeral = plan->policy->ephemeral,
	                   .has_gofer = plan->policy->isolation == ISOLATION_GVISOR},
		.limits = plan->policy->limits,
		.tables = &plan->ruleset.tables,
		.rule_names = &rule_names,
		.child = child,
		.max_owned = MAX_OWNED,
		.trusted = true,
	};
	int r = process_cgroup(child, &origin);

	if (r < 0)
		return log_error(r, "cannot find the cgroup of the child process: %m");
	r = listeners_identify(listeners->fds, listeners->count, 0, params.config.proxy_listeners);
	if (r < 0)
		return log_error(r, "cannot look at the proxy's sockets: %m");
	params.origin = origin;
	rule_names_make(&plan->ruleset, "", &rule_names);
	r = instance_start(&sandbox->kernel, &sandbox->instance, &params);
	if (r < 0)
		return r;
	sandbox->bpf.slot = sandbox->instance.slot;
	r = bpf_sandbox_open_cgroup(&sandbox->bpf, sandbox->instance.cgroup,
	                            instance_open_kill_file(&sandbox->instance));
	if (r < 0)
		return r;
	sandbox->events.reports = common->proxy->reports;
	return event_source_open(&sandbox->kernel, sandbox->instance.slot, &sandbox->events);
}

static int watch(const struct backend_sandbox *common, struct pollfd ret[BACKEND_FDS])
{
	const struct direct_sandbox *sandbox = (const struct direct_sandbox *)common;

	ret[0] = (struct pollfd){.fd = sandbox->events.reader.fd, .events = POLLIN};
	ret[1] = (struct pollfd){.fd = sandbox->events.reports, .events = POLLIN};
	bpf_sandbox_watch_limits(&sandbox->bpf, ret);
	return -1;
}

static bool dispatch(struct backend_sandbox *common)
{
	struct direct_sandbox *sandbox = direct_of(common);
	struct message message;
	int count = 0;

	for (; count < DISPATCH_BATCH && event_source_next(&sandbox->events, &message); count++)
		message_decode(&message, common->decoder);
	bpf_sandbox_report_limits(&sandbox->bpf);
	return count == DISPATCH_BATCH;
}

static void emit(struct backend_sandbox *sandbox, struct event event)
{
	decoder_emit(sandbox->decoder, event);
}

static int update(struct backend_sandbox *common, const struct ruleset *ruleset)
{
	struct direct_sandbox *sandbox = direct_of(common);
	_cleanup_(rule_names_clear) struct rule_names rule_names = {};
	int r;

	rule_names_make(ruleset, "", &rule_names);
	r = instance_update(&sandbox->kernel, &sandbox->instance, &ruleset->tables, &rule_names);
	if (r >= 0)
		instance_set_listen(&sandbox->kernel, &sandbox->instance,
		                    policy_listen(ruleset->policy));
	return r;
}

/* A child inherits none of the maps' memory, so it maps that again. */
static void take_over(struct backend_sandbox *common)
{
	struct direct_sandbox *sandbox = direct_of(common);

	sandbox->kernel = (struct kernel)KERNEL_CLOSED;
	sandbox->events = (struct event_source)EVENT_SOURCE_NONE;
	if (kernel_open_maps(&sandbox->kernel) >= 0 &&
	    event_source_open(&sandbox->kernel, sandbox->instance.slot, &sandbox->events) >= 0)
		sandbox->events.reports = common->proxy->reports;
}

static void finish(struct backend_sandbox *sandbox, int status)
{
	while (dispatch(sandbox) && !bpf_sandbox_is_populated(sandbox))
		;
	decoder_emit(sandbox->decoder, (struct event){.op = OP_EXIT, .status = status});
}

static void destroy(struct backend_sandbox *common)
{
	struct direct_sandbox *sandbox = direct_of(common);

	event_source_close(&sandbox->events);
	if (*sandbox->instance.id)
		instance_destroy(&sandbox->kernel, &sandbox->instance, false);
	kernel_close(&sandbox->kernel);
	instance_clear(&sandbox->instance);
	bpf_sandbox_clear(&sandbox->bpf);
}

const struct backend bpf_module_backend = {
	.name = "bpf",
	.self_test_path = BPF_SELF_TEST_PATH,
	.create = create,
	.listen = listeners_open,
	.prepare_child = checked_calls_prepare,
	.start = start,
	.enter = checked_calls_enter,
	.self_test = bpf_sandbox_self_test,
	.watch = watch,
	.dispatch = dispatch,
	.emit = emit,
	.is_outside = bpf_sandbox_is_outside,
	.update = update,
	.take_over = take_over,
	.is_populated = bpf_sandbox_is_populated,
	.terminate = bpf_sandbox_terminate,
	.kill = bpf_sandbox_kill,
	.collect_usage = bpf_sandbox_collect_usage,
	.has_created = bpf_sandbox_has_created,
	.finish = finish,
	.destroy = destroy,
};
