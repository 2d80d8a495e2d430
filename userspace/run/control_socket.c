// SPDX-License-Identifier: GPL-2.0-only

#include "run/control_socket.h"

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "run/control_client.h"
#include "run/grants.h"
#include "run/questions.h"

#define REQUEST_MS 1000
#define MAX_COMMAND_SHOWN 200

/* Returns the socket. */
static int listen_at(const char *id_or_name)
{
	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;
	socklen_t size = control_address(id_or_name, &address);
	int on = 1;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) < 0 ||
	    bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0)
		return last_error();
	return TAKE_FD(fd);
}

int control_open(struct control_socket *control)
{
	const char *id = control->sandbox->id, *name = control->log->options->name;

	control->fd = listen_at(id);
	if (control->fd < 0)
		return log_error(control->fd, "cannot listen at " CONTROL_SOCKET_PREFIX "%s: %m",
		                 id);
	if (!name)
		return 0;
	control->name_fd = listen_at(name);
	if (control->name_fd == -EADDRINUSE)
		return log_error(EADDRINUSE,
		                 "the name '%s' is in use; choose another, or end that sandbox "
		                 "with `cordon stop %s`",
		                 name, name);
	return control->name_fd < 0
	               ? log_error(control->name_fd, "cannot take the name '%s': %m", name)
	               : 0;
}

static int change_rules(struct control_socket *control, json_t *request,
                        const struct ancillary_data *ancillary, char **text)
{
	_cleanup_(widening_entries_clear) widening_entries list = {};
	json_t *revoked = json_object_get(request, "revoke");
	int r;

	if (!control->sandbox->backend->is_outside(control->sandbox, ancillary))
		return log_error(EPERM, "a sandbox's rules are changed only from outside; ask its "
		                        "owner to run this");
	r = grants_from_json(revoked ?: request, &list);
	if (r < 0)
		return r;
	r = revoked ? grants_revoke(control, &list)
	            : grants_add(control, &list, json_is_true(json_object_get(request, "save")));
	if (r >= 0)
		replace(text, xformat("%s" GRANT_DONE, *text ?: ""));
	return r;
}

static int watch(struct control_socket *control, const struct ancillary_data *ancillary,
                 char **text, int *ret_fd)
{
	int fd;

	if (!control->sandbox->backend->is_outside(control->sandbox, ancillary))
		return log_error(EPERM, "a sandbox is watched only from outside");
	fd = questions_add_watcher(control->questions, text);
	if (fd < 0)
		return fd;
	*ret_fd = fd;
	return 0;
}

/* `form` is "json", "new" for a hook, or anything else for the text. */
static char *explain(struct control_socket *control, const char *form)
{
	struct summary *summary = &control->log->summary;
	const char *id = control->sandbox->id;
	json_auto_t *object = NULL;

	if (!streq(form, "json"))
		return streq(form, "new") ? summary_explain_new(summary, id)
		                          : summary_explain(summary, id);
	object = summary_explain_json(summary, id);
	/* Very long paths push the oldest refusals out. */
	for (size_t count = MAX_RECENT; count && json_dumpb(object, NULL, 0, JSON_COMPACT) >=
	                                                 sizeof(((struct control_reply *)0)->text);)
		json_array_remove(json_object_get(object, "refusals"), --count);
	return must(json_dumps(object, JSON_COMPACT));
}

/* A detached `run` has no standard error, so its last messages go to a memfd for the caller. */
static int stop(struct control_socket *control, const struct ancillary_data *ancillary, int *ret_fd)
{
	struct backend_sandbox *sandbox = control->sandbox;
	_cleanup_close_ int messages = -EBADF;
	int r;

	if (!sandbox->backend->is_outside(sandbox, ancillary))
		return log_error(EPERM, "a sandbox is stopped only from outside");
	r = sandbox->backend->kill(sandbox);
	if (r < 0 || !control->log->options->lasting)
		return r;
	messages = memfd_with("", 0);
	if (messages >= 0 && dup2(messages, STDERR_FILENO) >= 0)
		*ret_fd = TAKE_FD(messages);
	return 0;
}

static bool is_credential_variable(const struct policy *policy, const char *name)
{
	for_each(credential, &policy->credentials)
		for_each(variable, &credential->fields[FIELD_FROM_ENV])
			if (streq(variable->text, name))
				return true;
	return false;
}

