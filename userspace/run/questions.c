// SPDX-License-Identifier: GPL-2.0-only
/*
 * Theory of operation
 *
 * Under `ask`, the proxy answers the lookup of an unlisted name with a synthetic address, and asks
 * no server. When the client connects, the proxy hands the connection to this file, which holds it.
 * A yes is an ordinary grant, and starts a proxy with the new rules. Whatever the answer, and if
 * there is none, the connection then goes back to the proxy, which checks it against its rules as
 * it does any other. So no verdict travels with it, and a fault here can only refuse.
 */

#include "run/questions.h"

#include "base/file.h"
#include "base/process.h"
#include "proxy/core/ask.h"
#include "run/ask_program.h"
#include "run/grants.h"
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>

#define MAX_QUESTIONS 1024
#define MAX_HELD 256 /* connections; more are refused at once */
#define MAX_WATCHERS 16
#define EVENT_BATCH 32
#define CLIENT_WAIT_MS 500

struct held {
	int fd;
	struct endpoint destination;
};

struct question {
	json_int_t number;
	char *key; /* the remedy's options, or else the action */
	struct refusal refusal;
	VEC(struct held) held;
	uint64_t deadline; /* of the held connections */
	bool has_waited;   /* so later connections do not wait again */
	bool declined;
};

struct questions {
	struct control_socket *control;
	int epoll, timer;
	int proxy, proxy_end; /* the two ends of the socket for held connections */
	VEC(struct question *) list;
	VEC(int) watchers;
	size_t held;
	uint64_t no_wait_until; /* see find_client() */
	json_int_t last_number;
	struct ask_program program;
	struct question *with_program;
	bool program_was_writable; /* what the sandbox wrote then is still there after a revocation
	                            */
};

static int poll_for(struct questions *questions, int fd)
{
	struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};

	return epoll_ctl(questions->epoll, EPOLL_CTL_ADD, fd, &event) < 0 ? last_error() : 0;
}

/* A child of `run` may have a copy of the descriptor, so closing it would not be enough. */
static void stop_polling(struct questions *questions, int fd)
{
	epoll_ctl(questions->epoll, EPOLL_CTL_DEL, fd, NULL);
}

