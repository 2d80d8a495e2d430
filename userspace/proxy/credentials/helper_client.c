// SPDX-License-Identifier: GPL-2.0-only

#include "proxy/credentials/helper_client.h"

#include <sys/queue.h>

/* The helper gives a command two minutes, so after this long it has died. */
#define ANSWER_SECONDS 130

struct helper_request {
	TAILQ_ENTRY(helper_request) queue;
	enum helper_command command;
	size_t credential;
	char *text;
	helper_answer_fn *done; /* NULL once cancelled */
	void *context;
};

struct helper_client {
	int fd;
	struct event *readable, *timer;
	TAILQ_HEAD(, helper_request) waiting;
	struct helper_request *sent;
	uint32_t serial;
};

static void request_free(struct helper_request *request)
{
	secret_free(request->text);
	free(request);
}

static void send_next(struct helper_client *helper)
{
	static struct helper_message message;
	struct helper_request *request = TAILQ_FIRST(&helper->waiting);
	int r;

	if (helper->sent || !request)
		return;
	TAILQ_REMOVE(&helper->waiting, request, queue);
	helper->sent = request;
	message.serial = ++helper->serial;
	message.command = request->command;
	message.credential = request->credential;
	snprintf(message.text, sizeof(message.text), "%s", request->text);
	r = message_send(helper->fd, &message, helper_message_size(&message), NULL, 0,
	                 MSG_DONTWAIT);
	explicit_bzero(message.text, strlen(message.text));
	event_add(helper->timer, &(struct timeval){.tv_sec = r < 0 ? 0 : ANSWER_SECONDS});
}

static void finish(struct helper_client *helper, const struct helper_message *answer, int fd)
{
	struct helper_request *request = TAKE_PTR(helper->sent);

	event_del(helper->timer);
	if (request->done)
		request->done(answer, fd, request->context);
	else
		closep(&fd);
	request_free(request);
	send_next(helper);
}

static void on_timeout(int fd, short events, void *helper)
{
	_cleanup_free_ struct helper_message *answer = xcalloc(1, sizeof(*answer));

	answer->error = -ETIMEDOUT;
	stpcpy(answer->text, "cordon-secrets does not answer");
	finish(helper, answer, -EBADF);
}

static void on_answer(int fd, short events, void *context)
{
	static struct helper_message answer;
	_cleanup_(ancillary_data_clear) struct ancillary_data given = {};
	struct helper_client *helper = context;
	ssize_t size = message_receive(fd, &answer, sizeof(answer), &given, MSG_DONTWAIT);

	/* The end of the socket would wake the loop for ever. Later requests fail to be sent. */
	if (size == 0)
		event_del(helper->readable);
	if (size == -EAGAIN || !helper->sent)
		return;
	if (!helper_message_is_whole(&answer, size))
		on_timeout(fd, events, helper);
	else if (answer.serial == helper->serial)
		finish(helper, &answer, given.count ? TAKE_FD(given.fds[0]) : -EBADF);
	explicit_bzero(&answer, size > 0 ? size : 0);
}

struct helper_client *helper_client_new(struct event_base *base, int fd)
{
	struct helper_client *helper = xcalloc(1, sizeof(*helper));

	helper->fd = fd;
	helper->readable = must(event_new(base, fd, EV_READ | EV_PERSIST, on_answer, helper));
	helper->timer = must(evtimer_new(base, on_timeout, helper));
	TAILQ_INIT(&helper->waiting);
	event_add(helper->readable, NULL);
	return helper;
}

struct helper_request *helper_ask(struct helper_client *helper, enum helper_command command,
                                  size_t credential, const char *text, helper_answer_fn *done,
                                  void *context)
{
	struct helper_request *request = xcalloc(1, sizeof(*request));

	*request = (struct helper_request){.command = command,
	                                   .credential = credential,
	                                   .text = xstrdup(text ?: ""),
	                                   .done = done,
	                                   .context = context};
	TAILQ_INSERT_TAIL(&helper->waiting, request, queue);
	send_next(helper);
	return request;
}

void helper_cancel(struct helper_client *helper, struct helper_request *request)
{
	if (!request)
		return;
	request->done = NULL;
	if (request == helper->sent)
		return;
	TAILQ_REMOVE(&helper->waiting, request, queue);
	request_free(request);
}