/* `variables` are the names of those that the caller wants to set. */
static int enter(struct control_socket *control, json_t *variables, char **text, int *ret_fd)
{
	json_auto_t *answer = NULL;
	json_t *name;
	size_t i;
	int fd;

	json_array_foreach(variables, i, name)
		if (is_credential_variable(control->plan->policy, json_string_value(name) ?: ""))
			return log_error(EPERM,
			                 "%s holds a credential, which must not enter the sandbox",
			                 json_string_value(name));
	fd = spawner_connect(control->spawner);
	if (fd < 0)
		return fd;
	answer = must(json_pack("{ss sI sI}", "id", control->sandbox->id, "uid",
	                        (json_int_t)control->plan->user.uid, "refusals",
	                        (json_int_t)refusal_list_mark(&control->log->refusals)));
	json_object_set_new(answer, "isolated",
	                    json_boolean(control->plan->policy->isolation != ISOLATION_HOST));
	replace(text, must(json_dumps(answer, JSON_COMPACT)));
	*ret_fd = fd;
	return 0;
}

static int start_job(struct control_socket *control, json_t *request, int *ret_fd)
{
	int fd = job_start(&control->jobs, control->sandbox->id, request);

	if (fd < 0)
		return fd;
	*ret_fd = fd;
	return 0;
}

static int list_refusals(struct control_socket *control, json_t *number, int *ret_fd)
{
	json_auto_t *refusals =
		refusal_list_since(&control->log->refusals, json_integer_value(number),
	                           &control->log->summary, control->sandbox->id);
	_cleanup_free_ char *text = must(json_dumps(refusals, JSON_COMPACT));
	int fd = memfd_with(text, strlen(text));

	if (fd < 0)
		return log_error(fd, "cannot list the refusals: %m");
	*ret_fd = fd;
	return 0;
}

/* Returns the start of the command as a shell would take it, or NULL if there is none. */
static char *command_text(char *const *arguments)
{
	char *text = NULL;

	for (; arguments && *arguments && strlen(text ?: "") <= MAX_COMMAND_SHOWN; arguments++) {
		_cleanup_free_ char *word = text_shell_word(*arguments);

		replace(&text, xformat("%s%s%s", text ?: "", text ? " " : "", word));
	}
	if (text && strlen(text) > MAX_COMMAND_SHOWN)
		replace(&text, xformat("%.*s...", MAX_COMMAND_SHOWN, text));
	return text;
}

/* The sandbox's entry in `cordon status --json`. */
static char *describe(const struct control_socket *control)
{
	static const char *const modes[MODES] = {"enforce", "audit", "learn"};
	const struct event_log *log = control->log;
	_cleanup_free_ char *started = event_time(&(struct timespec){.tv_sec = log->started});
	_cleanup_free_ char *command = command_text(log->options->arguments);
	json_auto_t *entry = must(json_pack(
		"{ss ss sI ss s{sI sI sI} sI}", "id", control->sandbox->id, "mode",
		modes[control->plan->policy->mode], "uid", (json_int_t)control->plan->user.uid,
		"started", started, "events", "allow", (json_int_t)log->verdicts[VERDICT_ALLOW],
		"deny", (json_int_t)log->verdicts[VERDICT_DENY], "would-deny",
		(json_int_t)log->verdicts[VERDICT_WOULD_DENY], "lost", (json_int_t)log->lost));

	json_set_bytes(entry, "policy", policy_name(control->plan->policy));
	json_set_bytes(entry, "backend", control->sandbox->backend->name);
	json_set_bytes(entry, "isolation", isolation_names[control->plan->policy->isolation]);
	json_set_bytes(entry, "name", log->options->name);
	json_set_bytes(entry, "command", command);
	json_set_bytes(entry, "directory", control->plan->scope.directory);
	json_object_set_new(entry, "ephemeral", json_boolean(control->plan->policy->ephemeral));
	json_object_set_new(entry, "lasting", json_boolean(log->options->lasting));
	json_object_set_new(entry, "kept", json_boolean(control->kept));
	if (json_dumpb(entry, NULL, 0, JSON_COMPACT) >= sizeof(((struct control_reply *)0)->text)) {
		json_object_del(entry, "directory");
		json_object_del(entry, "directory_hex");
	}
	return must(json_dumps(entry, JSON_COMPACT));
}

