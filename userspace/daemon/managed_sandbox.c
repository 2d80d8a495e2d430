// SPDX-License-Identifier: GPL-2.0-only
/*
 * A client reserves an id, starts its sandbox, and at last finishes it. Meanwhile the daemon logs
 * the sandbox's events and forwards them to the client. A sandbox lives for as long as someone
 * holds the lock on its record, not for as long as the connection, so it survives a restart of the
 * daemon, and the client then resumes.
 *
 * Clients are not trusted. Whatever the kernel can tell, such as a uid or a cgroup, is taken from
 * the kernel.
 */

#include "daemon/managed_sandbox.h"

#include "backend/bpf/daemon_protocol.h"
#include "backend/bpf/instance.h"
#include "backend/bpf/instance_record.h"
#include "backend/bpf/proxy_listeners.h"
#include "backend/bpf/publish.h"
#include "backend/bpf/status.h"
#include "base/file.h"
#include "base/process.h"
#include "daemon/daemon.h"
#include "daemon/event_pipeline.h"
#include "daemon/server.h"
#include "host/cgroup.h"
#include "host/floor.h"
#include <fcntl.h>
#include <sys/stat.h>

/* These quotas apply to each user but root. */
#define MAX_USER_SANDBOXES 64
#define MAX_USER_BYTES (128 << 20) /* of rules */
#define MAX_USER_OWNED 1024        /* terminals, mounts and IPC objects of each sandbox */

#define RESUME_MS 3000
#define KEPT_GRANTS 16
#define SMALL_RULE_NAMES (64 << 10)
#define BYTES_PER_RULE_BYTE 5 /* a name of one letter takes two bytes, and a pointer */

/* Sends a message to the client, or counts it as lost if the client's socket is full. */
static void forward(const struct message *message, void *context)
{
	struct managed_sandbox *managed = context;
	struct message lost = {.kind = MESSAGE_LOST, .lost = managed->unsent};
	int fd = managed->client ? managed->client->fd : -EBADF;

	if (managed->unsent &&
	    message_send(fd, &lost, message_size(&lost), NULL, 0, MSG_DONTWAIT) >= 0)
		managed->unsent = 0;
	if (message_send(fd, message, message_size(message), NULL, 0, MSG_DONTWAIT) >= 0)
		return;
	if (message->kind == MESSAGE_LOST)
		managed->unsent += message->lost;
	else
		managed->unsent += message->kind != MESSAGE_RECORD || message->record.op != OP_FLOW;
}

bool managed_sandboxes_tell(const struct daemon *daemon, const char *cgroup,
                            const struct message *message)
{
	bool found = false;

	for_each(each, &daemon->managed_sandboxes) {
		if (!(*each)->instance.cgroup || !path_within(cgroup, (*each)->instance.cgroup))
			continue;
		found = true;
		if ((*each)->client)
			forward(message, *each);
	}
	return found;
}

static struct managed_sandbox *managed_sandbox_new(struct daemon *daemon, struct instance instance,
                                                   uid_t caller)
{
	struct managed_sandbox *managed = xcalloc(1, sizeof(*managed));

	*managed = (struct managed_sandbox){.daemon = daemon,
	                                    .instance = instance,
	                                    .caller = caller,
	                                    .status = -1,
	                                    .proxy_fds = {-EBADF, -EBADF}};
	return vec_push(&daemon->managed_sandboxes, managed);
}

/* Logs the exit of an empty sandbox, replies to its client, and removes every trace of it. */
static void managed_sandbox_free(struct managed_sandbox *managed)
{
	struct daemon *daemon = managed->daemon;
	struct client *client = managed->client;

	if (managed->pipeline.sinks)
		pipeline_emit(&managed->pipeline,
		              (struct event){.op = OP_EXIT, .status = managed->status});
	pipeline_close(&managed->pipeline);
	close_untrusted(managed->proxy_fds, ELEMENTS(managed->proxy_fds));
	/* The reply comes before the slot is freed, which is slow. */
	if (managed->instance.cgroup_id)
		cgroup_remove(managed->instance.cgroup);
	if (client) {
		client->managed = NULL;
		client_reply(client, 0, "", managed->unsent, -EBADF);
		shutdown(client->fd, SHUT_WR);
	}
	instance_destroy(&daemon->kernel, &managed->instance, true);
	vec_remove(&daemon->managed_sandboxes, managed);
	instance_clear(&managed->instance);
	free(managed);
}

/*
 * Returns whether the cgroup that the sandbox was started from has been removed. A client could
 * pass its lock into its own sandbox, which would then outlive the unit that it came from.
 */
