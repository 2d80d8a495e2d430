// SPDX-License-Identifier: GPL-2.0-only
/*
 * Theory of operation
 *
 * The helper keeps no state: the proxy knows when a secret is due, and asks. What the helper has is
 * a copy of the rules, by which it tells that the sandbox has no hand in a source. A grant changes
 * the rules, so it pauses the helper before it takes effect, and starts another afterwards.
 */

#include "host/secret_helper.h"

#include "base/file.h"
#include "base/message.h"
#include "host/credential_login.h"
#include "host/credential_ssh.h"
#include "host/credentials.h"
#include "policy/model/ssh.h"
#include "proxy/core/control.h"
#include "proxy/credentials/helper_protocol.h"
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

struct context {
	const struct secret_helper *helper;
	const struct ruleset *ruleset;
	const struct user *user;
};

static int fetch(const struct context *context, const struct credential *credential,
                 struct helper_message *message, char **ret, char **cause)
{
	_cleanup_(secret_freep) char *secret = NULL;
	int r;

	if (context->helper->unsafe_commands & 1ULL << message->credential)
		return fail(cause, EPERM, "a grant has let the sandbox change its command");
	r = credential_fetch(context->ruleset, context->user, credential, &secret,
	                     &message->expires, cause);
	if (r < 0)
		return r;
	*ret = secret_header_value(credential, secret);
	return 0;
}

/* Returns 0 or a negative errno. *ret_text and *ret_fd go into the answer. */
static int obey(const struct context *context, struct helper_message *message, char **ret_text,
                int *ret_fd, char **cause)
{
	const struct policy *policy = context->ruleset->policy;
	const struct credential *credential =
		message->credential < policy->credentials.count
			? &policy->credentials.items[message->credential]
			: NULL;
	bool has_oauth = credential && credential->fields[FIELD_OAUTH_URL].count;

	if (message->command == HELPER_OPEN_SSH_AGENT && policy_has_ssh(policy)) {
		*ret_fd = ssh_connect_to_agent(cause);
		return *ret_fd < 0 ? *ret_fd : 0;
	}
	if (message->command == HELPER_FETCH && credential)
		return fetch(context, credential, message, ret_text, cause);
	if (message->command == HELPER_READ_REFRESH_TOKEN && has_oauth)
		return login_read_refresh_token(context->ruleset, context->user, credential,
		                                ret_text, ret_fd, cause);
	if (message->command == HELPER_SAVE_TOKENS && has_oauth)
		return login_save_tokens(context->ruleset, context->user, credential, message->text,
		                         ret_text, cause);
	return fail(cause, EBADMSG, "bad request from the proxy");
}

/* Answers one request. Returns false once the proxy has gone. */
static bool answer_request(const struct context *context, int socket)
{
	static struct helper_message message;
	ssize_t size = recv(socket, &message, sizeof(message), MSG_DONTWAIT);
	_cleanup_(secret_freep) char *text = NULL;
	_cleanup_free_ char *cause = NULL;
	_cleanup_close_ int fd = -EBADF;

	if (!helper_message_is_whole(&message, size))
		return size < 0 && errno == EAGAIN;
	message.error = obey(context, &message, &text, &fd, &cause);
	if (text && strlen(text) >= sizeof(message.text))
		message.error = fail(&cause, EMSGSIZE, "the secret is too long");
	snprintf(message.text, sizeof(message.text), "%s", message.error ? cause : text ?: "");
	message_send(socket, &message, helper_message_size(&message), &fd, fd >= 0, MSG_DONTWAIT);
	explicit_bzero(&message, sizeof(message));
	return true;
}

static int serve(const struct context *context, int control)
{
	size_t count = 1 + context->helper->sockets.count;
	_cleanup_free_ struct pollfd *watched = xcalloc(count, sizeof(*watched));
	_cleanup_free_ int *fds = xcalloc(count, sizeof(*fds));
	int r;

	for (size_t i = 0; i < count; i++) {
		fds[i] = i ? context->helper->sockets.items[i - 1] : control;
		watched[i] = (struct pollfd){.fd = fds[i], .events = POLLIN};
	}
	/* In a session of its own, no command can prompt on the terminal that the sandbox reads. */
	if (fds_close_others(fds, count) < 0 || fds_detach_streams(STDERR_FILENO) < 0 ||
	    setsid() < 0 || chdir("/") < 0)
		return last_error();
	r = user_become(context->user);
	if (r < 0)
		return r;
	if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NAME, "cordon-secrets") < 0)
		return last_error();

	while (TEMP_FAILURE_RETRY(poll(watched, count, -1)) > 0 && !watched[0].revents) {
		struct pollfd *ready = watched + 1;

		while (!ready->revents)
			ready++;
		if (!answer_request(context, ready->fd))
			ready->fd = -EBADF;
	}
	return 0;
}

int secret_helper_connect(struct secret_helper *helper)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return last_error();
	vec_push(&helper->sockets, ends[0]);
	return ends[1];
}

static bool hangs_up(int fd, int milliseconds)
{
	return poll(&(struct pollfd){.fd = fd}, 1, milliseconds) > 0;
}

static void end(struct helper_process *process)
{
	if (!hangs_up(process->control, PROXY_GRACE_MS))
		kill(process->pid, SIGKILL);
	waitpid(process->pid, NULL, 0);
	closep(&process->control);
}

static void forget_finished(struct secret_helper *helper)
{
	size_t kept = 0;

	for_each(process, &helper->processes)
		if (hangs_up(process->control, 0))
			end(process);
		else
			helper->processes.items[kept++] = *process;
	helper->processes.count = kept;

	kept = 0;
	for_each(socket, &helper->sockets)
		if (hangs_up(*socket, 0))
			closep(socket);
		else
			helper->sockets.items[kept++] = *socket;
	helper->sockets.count = kept;
}

/* What the sandbox wrote under a grant is still there after the grant has been taken back. */
static void note_unsafe_commands(struct secret_helper *helper, const struct ruleset *ruleset,
                                 const struct user *user)
{
	for (size_t i = 0; i < ruleset->policy->credentials.count; i++) {
		const entries *words =
			&ruleset->policy->credentials.items[i].fields[FIELD_FROM_COMMAND];

		if (words->count && !credential_command_is_safe(ruleset, user, words))
			helper->unsafe_commands |= 1ULL << i;
	}
}

int secret_helper_start(struct secret_helper *helper, const struct ruleset *ruleset,
                        const struct user *user)
{
	struct context context = {.helper = helper, .ruleset = ruleset, .user = user};
	int control[2];
	pid_t pid;

	secret_helper_pause(helper);
	forget_finished(helper);
	if (!helper->sockets.count)
		return 0;
	note_unsafe_commands(helper, ruleset, user);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control) < 0)
		return last_error();
	pid = fork();
	if (!pid)
		_exit(serve(&context, control[1]) < 0);
	closep(&control[1]);
	if (pid < 0) {
		closep(&control[0]);
		return last_error();
	}
	vec_push(&helper->processes, {.pid = pid, .control = control[0]});
	return 0;
}

void secret_helper_pause(struct secret_helper *helper)
{
	for_each(process, &helper->processes)
		shutdown(process->control, SHUT_WR);
}

void secret_helper_clear(struct secret_helper *helper)
{
	secret_helper_pause(helper);
	for_each(process, &helper->processes)
		end(process);
	for_each(socket, &helper->sockets)
		closep(socket);
	free(helper->processes.items);
	free(helper->sockets.items);
	*helper = (struct secret_helper){};
}
