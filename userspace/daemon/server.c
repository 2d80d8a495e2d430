// SPDX-License-Identifier: GPL-2.0-only
/*
 * Any user may connect, so nothing that a client does or omits may block the daemon. serve()
 * checks each request, identifies its sender, and calls the verb's entry in `services`. Whatever
 * that logs on failure is captured, and becomes the text of the reply.
 */

#include "daemon/server.h"

#include "backend/bpf/daemon_protocol.h"
#include "backend/bpf/instance.h"
#include "backend/bpf/status.h"
#include "base/file.h"
#include "daemon/attached_explain.h"
#include "daemon/daemon.h"
#include "daemon/health.h"
#include "daemon/journal_reader.h"
#include "daemon/managed_sandbox.h"
#include "daemon/reload.h"
#include "daemon/sinks.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#define MAX_CONNECTIONS_IN_ALL (4UL * MAX_SANDBOXES) /* root has as many again */
#define MAX_USER_CONNECTIONS 96                      /* for each user but root */
#define IDLE_SECONDS 10
#define SEND_BUFFER (1 << 20)

static void send_reply(int socket, int error, const char *text, uint64_t value, int fd)
{
	struct message reply = {.kind = MESSAGE_REPLY, .error = error, .value = value};

	snprintf(reply.text, sizeof(reply.text), "%s", text);
	if (message_send(socket, &reply, message_size(&reply), &fd, fd >= 0, MSG_DONTWAIT) !=
	    -EAGAIN)
		return;
	/* Events have filled the socket, so enlarge it. If that fails too, the client is not
	 * reading. */
	setsockopt(socket, SOL_SOCKET, SO_SNDBUFFORCE, &(int){2 * SEND_BUFFER}, sizeof(int));
	if (message_send(socket, &reply, message_size(&reply), &fd, fd >= 0, MSG_DONTWAIT) < 0)
		shutdown(socket, SHUT_RDWR);
}

void client_reply(struct client *client, int error, const char *text, uint64_t value, int fd)
{
	send_reply(client->fd, error, text, value, fd);
}

int client_reply_json(struct client *client, json_t *answer)
{
	_cleanup_free_ char *text = must(json_dumps(answer, JSON_COMPACT));
	_cleanup_close_ int fd = memfd_with(text, strlen(text));

	if (fd < 0)
		return log_error(fd, "cannot hand over the answer: %m");
	client_reply(client, 0, "", 0, fd);
	return 0;
}

/* A child that waits for a user's FUSE server cannot die yet, so none is waited for. */
static VEC(pid_t) killed_children;

void server_reap_children(void)
{
	size_t kept = 0;

	for_each(pid, &killed_children)
		if (waitpid(*pid, NULL, WNOHANG) == 0)
			killed_children.items[kept++] = *pid;
	killed_children.count = kept;
}

static void client_free(struct client *client)
{
	struct managed_sandbox *managed = client->managed;

	sd_event_source_disable_unref(client->io);
	sd_event_source_disable_unref(client->timeout);
	if (client->child > 0 && kill(client->child, SIGKILL) == 0)
		vec_push(&killed_children, client->child);
	server_reap_children();
	shutdown(client->fd, SHUT_RDWR);
	close_untrusted(&client->fd, 1);
	if (client->awaits_reload)
		reload_forget_client(client->daemon, client);
	vec_remove(&client->daemon->clients, client);
	free(client);
	if (managed) {
		managed->client = NULL;
		managed_sandbox_check(managed);
	}
}

static int serve_status(const struct call *call)
{
	json_auto_t *status = status_describe(&call->client->daemon->kernel, call->requester);

	if (!status)
		return -EIO;
	health_describe(call->client->daemon, requester_is_root(call->requester), status);
	return client_reply_json(call->client, status);
}

/* Runs in a child. If reading fails, the client gets a second reply before the pipe is closed. */
static _Noreturn void run_journal_reader(const struct call *call, int pipe)
{
	struct client *client = call->client;
	char *error_text = NULL;
	int r;

	log_capture(&error_text);
	if (fds_close_others((int[]){pipe, client->fd}, 2) < 0 || nice(10) < 0)
		r = log_error(errno, "cannot start to read the journal: %m");
	else
		r = journal_export(must(fdopen(pipe, "w")), call->request, call->requester->uid,
		                   client->daemon->cgroup);
	if (r < 0)
		client_reply(client, r, error_text, 0, -EBADF);
	_exit(r < 0);
}