static bool origin_is_gone(const struct managed_sandbox *managed)
{
	const struct sandbox *sandbox =
		instance_sandbox(&managed->daemon->kernel, &managed->instance);
	_cleanup_free_ char *origin = NULL;

	if (!sandbox || strlen(sandbox->name) >= CGROUP_NAME_SIZE - 1 ||
	    !managed->instance.cgroup_id)
		return false;
	origin = xformat("%s%s/../%s", host_cgroup_root(), managed->instance.cgroup, sandbox->name);
	return access(origin, F_OK) < 0 && errno == ENOENT;
}

void managed_sandbox_check(struct managed_sandbox *managed)
{
	_cleanup_close_ int lock = -EBADF, cgroup = -EBADF, kill_fd = -EBADF;

	if (!managed->client && !managed->ending) {
		lock = record_try_lock(&managed->instance);
		managed->ending = lock >= 0 || lock == -ENOENT;
	}
	managed->ending |= origin_is_gone(managed);
	if (managed->paused_until &&
	    (managed->client || managed->ending || monotonic_now() > managed->paused_until)) {
		managed->paused_until = 0;
		pipeline_pause(&managed->pipeline, false);
	}
	if (!managed->ending)
		return;
	cgroup = instance_open_cgroup(&managed->instance);
	if (cgroup != -ENOENT && (cgroup < 0 || cgroup_is_populated(cgroup))) {
		kill_fd = instance_open_kill_file(&managed->instance);
		if (write(kill_fd, "1", 1) < 0)
			log_message(errno, "cannot end sandbox %s: %m", managed->instance.id);
	} else if (!managed->pipeline.sinks || !pipeline_dispatch(&managed->pipeline)) {
		managed_sandbox_free(managed);
	}
}

static void on_idle(void *managed)
{
	if (((struct managed_sandbox *)managed)->ending)
		managed_sandbox_check(managed);
}

static int open_pipeline(struct managed_sandbox *managed, bool adopted)
{
	struct daemon *daemon = managed->daemon;
	int r;

	managed->pipeline = (struct event_pipeline){
		.sinks = &daemon->sinks,
		.slot = managed->instance.slot,
		.owner = managed->instance.uid,
		.forward = forward,
		.idle = on_idle,
		.context = managed,
	};
	r = pipeline_open(&managed->pipeline, managed->instance.id, daemon->loop, &daemon->kernel,
	                  adopted);
	if (r < 0)
		pipeline_close(&managed->pipeline);
	return r;
}

int managed_sandboxes_adopt(struct daemon *daemon)
{
	_cleanup_(instances_clear) instances list = {};
	int r = records_list(&list);

	if (r < 0)
		return r;
	for_each(instance, &list) {
		const struct sandbox *sandbox = instance_sandbox(&daemon->kernel, instance);
		struct managed_sandbox *managed;

		if (!instance->daemon_managed || instance->abi != ABI_VERSION)
			continue;
		managed = managed_sandbox_new(daemon, TAKE_AS(*instance, (struct instance){}), 0);
		managed->caller = managed->instance.uid;
		/*
		 * A sandbox that was never activated has run nothing, and the checkpoint may still
		 * describe the previous user of its slot. One with no ring buffer was being freed,
		 * and its exit has been logged.
		 */
		if (sandbox && sandbox->mount_ns &&
		    kernel_has_ring(&daemon->kernel, sandbox->slot) &&
		    open_pipeline(managed, true) >= 0) {
			managed->paused_until = monotonic_now() + RESUME_MS;
			pipeline_pause(&managed->pipeline, true);
		}
	}
	return 0;
}

static bool is_managed(const struct daemon *daemon, const char *id)
{
	for_each(each, &daemon->managed_sandboxes)
		if (streq((*each)->instance.id, id))
			return true;
	return false;
}

void managed_sandboxes_adopt_orphans(struct daemon *daemon)
{
	_cleanup_close_ int records = records_lock();
	_cleanup_(instances_clear) instances list = {};

	if (records >= 0)
		records_list(&list);
	for_each(instance, &list) {
		_cleanup_close_ int lock =
			is_managed(daemon, instance->id) ? -EBUSY : record_try_lock(instance);

		if (lock >= 0)
			managed_sandbox_new(daemon, TAKE_AS(*instance, (struct instance){}), 0)
				->ending = true;
	}
}

static int check_quota(const struct call *call, size_t sandboxes, size_t bytes)
{
	uid_t uid = call->requester->uid;

	if (requester_is_root(call->requester))
		return 0;
	for_each(each, &call->client->daemon->managed_sandboxes) {
		sandboxes += (*each)->caller == uid;
		bytes += (*each)->caller == uid ? (*each)->bytes : 0;
	}
	if (sandboxes > MAX_USER_SANDBOXES)
		return log_error(EDQUOT, "you have %d sandboxes, which is the limit for one user",
		                 MAX_USER_SANDBOXES);
	if (bytes > MAX_USER_BYTES)
		return log_error(EDQUOT,
		                 "your sandboxes' rules would take more than %d MiB, which is the "
		                 "limit for one user",
		                 MAX_USER_BYTES >> 20);
	return 0;
}