static int answer(struct control_socket *control, int client, struct ancillary_data *ancillary,
                  char **text, int *ret_fd)
{
	_cleanup_free_ char *bytes = xcalloc(MAX_CONTROL_REQUEST, 1);
	socklen_t size = sizeof(ancillary->sender);
	json_auto_t *request = NULL;
	pid_t connected_by;
	ssize_t got;

	if (getsockopt(client, SOL_SOCKET, SO_PEERCRED, &ancillary->sender, &size) < 0 ||
	    (ancillary->sender.uid && ancillary->sender.uid != control->plan->user.uid))
		return log_error(EPERM, "the sandbox is another user's");
	connected_by = ancillary->sender.pid;
	poll(&(struct pollfd){.fd = client, .events = POLLIN}, 1, REQUEST_MS);
	got = message_receive(client, bytes, MAX_CONTROL_REQUEST, ancillary, MSG_DONTWAIT);
	request = got > 0 ? json_loadb(bytes, got, 0, NULL) : NULL;
	if (!json_is_object(request))
		return log_error(EBADMSG, "the request is malformed");
	/*
	 * The sandbox can connect, and could pass the connection to another sandbox. So a pidfd
	 * shows that a request comes from outside only if its process has connected too.
	 */
	if (ancillary->sender.pid != connected_by)
		close_untrusted(ancillary->fds, TAKE_AS(ancillary->count, 0));
	/* The refusal that the client is asking about may still be on its way. */
	for (int i = 0; i < 16 && control->sandbox->backend->dispatch(control->sandbox); i++)
		;
	if (control->kept && !json_object_get(request, "job") &&
	    !json_object_get(request, "stop") && !json_object_get(request, "status"))
		return log_error(ESRCH, "sandbox %s has ended, and only its changes are kept",
		                 control->sandbox->id);
	/* This is the usual end of an `exec`, and is no secret, so neither side need check the
	 * other. */
	if (json_object_get(request, "refusals") &&
	    !refusal_list_has_since(&control->log->refusals,
	                            json_integer_value(json_object_get(request, "refusals"))))
		return -ENODATA;
	if ((json_object_get(request, "exec") || json_object_get(request, "refusals") ||
	     json_object_get(request, "job")) &&
	    !control->sandbox->backend->is_outside(control->sandbox, ancillary))
		return log_error(EPERM, "a sandbox is entered only from outside");
	if (json_object_get(request, "job"))
		return start_job(control, request, ret_fd);
	if (json_object_get(request, "exec"))
		return enter(control, json_object_get(request, "exec"), text, ret_fd);
	if (json_object_get(request, "refusals"))
		return list_refusals(control, json_object_get(request, "refusals"), ret_fd);
	if (json_object_get(request, "watch"))
		return watch(control, ancillary, text, ret_fd);
	if (json_object_get(request, "stop"))
		return stop(control, ancillary, ret_fd);
	if (json_object_get(request, "status"))
		replace(text, describe(control));
	else if (json_object_get(request, "why"))
		replace(text,
		        explain(control, json_string_value(json_object_get(request, "why")) ?: ""));
	else
		return change_rules(control, request, ancillary, text);
	return 0;
}

void control_serve(struct control_socket *control, int listener)
{
	int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	_cleanup_close_ int self = -EBADF, payload = -EBADF;
	struct ancillary_data ancillary = {};
	struct control_reply reply = {};
	_cleanup_free_ char *text = NULL;

	if (client < 0)
		return;
	log_capture(&text);
	reply.error = answer(control, client, &ancillary, &text, &payload);
	log_capture(NULL);
	snprintf(reply.text, sizeof(reply.text), "%s", text ?: "");
	/* The pidfd lets the client check who has answered. The sandbox is given none, and never a
	 * payload. */
	if (!reply.error &&
	    (payload >= 0 || control->sandbox->backend->is_outside(control->sandbox, &ancillary)))
		self = process_open(getpid());
	message_send(client, &reply, offsetof(struct control_reply, text) + strlen(reply.text) + 1,
	             (int[]){self, payload},
	             self < 0      ? 0
	             : payload < 0 ? 1
	                           : 2,
	             MSG_DONTWAIT);
	close_untrusted(ancillary.fds, ancillary.count);
	close_untrusted(&client, 1);
}

void control_close(struct control_socket *control)
{
	/* Clients that have not been accepted may have sent descriptors. */
	close_untrusted(&control->fd, 1);
	close_untrusted(&control->name_fd, 1);
	control->fd = control->name_fd = -EBADF;
}
