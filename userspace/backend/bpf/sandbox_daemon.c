// SPDX-License-Identifier: GPL-2.0-only
/*
 * `run` as a client of the daemon, which does the privileged work and forwards the events. The
 * sandbox outlives the daemon: while that is away, `run` keeps trying to resume with its successor.
 */

#include "backend/bpf/sandbox.h"

#include "backend/bpf/checked_calls.h"
#include "backend/bpf/daemon_client.h"
#include "backend/bpf/daemon_protocol.h"
#include "backend/bpf/proxy_listeners.h"
#include "base/text.h"
#define RETRY_MS 250
#define SELF_TEST_MS 60000

struct daemon_sandbox {
	struct bpf_sandbox bpf;
	int daemon; /* the connection, or negative while the daemon is away */
};

static struct daemon_sandbox *client_of(struct backend_sandbox *common)
{
	return (struct daemon_sandbox *)common;
}

static int connect_to_daemon(struct daemon_sandbox *sandbox)
{
	int fd = daemon_connect();

	if (fd < 0)
		return fd;
	sandbox->daemon = fd;
	return 0;
}

/* Sends a request and waits for the reply. Fails only if the daemon is away, and does not log. */
static int exchange(struct daemon_sandbox *sandbox, struct request *request, const int *fds,
                    size_t count, struct reply *ret)
{
	struct event_decoder *decoder = sandbox->bpf.common.decoder;
	int r;

	if (sandbox->daemon < 0)
		return -ECONNREFUSED;
	r = daemon_send(sandbox->daemon, request, fds, count);
	if (r >= 0 || r == -EPIPE)
		r = daemon_await(sandbox->daemon, REPLY_SECONDS, decoder ? message_decode : NULL,
		                 decoder, ret);
	if (r >= 0)
		return r;
	/* The watchdog has a copy of the socket, and the daemon lets nobody resume before it ends.
	 */
	shutdown(sandbox->daemon, SHUT_RDWR);
	closep(&sandbox->daemon);
	return r;
}

/* exchange(), but it logs, and fails too if the daemon refuses. */
static int call(struct daemon_sandbox *sandbox, struct request *request, const int *fds,
                size_t count, struct reply *ret)
{
	int r = exchange(sandbox, request, fds, count, ret);

	return r < 0 ? log_daemon_unreachable(r) : reply_check(ret);
}

/* The reply has the id, the directory of the daemon's policies, a newline, and its audit file. */
static void read_reservation(struct backend_sandbox *sandbox, char *reply)
{
	char *directory = strchr(reply, '/'), *audit = directory ? strchr(directory, '\n') : NULL;

	snprintf(sandbox->id, sizeof(sandbox->id), "%.*s", (int)ID_SIZE - 1, reply);
	if (!audit)
		return;
	*audit++ = 0;
	protected_files_add(&sandbox->protect, directory, "builtin:policy-file");
	if (*audit)
		protected_files_add(&sandbox->protect, audit, "builtin:audit-file");
}

static int reserve(struct daemon_sandbox *sandbox, const struct plan *plan)
{
	const struct limits *limits = &plan->policy->limits;
	struct request request = {
		.verb = VERB_RESERVE, .uid = plan->user.uid, .gid = plan->user.gid};
	_cleanup_(reply_clear) struct reply reply = {.fd = -EBADF};
	bool is_root = geteuid() == 0;
	int r = connect_to_daemon(sandbox);

	if (r >= 0)
		r = exchange(sandbox, &request, NULL, 0, &reply);
	if (r == -ENOENT || r == -ECONNREFUSED)
		return -ENOMEDIUM;
	/* Root needs no daemon, so it does without one that is going away or is another version's.
	 */
	if (is_root && r != -EACCES && (r < 0 || reply.message.error == -EPROTONOSUPPORT))
		return -ENOMEDIUM;
	if (r < 0)
		return log_daemon_unreachable(r);
	r = reply_check(&reply);
	if (r < 0)
		return r;
	if ((limits->io || limits->iops) && !(reply.message.features & FEATURE_IO_LIMITS))
		return log_error(EOPNOTSUPP, "the daemon is too old to limit disk I/O; after an "
		                             "upgrade, restart it");
	read_reservation(&sandbox->bpf.common, reply.message.text);
	sandbox->bpf.record_lock = TAKE_FD(reply.fd);
	return 0;
}