static void bind_client(struct managed_sandbox *managed, struct client *client)
{
	assert(!managed->client && !client->managed);
	managed->client = client;
	client->managed = managed;
}

int managed_sandbox_reserve(const struct call *call)
{
	const struct ucred *sender = &call->ancillary->sender;
	bool root = requester_is_root(call->requester);
	struct instance instance = {.uid = call->request->uid,
	                            .gid = root ? call->request->gid : sender->gid,
	                            .daemon_managed = true};
	const struct daemon *daemon = call->client->daemon;
	_cleanup_free_ char *text = NULL;
	_cleanup_close_ int lock = -EBADF;
	int r;

	if (!root && instance.uid != sender->uid)
		return log_error(EPERM, "only root can run a command as another user");
	r = check_quota(call, 1, 0);
	if (r < 0)
		return r;
	lock = record_make(&instance);
	if (lock < 0) {
		if (*instance.id)
			record_remove(&instance);
		return lock;
	}
	bind_client(managed_sandbox_new(call->client->daemon, instance, sender->uid), call->client);
	text = xformat("%s%s\n%s", instance.id, daemon->policies,
	               daemon->sinks.path && !path_is_descriptor(daemon->sinks.path)
	                       ? daemon->sinks.path
	                       : "");
	client_reply(call->client, 0, text, FEATURE_IO_LIMITS, lock);
	return 0;
}

/* Only files in memory support seals, and a client cannot make reading one of those block. */
static bool is_memory(int fd)
{
	return fcntl(fd, F_GET_SEALS) >= 0;
}

/* Reads a client's compiled policy. The quota is charged for the sandbox's largest so far. */
static int read_policy_blob(const struct call *call, struct policy_blob *out)
{
	int fd = call->ancillary->fds[FD_POLICY_BLOB], r;
	struct managed_sandbox *managed = call->client->managed;
	_cleanup_free_ char *bytes = NULL;
	size_t size, row_bytes = (size_t)call->request->rows * sizeof(union row), charge;
	struct stat status;
	const char *fault;

	if (!is_memory(fd) || fstat(fd, &status) < 0 || status.st_size > MAX_POLICY_BLOB ||
	    (size_t)status.st_size < row_bytes)
		return log_error(
			EBADMSG,
			"the tables must be a memfd of at most %d MiB that holds their rows",
			MAX_POLICY_BLOB >> 20);
	size = status.st_size;
	/* The names count twice, because the previous set is kept too. */
	charge = row_bytes + 2 * (size - row_bytes) * BYTES_PER_RULE_BYTE;
	r = check_quota(call, 0, charge > managed->bytes ? charge - managed->bytes : 0);
	if (r < 0)
		return r;
	bytes = xcalloc(size, 1);
	fault = pread(fd, bytes, size, 0) != (ssize_t)size
	                ? "the tables cannot be read"
	                : policy_blob_parse(call->request, bytes, size, out);
	if (fault)
		return log_error(EBADMSG, "%s", fault);
	managed->bytes = charge > managed->bytes ? charge : managed->bytes;
	return 0;
}

static int take_proxy(struct managed_sandbox *managed, int *fds)
{
	int domain = 0, type = 0, r;
	socklen_t size = sizeof(int);

	getsockopt(fds[0], SOL_SOCKET, SO_DOMAIN, &domain, &size);
	getsockopt(fds[0], SOL_SOCKET, SO_TYPE, &type, &size);
	if (domain != AF_UNIX || type != SOCK_SEQPACKET || !is_memory(fds[1]))
		return log_error(EBADMSG, "the proxy's descriptors are of the wrong kind");
	r = pipeline_set_proxy(&managed->pipeline, fds[0], fds[1]);
	close_untrusted(managed->proxy_fds, ELEMENTS(managed->proxy_fds));
	for (size_t i = 0; i < ELEMENTS(managed->proxy_fds); i++)
		managed->proxy_fds[i] = TAKE_FD(fds[i]);
	return r;
}

