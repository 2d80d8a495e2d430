// SPDX-License-Identifier: GPL-2.0-only
/*
 * Messages are JSON-RPC 2.0, one on each line. Each tool call runs in a process of its own, which
 * leaves its result in a memfd. So calls overlap, and cancelling one is killing its process.
 */

#include "run/mcp/server.h"

#include "base/file.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "run/mcp/tools.h"
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define MAX_LINE (64 << 20)
#define MAX_CALLS 64
#define READ_SIZE (64 << 10)

enum {
	RPC_PARSE_ERROR = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_METHOD_NOT_FOUND = -32601,
	RPC_INVALID_PARAMS = -32602,
	RPC_INTERNAL_ERROR = -32603,
};

/* The latest first. They do not differ in anything that this server uses. */
static const char *const protocol_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26",
                                                "2024-11-05", NULL};

struct tool_call {
	json_t *id;
	pid_t pid;
	int pidfd, result;
	bool cancelled;
};

struct session {
	const struct mcp_server *server;
	struct tool_call calls[MAX_CALLS];
	size_t call_count;
	VEC(char) input;
	bool skipping; /* the rest of a line that is too long */
	bool input_ended;
};

/* Takes `value` over. */
static void respond(json_t *id, const char *key, json_t *value)
{
	json_auto_t *response =
		must(json_pack("{ss sO? so}", "jsonrpc", "2.0", "id", id, key, value));

	json_dumpf(response, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
	putchar('\n');
	fflush(stdout);
}

static void respond_error(json_t *id, int code, const char *message)
{
	respond(id, "error", must(json_pack("{si ss}", "code", code, "message", message)));
}

static json_t *initialize(const struct mcp_server *server, json_t *params)
{
	const char *version = json_string_value(json_object_get(params, "protocolVersion")) ?: "";
	_cleanup_free_ char *directory = text_utf8(server->directory);
	_cleanup_free_ char *instructions =
		xformat("These tools work in the cordon sandbox %s, in %s. Files and background "
	                "processes stay between calls. "
	                "A result names what the sandbox's policy has refused. Trying that again, "
	                "or by another way, will not help: "
	                "do without, or tell the user.",
	                server->sandbox, directory);

	return must(json_pack("{ss s{s{}} s{ss ss} ss}", "protocolVersion",
	                      text_index(version, protocol_versions) >= 0 ? version
	                                                                  : protocol_versions[0],
	                      "capabilities", "tools", "serverInfo", "name", "cordon", "version",
	                      server->version, "instructions", instructions));
}

static int call_main(const struct mcp_server *server, const struct mcp_tool *tool,
                     json_t *arguments, int out, pid_t parent)
{
	json_auto_t *result = NULL;

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent ||
	    fds_close_others(&out, 1) < 0)
		return EXIT_FAILURE;
	signal(SIGPIPE, SIG_DFL);
	result = mcp_tool_call(tool, server->sandbox, arguments);
	return json_dumpfd(result, out, JSON_COMPACT) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void start_call(struct session *session, json_t *id, json_t *params)
{
	const struct mcp_tool *tool =
		mcp_tool_find(json_string_value(json_object_get(params, "name")) ?: "");
	_cleanup_close_ int result = -EBADF;
	pid_t parent = getpid(), pid;
	int pidfd;

	if (!tool) {
		respond_error(id, RPC_INVALID_PARAMS, "there is no such tool");
		return;
	}
	result = session->call_count < MAX_CALLS ? memfd_with("", 0) : -EBUSY;
	pid = result < 0 ? -1 : fork();
	if (!pid)
		_exit(call_main(session->server, tool, json_object_get(params, "arguments"), result,
		                parent));
	pidfd = pid < 0 ? -EAGAIN : process_open(pid);
	if (pidfd < 0) {
		if (pid > 0 && kill(pid, SIGKILL) == 0)
			waitpid(pid, NULL, 0);
		respond_error(id, RPC_INTERNAL_ERROR, "too many calls are running");
		return;
	}
	session->calls[session->call_count++] = (struct tool_call){
		.id = json_incref(id), .pid = pid, .pidfd = pidfd, .result = TAKE_FD(result)};
}

static void finish_call(struct session *session, size_t index)
{
	struct tool_call call = session->calls[index];
	_cleanup_free_ char *text = NULL;
	json_auto_t *result = NULL;

	session->calls[index] = session->calls[--session->call_count];
	waitpid(call.pid, NULL, 0);
	if (lseek(call.result, 0, SEEK_SET) == 0 &&
	    fd_read(call.result, MAX_LINE, &text, NULL) >= 0)
		result = json_loads(text, 0, NULL);
	if (!call.cancelled && result)
		respond(call.id, "result", json_incref(result));
	else if (!call.cancelled)
		respond_error(call.id, RPC_INTERNAL_ERROR, "the call was killed");
	json_decref(call.id);
	closep(&call.pidfd);
	closep(&call.result);
}

static void cancel_call(struct session *session, json_t *id)
{
	for (size_t i = 0; i < session->call_count; i++) {
		if (json_equal(session->calls[i].id, id)) {
			session->calls[i].cancelled = true;
			process_signal(session->calls[i].pidfd, SIGKILL);
		}
	}
}

static void take_line(struct session *session, const char *line, size_t size)
{
	json_auto_t *message = json_loadb(line, size, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
	const char *method = json_string_value(json_object_get(message, "method"));
	json_t *id = json_object_get(message, "id"), *params = json_object_get(message, "params");

	if (!message)
		respond_error(NULL, RPC_PARSE_ERROR, "the line is not JSON");
	else if (!method)
		respond_error(id, RPC_INVALID_REQUEST, "a request is an object with a method");
	else if (!id)
		cancel_call(session, streq(method, "notifications/cancelled")
		                             ? json_object_get(params, "requestId")
		                             : NULL);
	else if (streq(method, "initialize"))
		respond(id, "result", initialize(session->server, params));
	else if (streq(method, "ping"))
		respond(id, "result", must(json_object()));
	else if (streq(method, "tools/list"))
		respond(id, "result", must(json_pack("{so}", "tools", mcp_tools_describe())));
	else if (streq(method, "tools/call"))
		start_call(session, id, params);
	else
		respond_error(id, RPC_METHOD_NOT_FOUND, "there is no such method");
}

static void read_input(struct session *session)
{
	size_t start = 0, at = session->input.count;
	ssize_t size;
	char *bytes;

	bytes = vec_reserve(&session->input, at + READ_SIZE);
	size = read(STDIN_FILENO, bytes + at, READ_SIZE);
	if (size < 0 && errno == EAGAIN)
		return;
	if (size <= 0) {
		session->input_ended = true;
		bytes[at] = '\n';
		size = 1;
	}
	for (session->input.count += size; at < session->input.count; at++) {
		if (bytes[at] != '\n')
			continue;
		if (!TAKE_AS(session->skipping, false) && at > start + (bytes[start] == '\r'))
			take_line(session, bytes + start, at - start);
		start = at + 1;
	}
	if (at - start > MAX_LINE) {
		if (!TAKE_AS(session->skipping, true))
			respond_error(NULL, RPC_INVALID_REQUEST, "the line is longer than 64 MiB");
		start = at;
	}
	session->input.count = at - start;
	if (start)
		memmove(bytes, bytes + start, session->input.count);
}

int mcp_serve(const struct mcp_server *server)
{
	struct session session = {.server = server};

	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	while ((!session.input_ended || session.call_count) && !ferror(stdout)) {
		struct pollfd watched[MAX_CALLS + 1];
		size_t count = session.call_count;

		for (size_t i = 0; i < count; i++)
			watched[i] =
				(struct pollfd){.fd = session.calls[i].pidfd, .events = POLLIN};
		watched[count] = (struct pollfd){.fd = session.input_ended ? -EBADF : STDIN_FILENO,
		                                 .events = POLLIN};
		if (poll(watched, count + 1, -1) < 0)
			continue;
		for (size_t i = count; i-- > 0;)
			if (watched[i].revents)
				finish_call(&session, i);
		if (watched[count].revents)
			read_input(&session);
	}
	free(session.input.items);
	return ferror(stdout) ? log_error(EPIPE, "cannot write to the client") : 0;
}