/* A watcher that does not keep up misses messages. */
static void send_json(int watcher, json_t *message)
{
	_cleanup_free_ char *text = must(json_dumps(message, JSON_COMPACT));

	send(watcher, text, strlen(text), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static json_t *question_message(const struct questions *questions, const struct question *question)
{
	bool now = true;

	for_each(entry, &question->refusal.remedy.entries)
		now &= widening_is_possible_while_running(entry->kind,
		                                          questions->control->plan->policy);
	return must(json_pack("{sI so sb sb}", "question", question->number, "event",
	                      refusal_json(&question->refusal), "waits", question->held.count > 0,
	                      "for_this_run", now));
}

/* Takes the message over. */
static void broadcast(const struct questions *questions, json_t *message)
{
	for_each(watcher, &questions->watchers)
		send_json(*watcher, message);
	json_decref(message);
}

static void announce_result(const struct questions *questions, const struct question *question,
                            const char *result)
{
	json_t *message = must(json_pack("{sI}", "closed", question->number));

	json_set_bytes(message, "result", result);
	broadcast(questions, message);
}

static void return_to_proxy(const struct questions *questions, struct held *held)
{
	message_send(questions->proxy, &held->destination, sizeof(held->destination), &held->fd, 1,
	             MSG_DONTWAIT);
	closep(&held->fd);
}

/* Returns whether the program had allowed its question. */
static bool end_program(struct questions *questions)
{
	stop_polling(questions, questions->program.pidfd);
	questions->with_program = NULL;
	return ask_program_end(&questions->program);
}

static void stop_waiting(struct questions *questions, struct question *question)
{
	if (questions->with_program == question)
		end_program(questions);
	for_each(held, &question->held)
		return_to_proxy(questions, held);
	question->has_waited |= question->held.count > 0;
	questions->held -= TAKE_AS(question->held.count, 0);
}

static void remove_question(struct questions *questions, size_t index)
{
	struct question **items = questions->list.items, *question = items[index];

	stop_waiting(questions, question);
	refusal_clear(&question->refusal);
	free(question->held.items);
	free(question->key);
	free(question);
	questions->list.count--;
	for (size_t i = index; i < questions->list.count; i++)
		items[i] = items[i + 1];
}

/* No more than MAX_HELD questions hold a connection, so there is always one to forget. */
static void forget_oldest(struct questions *questions)
{
	size_t index = 0;

	while (questions->list.items[index]->held.count)
		index++;
	announce_result(questions, questions->list.items[index], "dropped, as too many are open");
	remove_question(questions, index);
}

/* Returns the question that the event belongs to, and says whether it had to make that. */
static struct question *question_for(struct questions *questions, const struct event *event,
                                     bool *ret_new)
{
	_cleanup_free_ char *action = event_action(event), *key = NULL;
	_cleanup_(refusal_clear) struct refusal refusal = refusal_of(event, action);
	struct question *question;

	refusal_describe(&refusal, &questions->control->plan->ruleset);
	key = refusal.remedy.entries.count ? remedy_options(&refusal.remedy) : TAKE_PTR(action);
	*ret_new = false;
	for_each(each, &questions->list)
		if (streq((*each)->key, key))
			return *each;
	if (questions->list.count == MAX_QUESTIONS)
		forget_oldest(questions);
	question = xcalloc(1, sizeof(*question));
	*question = (struct question){.number = ++questions->last_number,
	                              .key = TAKE_PTR(key),
	                              .refusal = TAKE_AS(refusal, (struct refusal){})};
	*ret_new = true;
	return vec_push(&questions->list, question);
}

static void on_refusal(const struct event *event, void *context)
{
	struct questions *questions = context;
	const struct summary *summary = &questions->control->log->summary;
	struct question *question;
	bool is_new;

	/* An event that was under way during a grant may be of a rule that is gone. */
	if (!questions->watchers.count ||
	    (event->rule >= RULE_FIRST ? !ruleset_rule(summary->ruleset, event->rule)
	                               : event_is_now_allowed(event, summary->ruleset)) ||
	    (event->op == OP_RESOLVE && summary_is_search_domain_expansion(summary, event->host)))
		return;
	question = question_for(questions, event, &is_new);
	if (is_new)
		broadcast(questions, question_message(questions, question));
}

/* Returns whether the connection now waits for an answer. */
static bool hold(struct questions *questions, const struct event *event, struct held held)
{
	struct control_socket *control = questions->control;
	struct question *question;
	bool is_new;

	if (questions->held == MAX_HELD || !summary_is_reportable(&control->log->summary, event) ||
	    event_is_now_allowed(event, &control->plan->ruleset))
		return false;
	question = question_for(questions, event, &is_new);
	if (question->has_waited || question->declined)
		return false;
	if (!question->refusal.remedy.entries.count || question->refusal.remedy.unsafe) {
		if (is_new)
			broadcast(questions, question_message(questions, question));
		return false;
	}
	questions->held++;
	vec_push(&question->held, held);
	if (question->held.count == 1) {
		question->deadline = monotonic_now() + control->plan->policy->ask_milliseconds;
		broadcast(questions, question_message(questions, question));
	}
	return true;
}

/*
 * The event that says which process has connected may still be on its way through the daemon. It
 * may also be lost, so the waits for it are short, and take a small part of the time.
 */
static struct actor find_client(struct questions *questions, uint16_t port)
{
	struct backend_sandbox *sandbox = questions->control->sandbox;
	uint64_t start = monotonic_now();

	for (;;) {
		struct pollfd watched[BACKEND_FDS];
		struct actor actor;

		sandbox->backend->dispatch(sandbox);
		actor = decoder_find_client(sandbox->decoder, IPPROTO_TCP, port);
		if (actor.pid || start < questions->no_wait_until)
			return actor;
		if (monotonic_now() - start >= CLIENT_WAIT_MS) {
			questions->no_wait_until = start + 10ULL * CLIENT_WAIT_MS;
			return actor;
		}
		sandbox->backend->watch(sandbox, watched);
		poll(watched, BACKEND_FDS, CLIENT_WAIT_MS / 10);
	}
}

static void on_connection(struct questions *questions)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data given = {};
	struct unlisted_connection message;
	struct event event;
	struct held held;

	if (message_receive(questions->proxy, &message, sizeof(message), &given, MSG_DONTWAIT) !=
	            sizeof(message) ||
	    given.count != 1 ||
	    !host_normalize(message.name, strnlen(message.name, sizeof(message.name)),
	                    message.name))
		return;
	held = (struct held){.fd = TAKE_FD(given.fds[0]), .destination = message.destination};
	event = (struct event){.op = OP_CONNECT,
	                       .verdict = VERDICT_DENY,
	                       .rule = BUILTIN_UNLISTED,
	                       .host = message.name,
	                       .endpoint.port = (uint16_t)message.destination.port,
	                       .protocol = IPPROTO_TCP,
	                       .actor = find_client(questions, message.client_port)};
	clock_gettime(CLOCK_REALTIME, &event.time);
	if (!hold(questions, &event, held))
		return_to_proxy(questions, &held);
}

void questions_follow_new_rules(struct questions *questions)
{
	if (questions->timer >= 0 && ask_program_check(questions->control->plan) < 0)
		questions->program_was_writable = true;
	for (size_t i = questions->list.count; i--;) {
		struct question *question = questions->list.items[i];

		if (!refusal_is_granted(&question->refusal, &questions->control->plan->ruleset))
			continue;
		announce_result(questions, question, "allowed");
		remove_question(questions, i);
	}
	/* The program may be free for the next question now. */
	if (questions->timer >= 0)
		timerfd_settime(questions->timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1},
		                NULL);
}