/* A child reads the journal, at the client's pace. It is killed when the connection ends. */
static int serve_log(const struct call *call)
{
	struct client *client = call->client;
	int ends[2];

	if (call->requester->confinement.count)
		return log_error(EPERM,
		                 "the log is not for those inside a sandbox; try `cordon why`");
	if (!sinks_have(&client->daemon->sinks, SINK_JOURNAL))
		return log_error(
			ENOENT,
			"this host has no journal; name an audit file, as in `cordon log FILE`");
	if (pipe2(ends, O_CLOEXEC) < 0)
		return log_error(errno, "cannot make a pipe: %m");
	client->child = fork();
	if (!client->child)
		run_journal_reader(call, ends[1]);
	if (client->child > 0)
		client_reply(client, 0, "", 0, ends[0]);
	closep(&ends[0]);
	closep(&ends[1]);
	return client->child < 0 ? log_error(errno, "cannot fork: %m") : 0;
}

static int reply_if_done(const struct call *call, int result)
{
	if (result >= 0)
		client_reply(call->client, 0, "", 0, -EBADF);
	return result;
}

static int serve_stop(const struct call *call)
{
	return reply_if_done(call, status_stop(&call->client->daemon->kernel, call->requester,
	                                       call->request->id));
}

static int serve_reload(const struct call *call)
{
	call->client->awaits_reload = true;
	reload_request(
		call->client->daemon,
		&(struct reload_params){
			.kind = call->request->verb == VERB_RELOAD ? RELOAD_FILES : RELOAD_CHECK,
			.force = call->request->force,
			.caller = call->cgroup,
			.client = call->client,
		});
	return 0;
}

static int serve_unload(const struct call *call)
{
	int r = instances_unload(call->request->force);

	if (r >= 0)
		sd_event_exit(call->client->daemon->loop, 0);
	return reply_if_done(call, r);
}

/* Each verb is valid in only one stage of a connection. */
enum stage {
	STAGE_NEW,
	STAGE_RESERVED,
	STAGE_RUNNING,
	STAGE_DONE,
};

static const struct service {
	int (*serve)(const struct call *call);
	enum stage stage;
	bool for_root;
} services[VERBS] = {
	[VERB_RESERVE] = {.serve = managed_sandbox_reserve},
	[VERB_START] = {.serve = managed_sandbox_start, .stage = STAGE_RESERVED},
	[VERB_RESUME] = {.serve = managed_sandbox_resume},
	[VERB_UPDATE] = {.serve = managed_sandbox_update, .stage = STAGE_RUNNING},
	[VERB_EMIT] = {.serve = managed_sandbox_emit, .stage = STAGE_RUNNING},
	[VERB_FINISH] = {.serve = managed_sandbox_finish, .stage = STAGE_RUNNING},
	[VERB_STATUS] = {.serve = serve_status},
	[VERB_LOG] = {.serve = serve_log},
	[VERB_EXPLAIN] = {.serve = attached_explain},
	[VERB_WHY] = {.serve = attached_refusals_serve},
	[VERB_STOP] = {.serve = serve_stop},
	[VERB_RELOAD] = {.serve = serve_reload, .for_root = true},
	[VERB_UNLOAD] = {.serve = serve_unload, .for_root = true},
	[VERB_CHECK_RELOAD] = {.serve = serve_reload, .for_root = true},
};

static enum stage stage_of(const struct client *client)
{
	if (client->child || client->awaits_reload || (client->managed && client->managed->ending))
		return STAGE_DONE;
	return !client->managed                   ? STAGE_NEW
	       : client->managed->instance.cgroup ? STAGE_RUNNING
	                                          : STAGE_RESERVED;
}

static int serve(struct client *client, const struct request *request, ssize_t size,
                 struct ancillary_data *ancillary)
{
	const char *fault = size < 0 ? "the request is too large"
	                             : request_check(request, size, ancillary->count);
	const struct service *service = fault ? NULL : &services[request->verb];
	_cleanup_free_ char *cgroup = NULL;
	struct requester requester;