static int create(const struct plan *plan, struct backend_sandbox **ret)
{
	struct daemon_sandbox *sandbox = xcalloc(1, sizeof(*sandbox));
	int r;

	bpf_sandbox_init(&sandbox->bpf, &bpf_daemon_backend);
	sandbox->daemon = -EBADF;
	r = reserve(sandbox, plan);
	if (r < 0) {
		backend_destroy(&sandbox->bpf.common);
		return r;
	}
	*ret = &sandbox->bpf.common;
	return 0;
}

static int start(struct backend_sandbox *common, const struct plan *plan,
                 const struct ancillary_data *listeners, int child)
{
	struct daemon_sandbox *sandbox = client_of(common);
	struct request request = {
		.verb = VERB_START,
		.mode = plan->policy->mode,
		.listen = policy_listen(plan->policy),
		.ephemeral = plan->policy->ephemeral,
		.has_gofer = plan->policy->isolation == ISOLATION_GVISOR,
		.for_floor = {.isolation = plan->policy->isolation, .is_trial = plan->is_trial},
	};
	_cleanup_close_ int blob = policy_blob_pack(&plan->ruleset, &request);
	_cleanup_(reply_clear) struct reply reply = {.fd = -EBADF};
	int fds[FD_LISTENERS + MAX_LISTENERS] = {
		[FD_POLICY_BLOB] = blob,
		[FD_CHILD] = child,
		[FD_REPORTS] = common->proxy->reports,
		[FD_SYNTHETIC_NAMES] = common->proxy->synthetic_names,
	};
	int r;

	if (blob < 0)
		return log_error(blob, "cannot hand the policy to the daemon: %m");
	request_set_limits(&request, &plan->policy->limits);
	assert(listeners->count <= MAX_LISTENERS);
	memcpy(fds + FD_LISTENERS, listeners->fds, listeners->count * sizeof(int));
	/* daemon_send() puts the descriptor FD_SENDER in front. */
	r = call(sandbox, &request, fds + 1, FD_LISTENERS - 1 + listeners->count, &reply);
	if (r < 0)
		return r;
	sandbox->bpf.slot = reply.message.slot;
	return bpf_sandbox_open_cgroup(&sandbox->bpf, reply.message.text, TAKE_FD(reply.fd));
}

static int watch(const struct backend_sandbox *common, struct pollfd ret[BACKEND_FDS])
{
	const struct daemon_sandbox *sandbox = (const struct daemon_sandbox *)common;

	ret[0] = (struct pollfd){.fd = sandbox->daemon, .events = POLLIN};
	ret[1] = (struct pollfd){.fd = -EBADF};
	bpf_sandbox_watch_limits(&sandbox->bpf, ret);
	return sandbox->daemon < 0 ? RETRY_MS : -1;
}

/* Tells a daemon that has been restarted of this sandbox, if there is one. */
static void resume(struct daemon_sandbox *sandbox)
{
	const struct backend_sandbox *common = &sandbox->bpf.common;
	int fds[] = {common->proxy->reports, common->proxy->synthetic_names};
	_cleanup_(reply_clear) struct reply reply = {.fd = -EBADF};
	struct request request = {.verb = VERB_RESUME};

	if (sandbox->daemon >= 0)
		return;
	stpcpy(request.id, common->id);
	if (connect_to_daemon(sandbox) < 0 ||
	    exchange(sandbox, &request, fds, ELEMENTS(fds), &reply) < 0 || reply.message.error)
		closep(&sandbox->daemon);
}

static bool receive(struct daemon_sandbox *sandbox, struct message *ret)
{
	ssize_t size;

	resume(sandbox);
	size = recv(sandbox->daemon, ret, sizeof(*ret), MSG_DONTWAIT);
	if (!size || (size < 0 && errno != EAGAIN && errno != ECONNRESET))
		closep(&sandbox->daemon);
	return size > 0;
}