static struct question *find_question(const struct questions *questions, json_int_t number)
{
	for_each(question, &questions->list)
		if ((*question)->number == number)
			return *question;
	return NULL;
}

static void decline(struct questions *questions, struct question *question, const char *result)
{
	question->declined = true;
	stop_waiting(questions, question);
	announce_result(questions, question, result);
}

static void allow(struct questions *questions, struct question *question, bool save)
{
	_cleanup_(widening_entries_clear) widening_entries copy = {};
	_cleanup_free_ char *failure = NULL;
	json_int_t number = question->number;
	int r;

	/* The grant frees the question, unless it only holds for later runs. */
	for_each(entry, &question->refusal.remedy.entries)
		widening_entries_add(&copy, entry->kind, entry->value);
	log_capture(&failure);
	r = grants_add(questions->control, &copy, save);
	log_capture(NULL);
	question = find_question(questions, number);
	if (question)
		decline(questions, question,
		        r < 0 ? failure ?: "failed" : "allowed from the next run on");
}

static void remove_watcher(struct questions *questions, int fd)
{
	stop_polling(questions, fd);
	vec_remove(&questions->watchers, fd);
	close(fd);
}

static void on_answer(struct questions *questions, int watcher)
{
	json_auto_t *message = NULL;
	struct question *question;
	const char *answer;
	json_int_t number;
	char text[256];
	ssize_t size = recv(watcher, text, sizeof(text), MSG_DONTWAIT);

	if (size < 0 && errno == EAGAIN)
		return;
	message = size > 0 ? json_loadb(text, size, 0, NULL) : NULL;
	if (json_unpack(message, "{sI ss}", "question", &number, "answer", &answer) < 0) {
		remove_watcher(questions, watcher);
		return;
	}
	question = find_question(questions, number);
	if (!question || question->declined)
		return;
	if ((streq(answer, "once") || streq(answer, "always")) && !question->refusal.remedy.unsafe)
		allow(questions, question, streq(answer, "always"));
	else
		decline(questions, question, "refused");
}

static void on_program_ended(struct questions *questions)
{
	struct question *question = questions->with_program;

	if (end_program(questions))
		allow(questions, question, false);
	else
		stop_waiting(questions, question);
}

/* The program gets one question at a time, as it may well open a window. */
static void start_program(struct questions *questions, struct question *question)
{
	struct control_socket *control = questions->control;
	json_auto_t *event = refusal_json(&question->refusal);

	json_set_bytes(event, "sandbox", control->sandbox->id);
	json_set_bytes(event, "policy", policy_name(control->plan->policy));
	json_set_bytes(event, "directory", control->plan->scope.directory);
	if (questions->program_was_writable ||
	    ask_program_start(&questions->program, control->plan, event) < 0) {
		stop_waiting(questions, question);
		return;
	}
	questions->with_program = question;
	if (poll_for(questions, questions->program.pidfd) < 0)
		stop_waiting(questions, question);
}

/* Ends the waits that have lasted too long, starts the program, and sets the timer. */
static void tend_waiting(struct questions *questions)
{
	bool has_program = questions->control->plan->policy->lists[LIST_ASK_COMMAND].count;
	uint64_t now = monotonic_now(), next = 0;
	struct itimerspec when = {};

	for_each(each, &questions->list) {
		struct question *question = *each;

		if (question->held.count && question->deadline <= now) {
			stop_waiting(questions, question);
			broadcast(questions, question_message(questions, question));
		}
		if (question->held.count && has_program && !questions->with_program)
			start_program(questions, question);
		if (question->held.count && (!next || question->deadline < next))
			next = question->deadline;
	}
	when.it_value = (struct timespec){.tv_sec = (time_t)(next / 1000),
	                                  .tv_nsec = (long)(next % 1000) * 1000000};
	/* This also takes back an expiry that has not been read. */
	timerfd_settime(questions->timer, TFD_TIMER_ABSTIME, &when, NULL);
}