	if (fault)
		return log_error(request->version == DAEMON_PROTOCOL_VERSION ? EBADMSG
		                                                             : EPROTONOSUPPORT,
		                 "%s", fault);
	if (stage_of(client) != service->stage)
		return log_error(EBADMSG, "the request is out of turn");
	/* A connection can be passed to another process, so each request is identified anew. */
	if (ancillary->sender.uid != client->uid || sender_identify(ancillary, &cgroup) < 0 ||
	    requester_find(&client->daemon->kernel, client->uid, cgroup, &requester) < 0)
		return log_error(EPERM, "the request must come with a pidfd of its living sender");
	if ((service->for_root && !requester_is_root(&requester)) ||
	    (service->stage == STAGE_RUNNING &&
	     !requester_controls(&client->daemon->kernel, &requester, &client->managed->instance)))
		return log_error(EPERM, service->for_root
		                                ? "that takes root; use sudo"
		                                : "that is done only from outside the sandbox");
	return service->serve(&(struct call){.client = client,
	                                     .request = request,
	                                     .ancillary = ancillary,
	                                     .requester = &requester,
	                                     .cgroup = cgroup});
}

/* An error closes the connection, except after a failed update: that sandbox goes on running. */
static int on_request(sd_event_source *event, int fd, uint32_t events, void *context)
{
	struct client *client = context;
	_cleanup_free_ char *error_text = NULL;
	struct ancillary_data ancillary;
	struct request request = {};
	ssize_t size = message_receive(fd, &request, sizeof(request), &ancillary, MSG_DONTWAIT);
	bool running = stage_of(client) == STAGE_RUNNING;
	int r = size > 0 || size == -EMSGSIZE || size == -EAGAIN ? 0 : -EPIPE;

	if (size > 0 || size == -EMSGSIZE) {
		log_capture(&error_text);
		r = serve(client, &request, size, &ancillary);
		log_capture(NULL);
		if (r < 0)
			client_reply(client, r, error_text ?: "", 0, -EBADF);
		else if (error_text)
			fputs(error_text, stderr);
	}
	close_untrusted(ancillary.fds, ancillary.count);
	if (r < 0 && !(running && size > 0 && request.verb == VERB_UPDATE))
		client_free(client);
	return 0;
}

static int on_timeout(sd_event_source *event, uint64_t now, void *context)
{
	struct client *client = context;

	if (client->managed || client->child || client->awaits_reload) {
		sd_event_source_set_time_relative(event, IDLE_SECONDS * 1000000ULL);
		return sd_event_source_set_enabled(event, SD_EVENT_ONESHOT);
	}
	client_reply(client, -ETIMEDOUT, "cordon: no request came", 0, -EBADF);
	client_free(client);
	return 0;
}

static int on_connection(sd_event_source *event, int listener, uint32_t events, void *context)
{
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct daemon *daemon = context;
	struct ucred peer = {.uid = (uid_t)-1};
	socklen_t size = sizeof(peer);
	struct client *client;
	size_t others = 0;

	if (fd < 0)
		return 0;
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &(int){SEND_BUFFER}, sizeof(int));
	for_each(other, &daemon->clients)
		others += (*other)->uid == peer.uid;
	client = xcalloc(1, sizeof(*client));
	*client = (struct client){.daemon = daemon, .fd = fd, .uid = peer.uid};
	vec_push(&daemon->clients, client);
	if (others >= (peer.uid ? MAX_USER_CONNECTIONS : MAX_CONNECTIONS_IN_ALL) ||
	    (peer.uid && daemon->clients.count > MAX_CONNECTIONS_IN_ALL)) {
		client_reply(client, -EDQUOT,
		             "cordon: you have as many connections to the daemon as one user may",
		             0, -EBADF);
		client_free(client);
	} else if (sd_event_add_io(daemon->loop, &client->io, fd, EPOLLIN, on_request, client) <
	                   0 ||
	           sd_event_add_time_relative(daemon->loop, &client->timeout, CLOCK_MONOTONIC,
	                                      IDLE_SECONDS * 1000000ULL, 1000000, on_timeout,
	                                      client) < 0) {
		client_free(client);
	}
	return 0;
}

int server_listen(struct daemon *daemon)
{
	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = DAEMON_SOCKET};
	int on = 1, r;

	unlink(DAEMON_SOCKET);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    chmod(DAEMON_SOCKET, 0666) < 0 || listen(fd, SOMAXCONN) < 0)
		return log_error(errno, "cannot listen at " DAEMON_SOCKET ": %m");
	r = sd_event_add_io(daemon->loop, NULL, TAKE_FD(fd), EPOLLIN, on_connection, daemon);
	return r < 0 ? log_error(r, "cannot watch " DAEMON_SOCKET ": %m") : 0;
}
