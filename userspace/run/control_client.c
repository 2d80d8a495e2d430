// SPDX-License-Identifier: GPL-2.0-only

#include "run/control_client.h"

#include "backend/backend.h"
#include "base/file.h"
#include "base/message.h"
#include "base/process.h"
#include "base/text.h"
#include "run/name.h"

#define REPLY_SECONDS 60
#define MAX_MESSAGES (1 << 20)

/* `run` may have an export to write, or a `cordon apply` to finish. */
#define CLEAN_UP_MS 60000

socklen_t control_address(const char *id, struct sockaddr_un *ret)
{
	size_t length;

	*ret = (struct sockaddr_un){.sun_family = AF_UNIX};
	if (sandbox_text_is_id(id))
		snprintf(ret->sun_path, sizeof(ret->sun_path), CONTROL_SOCKET_PREFIX "%.64s", id);
	else
		snprintf(ret->sun_path, sizeof(ret->sun_path), CONTROL_SOCKET_PREFIX "name/%u/%.*s",
		         sandbox_name_owner(), MAX_SANDBOX_NAME + 1, id);
	length = strlen(ret->sun_path);
	ret->sun_path[0] = 0;
	return offsetof(struct sockaddr_un, sun_path) + length;
}

static int receive_reply(int fd, struct control_reply *ret, struct ancillary_data *ret_fds)
{
	ssize_t size;

	/* If `run` hung up on an unread request, its refusal waits behind an ECONNRESET. */
	*ret = (struct control_reply){};
	do
		size = message_receive(fd, ret, sizeof(*ret) - 1, ret_fds, 0);
	while (size == -ECONNRESET);
	if (size < 0)
		return (int)size;
	return size ? 0 : -EPIPE;
}

static int check_reply(struct control_reply *reply)
{
	char *rest = reply->text, *line;

	if (!reply->error)
		return 0;
	while ((line = strsep(&rest, "\n"))) {
		_cleanup_free_ char *text = text_printable(line);

		if (*text)
			log_plain(text);
	}
	return negative(reply->error);
}

/* Sets *ret_owner as soon as the socket is connected. Does not log. */
static int exchange(const char *id, const char *text, int seconds, struct control_reply *ret,
                    struct ucred *ret_owner, struct ancillary_data *ret_fds)
{
	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0),
			    self = process_open(getpid());
	struct timeval timeout = {.tv_sec = seconds};
	struct sockaddr_un address;
	socklen_t size = control_address(id, &address);
	int r;

	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
	if (connect(fd, (struct sockaddr *)&address, size) < 0)
		return last_error();
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, ret_owner, &(socklen_t){sizeof(*ret_owner)});
	/* gVisor has no pidfds. Only a request from outside needs one. */
	r = message_send(fd, text, strlen(text), &self, self >= 0, 0);
	return r >= 0 || r == -EPIPE ? receive_reply(fd, ret, ret_fds) : r;
}

static int call(const char *id, json_t *request, struct control_reply *ret, struct ucred *ret_owner,
                struct ancillary_data *ret_fds)
{
	_cleanup_free_ char *text = must(json_dumps(request, 0));
	int r;

	if (strlen(text) > MAX_CONTROL_REQUEST)
		return log_error(E2BIG, "the request is larger than 64 KiB, which is the limit");
	r = exchange(id, text, REPLY_SECONDS, ret, ret_owner, ret_fds);
	if (r == -ECONNREFUSED)
		return log_error(r, "there is no sandbox '%s'; `cordon status` lists yours", id);
	if (r == -EPIPE)
		return log_error(r, "sandbox %s has ended", id);
	if (r == -EAGAIN)
		return log_error(r, "sandbox %s does not answer; its `cordon run` may be suspended",
		                 id);
	return r < 0 ? log_error(r, "cannot reach sandbox %s: %m", id) : check_reply(ret);
}

int control_call(const char *id, json_t *request, struct control_reply *ret)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data fds = {};

	return call(id, request, ret, &(struct ucred){}, &fds);
}

/* Returns the reply's descriptor at `index`. */
static int call_trusted(const char *id, json_t *request, size_t index, json_t **ret)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data fds = {};
	struct ucred owner = {.uid = -1};
	struct control_reply reply;
	int r = call(id, request, &reply, &owner, &fds);

	if (r < 0)
		return r;
	if (owner.uid && owner.uid != geteuid() && owner.uid != sandbox_name_owner() &&
	    (geteuid() || !sandbox_text_is_id(id)))
		return log_error(EPERM, "another user holds the address of sandbox %s", id);
	if (fds.count <= index || fds.sender.pid != owner.pid || !backend_sender_is_outside(&fds))
		return log_error(EPERM,
		                 "what answers for sandbox %s is in a sandbox itself, or is an "
		                 "earlier release of cordon",
		                 id);
	*ret = json_loads(reply.text, 0, NULL);
	return TAKE_FD(fds.fds[index]);
}

int control_open_channel(const char *id, json_t *request, json_t **ret)
{
	return call_trusted(id, request, 1, ret);
}

int control_fetch(const char *id, json_t *request, json_t **ret)
{
	json_auto_t *unused = NULL;
	_cleanup_close_ int file = call_trusted(id, request, 1, &unused);
	_cleanup_free_ char *text = NULL;
	int r;

	if (file < 0)
		return file;
	r = fd_read(file, SIZE_MAX / 2, &text, NULL);
	if (r < 0)
		return log_error(r, "cannot read the answer of sandbox %s: %m", id);
	*ret = json_loads(text, 0, NULL);
	return 0;
}

int control_find(const char *id, json_t **ret)
{
	json_auto_t *request = must(json_pack("{sb}", "status", true));

	return call_trusted(id, request, 0, ret);
}

void control_print_messages(int messages)
{
	_cleanup_free_ char *text = NULL;

	if (lseek(messages, 0, SEEK_SET) == 0 && fd_read(messages, MAX_MESSAGES, &text, NULL) >= 0)
		fputs(text, stderr);
}

int control_stop(const char *id)
{
	json_auto_t *request = must(json_pack("{sb}", "stop", true)), *unused = NULL;
	_cleanup_close_ int supervisor = control_find(id, &unused);
	_cleanup_(ancillary_data_clear) struct ancillary_data fds = {};
	struct control_reply reply;
	int r;

	if (supervisor < 0)
		return supervisor;
	r = call(id, request, &reply, &(struct ucred){}, &fds);
	if (r < 0)
		return r;
	poll(&(struct pollfd){.fd = supervisor, .events = POLLIN}, 1, CLEAN_UP_MS);
	if (fds.count > 1)
		control_print_messages(fds.fds[1]);
	return 0;
}

json_t *control_describe(const char *id)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data fds = {};
	struct ucred owner = {.uid = -1};
	struct control_reply reply;
	int r = exchange(id, "{\"status\": true}", 1, &reply, &owner, &fds);
	json_t *entry;

	/* Any user can bind such a name, and say anything there. */
	if (owner.uid == (uid_t)-1 || (geteuid() && owner.uid && owner.uid != geteuid()) ||
	    (r >= 0 && reply.error))
		return NULL;
	entry = r >= 0 ? json_loads(reply.text, 0, NULL) : NULL;
	if (!json_is_object(entry)) {
		json_decref(entry);
		entry = must(json_object());
	}
	json_object_set_new(entry, "id", json_string(id));
	if (owner.uid || !json_object_get(entry, "uid"))
		json_object_set_new(entry, "uid", json_integer(owner.uid));
	return entry;
}