void questions_serve(struct questions *questions)
{
	struct epoll_event event;

	/* One at a time, because serving one may close the descriptor of another. */
	for (int i = 0; i < EVENT_BATCH && epoll_wait(questions->epoll, &event, 1, 0) == 1; i++) {
		if (event.data.fd == questions->proxy)
			on_connection(questions);
		else if (questions->with_program && event.data.fd == questions->program.pidfd)
			on_program_ended(questions);
		else if (event.data.fd != questions->timer)
			on_answer(questions, event.data.fd);
		if (questions->timer >= 0)
			tend_waiting(questions);
	}
}

static char *describe_terminals(void)
{
	json_auto_t *object = must(json_pack("{s[]}", "terminals"));
	_cleanup_close_ int controlling =
		open("/dev/tty", O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
	const int fds[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, controlling};
	unsigned device;

	for (size_t i = 0; i < ELEMENTS(fds); i++)
		if (ioctl(fds[i], TIOCGDEV, &device) == 0)
			json_array_append_new(json_object_get(object, "terminals"),
			                      must(json_integer(device)));
	return must(json_dumps(object, JSON_COMPACT));
}

int questions_add_watcher(struct questions *questions, char **ret_text)
{
	const struct summary *summary = &questions->control->log->summary;
	_cleanup_close_ int ours = -EBADF, theirs = -EBADF;
	int ends[2], r;

	if (questions->watchers.count == MAX_WATCHERS)
		return log_error(EUSERS, "the sandbox has %d watchers, which is the limit",
		                 MAX_WATCHERS);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return log_error(errno, "cannot make a socket for the watcher: %m");
	ours = ends[0];
	theirs = ends[1];
	r = poll_for(questions, ours);
	if (r < 0)
		return log_error(r, "cannot listen to the watcher: %m");
	for_each(question, &questions->list) {
		json_auto_t *message = question_message(questions, *question);

		if (!(*question)->declined)
			send_json(ours, message);
	}
	vec_push(&questions->watchers, TAKE_FD(ours));
	/* While nobody watched, only the summary has kept refusals. */
	for (int i = MAX_RECENT; i--;)
		if (summary->recent[i].action)
			on_refusal(&summary->recent[i].event, questions);
	replace(ret_text, describe_terminals());
	return TAKE_FD(theirs);
}

static int open_for_asking(struct questions *questions)
{
	int ends[2], r;

	questions->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (questions->timer < 0 ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
		return last_error();
	questions->proxy = ends[0];
	questions->proxy_end = ends[1];
	r = poll_for(questions, questions->timer);
	if (r < 0)
		return r;
	return poll_for(questions, questions->proxy);
}

int questions_open(struct control_socket *control, struct proxy_options *proxy_options)
{
	struct questions *questions = xcalloc(1, sizeof(*questions));
	int r;

	*questions = (struct questions){.control = control,
	                                .epoll = epoll_create1(EPOLL_CLOEXEC),
	                                .timer = -EBADF,
	                                .proxy = -EBADF,
	                                .proxy_end = -EBADF};
	control->questions = questions;
	if (questions->epoll < 0)
		return log_error(errno, "cannot prepare for `cordon watch`: %m");
	control->log->summary.on_refusal = on_refusal;
	control->log->summary.context = questions;
	if (!policy_asks(control->plan->policy))
		return 0;
	r = open_for_asking(questions);
	if (r < 0)
		return log_error(r, "cannot prepare to ask: %m");
	proxy_options->ask_socket = &questions->proxy_end;
	return ask_program_check(control->plan);
}

int questions_fd(const struct questions *questions)
{
	return questions->epoll;
}

void questions_free(struct questions *questions)
{
	if (!questions)
		return;
	questions->control->log->summary.on_refusal = NULL;
	while (questions->list.count)
		remove_question(questions, questions->list.count - 1);
	for_each(watcher, &questions->watchers)
		close(*watcher);
	free(questions->list.items);
	free(questions->watchers.items);
	closep(&questions->epoll);
	closep(&questions->timer);
	closep(&questions->proxy);
	closep(&questions->proxy_end);
	free(questions);
}