static bool dispatch(struct backend_sandbox *common)
{
	struct daemon_sandbox *sandbox = client_of(common);
	struct message message;
	int count = 0;

	for (; count < DISPATCH_BATCH && receive(sandbox, &message); count++)
		message_decode(&message, common->decoder);
	bpf_sandbox_report_limits(&sandbox->bpf);
	return count == DISPATCH_BATCH;
}

/* The event of the refusal takes a while to come by way of the daemon. */
static int self_test(struct backend_sandbox *common, int result)
{
	const struct daemon_sandbox *sandbox = client_of(common);
	const struct event_decoder *decoder = common->decoder;

	if (result != -EACCES)
		return bpf_sandbox_self_test(common, result);
	do
		dispatch(common);
	while (decoder->awaits_self_test && sandbox->daemon >= 0 &&
	       poll(&(struct pollfd){.fd = sandbox->daemon, .events = POLLIN}, 1, SELF_TEST_MS) >
	               0);
	if (!decoder->self_test_path)
		return log_error(ECONNRESET,
		                 "the daemon did not confirm the sandbox, so nothing was started");
	return bpf_sandbox_self_test(common, result);
}

static void emit(struct backend_sandbox *common, struct event event)
{
	struct request request = {
		.verb = VERB_EMIT, .op = event.op, .pid = (int32_t)event.actor.pid};
	const struct daemon_sandbox *sandbox = client_of(common);

	decoder_emit(common->decoder, event);
	if (event.isolation)
		request.isolation = text_index(event.isolation, isolation_names);
	snprintf(request.path, sizeof(request.path), "%s", event.path ?: "");
	snprintf(request.detail, sizeof(request.detail), "%s", event.detail ?: "");
	if (sandbox->daemon >= 0)
		daemon_send(sandbox->daemon, &request, NULL, 0);
}

static int update(struct backend_sandbox *common, const struct ruleset *ruleset)
{
	_cleanup_(reply_clear) struct reply reply = {.fd = -EBADF};
	struct request request = {
		.verb = VERB_UPDATE, .listen = policy_listen(ruleset->policy), .force = true};
	_cleanup_close_ int blob = policy_blob_pack(ruleset, &request);

	if (blob < 0)
		return log_error(blob, "cannot hand the policy to the daemon: %m");
	return call(client_of(common), &request, &blob, 1, &reply);
}

static void finish(struct backend_sandbox *common, int status)
{
	struct daemon_sandbox *sandbox = client_of(common);
	_cleanup_(reply_clear) struct reply reply = {.fd = -EBADF};
	struct request request = {.verb = VERB_FINISH, .status = status};

	while (dispatch(common) && !bpf_sandbox_is_populated(common))
		;
	/* That may have been the first sign that the daemon was restarted. */
	resume(sandbox);
	if (exchange(sandbox, &request, NULL, 0, &reply) < 0)
		log_notice("the daemon is away, so the last events are missing here; it logs the "
		           "kernel's when it is back");
	else
		decoder_count_lost(common->decoder, reply.message.lost);
	decoder_emit(common->decoder, (struct event){.op = OP_EXIT, .status = status});
}

/* The lock goes first, so that the daemon finds the sandbox unheld as soon as the connection ends.
 */
static void destroy(struct backend_sandbox *common)
{
	struct daemon_sandbox *sandbox = client_of(common);

	bpf_sandbox_clear(&sandbox->bpf);
	closep(&sandbox->daemon);
}

const struct backend bpf_daemon_backend = {
	.name = "bpf",
	.self_test_path = BPF_SELF_TEST_PATH,
	.create = create,
	.listen = listeners_open,
	.prepare_child = checked_calls_prepare,
	.start = start,
	.enter = checked_calls_enter,
	.self_test = self_test,
	.watch = watch,
	.dispatch = dispatch,
	.emit = emit,
	.is_outside = bpf_sandbox_is_outside,
	.update = update,
	.is_populated = bpf_sandbox_is_populated,
	.terminate = bpf_sandbox_terminate,
	.kill = bpf_sandbox_kill,
	.collect_usage = bpf_sandbox_collect_usage,
	.has_created = bpf_sandbox_has_created,
	.finish = finish,
	.destroy = destroy,
};