int managed_sandbox_start(const struct call *call)
{
	const struct request *request = call->request;
	struct ancillary_data *ancillary = call->ancillary;
	struct managed_sandbox *managed = call->client->managed;
	_cleanup_(policy_blob_clear) struct policy_blob blob = {};
	_cleanup_close_ int kill_fd = -EBADF;
	bool root = requester_is_root(call->requester);
	struct create_params params = {
		.config = {.mode = request->mode,
	                   .listen = request->listen,
	                   .ephemeral = request->ephemeral,
	                   .has_gofer = request->has_gofer},
		.limits = request_limits(request),
		.tables = &blob.tables,
		.rule_names = &blob.rule_names,
		.child = ancillary->fds[FD_CHILD],
		.caller = call->requester->uid,
		.origin = call->cgroup,
		.max_owned = root ? MAX_OWNED : MAX_USER_OWNED,
		.trusted = root,
	};
	int r;

	/* Root's proxy runs as nobody, so for root the sockets' owner is not checked. */
	if (listeners_identify(ancillary->fds + FD_LISTENERS, ancillary->count - FD_LISTENERS,
	                       call->requester->uid, params.config.proxy_listeners) < 0)
		return log_error(EBADMSG,
		                 "the proxy's sockets must be the caller's own, on loopback");
	r = read_policy_blob(call, &blob);
	if (r < 0)
		return r;
	r = request->for_floor.is_trial
	            ? 0
	            : floor_check(request->for_floor.isolation, request->mode, &blob.rule_names);
	if (r < 0)
		return r;
	r = instance_start(&managed->daemon->kernel, &managed->instance, &params);
	if (r < 0)
		return r;
	r = open_pipeline(managed, false);
	if (r < 0)
		return r;
	r = take_proxy(managed, ancillary->fds + FD_REPORTS);
	if (r < 0)
		return r;
	pipeline_add_rule_names(&managed->pipeline, &blob.rule_names, 2);
	managed->pipeline.decoder.awaits_self_test = true;
	kill_fd = instance_open_kill_file(&managed->instance);
	if (kill_fd < 0)
		return log_error(kill_fd, "cannot open the cgroup %s: %m",
		                 managed->instance.cgroup);
	client_reply(call->client, 0, managed->instance.cgroup, managed->instance.slot, kill_fd);
	return 0;
}

int managed_sandbox_resume(const struct call *call)
{
	struct daemon *daemon = call->client->daemon;

	for_each(each, &daemon->managed_sandboxes) {
		struct managed_sandbox *managed = *each;
		int r;

		if (!streq(managed->instance.id, call->request->id) || managed->client ||
		    managed->ending || !managed->pipeline.sinks ||
		    !requester_controls(&daemon->kernel, call->requester, &managed->instance))
			continue;
		r = take_proxy(managed, call->ancillary->fds + 1);
		if (r < 0)
			return r;
		bind_client(managed, call->client);
		managed->caller = call->requester->uid;
		client_reply(call->client, 0, "", 0, -EBADF);
		managed_sandbox_check(managed);
		return 0;
	}
	return log_error(ESRCH, "no such sandbox of yours is waiting");
}

int managed_sandbox_update(const struct call *call)
{
	_cleanup_(policy_blob_clear) struct policy_blob blob = {};
	struct managed_sandbox *managed = call->client->managed;
	int r = read_policy_blob(call, &blob);

	if (r < 0)
		return r;
	r = instance_update(&managed->daemon->kernel, &managed->instance, &blob.tables,
	                    &blob.rule_names);
	if (r < 0)
		return r;
	if (call->request->force)
		instance_set_listen(&managed->daemon->kernel, &managed->instance,
		                    call->request->listen);
	/* The ring may be several grants behind. Only small lists are kept for that long. */
	pipeline_add_rule_names(&managed->pipeline, &blob.rule_names,
	                        blob.rule_names.size <= SMALL_RULE_NAMES ? KEPT_GRANTS : 2);
	client_reply(call->client, 0, "", 0, -EBADF);
	return 0;
}

int managed_sandbox_emit(const struct call *call)
{
	const struct request *request = call->request;
	struct managed_sandbox *managed = call->client->managed;
	_cleanup_free_ char *cgroup = xformat("%s/" CGROUP_LEAF, managed->instance.cgroup);
	struct event event = {
		.op = request->op,
		.path = *request->path ? request->path : NULL,
		.detail = *request->detail ? request->detail : NULL,
	};

	if (event.op == OP_START)
		event.actor = (struct actor){.pid = request->pid,
		                             .ppid = call->ancillary->sender.pid,
		                             .uid = managed->instance.uid,
		                             .cgroup = cgroup};
	event.backend = event.op == OP_START ? "bpf" : NULL;
	event.isolation = isolation_names[request->isolation];
	if (event.op == OP_LIMIT) {
		event.verdict = VERDICT_DENY;
		event.rule = BUILTIN_LIMIT;
	}
	pipeline_emit(&managed->pipeline, event);
	return 0;
}

int managed_sandbox_finish(const struct call *call)
{
	struct managed_sandbox *managed = call->client->managed;

	attached_dispatch(managed->daemon);
	managed->status = call->request->status;
	managed->ending = true;
	managed_sandbox_check(managed);
	return 0;
}
