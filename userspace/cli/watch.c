// SPDX-License-Identifier: GPL-2.0-only
/*
 * `cordon watch` prints each question of each sandbox as it comes, and keeps a prompt for the
 * oldest on the last line. run/questions.h has the protocol. No later question can take the
 * prompt's place, so a sandbox cannot swap what a key is about to answer.
 */

#include "cli/commands.h"

#include "base/process.h"
#include "base/text.h"
#include "cli/keyboard.h"
#include "run/control_client.h"
#include "run/questions.h"

#define SCAN_MS 200
#define RETRY_MS 2000 /* for a sandbox that is starting or suspended */
#define MAX_LABEL 200

struct watched {
	char *id, *label;
	int channel;       /* negative if the sandbox is not being watched */
	uint64_t retry_at; /* UINT64_MAX for never */
	bool is_listed;    /* in the last scan */
};

struct prompt {
	int channel;
	json_int_t question;
	unsigned number; /* on the screen */
	char *options;
	bool waits, for_this_run;
	const char *answer; /* once it has been sent */
};

struct watch {
	VEC(struct watched) sandboxes;
	VEC(struct prompt) prompts;
	struct keyboard keyboard;
	unsigned last_number, prompted;
	bool prompt_is_shown;
};

static void watch_clear(struct watch *watch)
{
	keyboard_close(&watch->keyboard);
	for_each(sandbox, &watch->sandboxes) {
		free(sandbox->id);
		free(sandbox->label);
		closep(&sandbox->channel);
	}
	for_each(prompt, &watch->prompts)
		free(prompt->options);
	free(watch->sandboxes.items);
	free(watch->prompts.items);
}

static void erase_prompt(struct watch *watch)
{
	if (TAKE_AS(watch->prompt_is_shown, false))
		fputs("\r\033[K", stdout);
}

/* Prints text from a sandbox, each line of it escaped. */
static void print_lines(struct watch *watch, const char *format, ...) _printf_(2, 3);
static void print_lines(struct watch *watch, const char *format, ...)
{
	_cleanup_free_ char *text = NULL;
	char *rest, *line;
	va_list arguments;

	va_start(arguments, format);
	text = xvformat(format, arguments);
	rest = text;
	va_end(arguments);
	erase_prompt(watch);
	while ((line = strsep(&rest, "\n"))) {
		_cleanup_free_ char *printable = text_printable(line);

		if (*printable)
			puts(printable);
	}
}

static struct prompt *first_unanswered(const struct watch *watch)
{
	for_each(prompt, &watch->prompts)
		if (!prompt->answer)
			return prompt;
	return NULL;
}

/* The prompt has to fit on one line to be erased. If the options do not, its number stands for
 * them. */
static void show_prompt(struct watch *watch)
{
	const struct prompt *prompt = first_unanswered(watch);
	_cleanup_free_ char *text = NULL;
	const char *keys;

	if (!prompt || !watch->keyboard.is_open || watch->prompt_is_shown)
		return;
	keys = prompt->for_this_run ? "y: this run, a: always, n: no"
	                            : "a: from the next run on, n: no";
	text = xformat("[%u] %s? %s ", prompt->number, prompt->options, keys);
	if (strlen(text) >= keyboard_columns())
		replace(&text, xformat("[%u] allow? %s ", prompt->number, keys));
	replace(&text, text_printable(text));
	fputs(text, stdout);
	watch->prompt_is_shown = true;
	if (TAKE_AS(watch->prompted, prompt->number) != prompt->number)
		keyboard_ignore_briefly(&watch->keyboard);
}

static struct prompt *find_prompt(const struct watch *watch, int channel, json_int_t question)
{
	for_each(prompt, &watch->prompts)
		if (prompt->channel == channel && prompt->question == question)
			return prompt;
	return NULL;
}

static void close_prompt(struct watch *watch, struct prompt *prompt, const char *result)
{
	bool saved = streq(prompt->answer ?: "", "always") && streq(result, "allowed");

	print_lines(watch, "[%u] %s: %s%s", prompt->number, prompt->options, result,
	            saved ? ", and saved" : "");
	free(prompt->options);
	memmove(prompt, prompt + 1,
	        (watch->prompts.items + --watch->prompts.count - prompt) * sizeof(*prompt));
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void on_question(struct watch *watch, const struct watched *sandbox, json_t *message)
{
	json_t *event = json_object_get(message, "event"),
	       *remedy = json_object_get(event, "remedy");
	json_int_t question = json_integer_value(json_object_get(message, "question"));
	struct prompt *known = find_prompt(watch, sandbox->channel, question);
	bool waits = json_is_true(json_object_get(message, "waits"));
	_cleanup_free_ char *program = text_printable(text_at(event, "comm") ?: "");

	if (known) {
		if (TAKE_AS(known->waits, waits) != waits)
			print_lines(
				watch, "[%u] %s", known->number,
				waits ? "a connection waits"
				      : "was not answered in time, so the connection was refused");
		return;
	}
	print_lines(watch, "[%u] %s\n    %s%s%s %s\n      %s", ++watch->last_number, sandbox->label,
	            program, *program ? " " : "",
	            waits ? "waits to" : "was refused:", text_at(event, "action") ?: "",
	            text_at(event, "advice") ?: "");
	if (text_at(remedy, "warning"))
		print_lines(watch, "      note that %s", text_at(remedy, "warning"));
	if (text_at(remedy, "option"))
		vec_push(&watch->prompts,
		         {.channel = sandbox->channel,
		          .question = question,
		          .number = watch->last_number,
		          .options = xstrdup(text_at(remedy, "option")),
		          .waits = waits,
		          .for_this_run = json_is_true(json_object_get(message, "for_this_run"))});
}

static void on_message(struct watch *watch, struct watched *sandbox)
{
	_cleanup_free_ char *text = xcalloc(MAX_WATCH_MESSAGE, 1);
	ssize_t size = recv(sandbox->channel, text, MAX_WATCH_MESSAGE, MSG_DONTWAIT);
	json_auto_t *message = size > 0 ? json_loadb(text, size, 0, NULL) : NULL;
	struct prompt *closed = find_prompt(watch, sandbox->channel,
	                                    json_integer_value(json_object_get(message, "closed")));

	if (json_object_get(message, "question"))
		on_question(watch, sandbox, message);
	else if (closed)
		close_prompt(watch, closed, text_at(message, "result") ?: "");
	if (size > 0 || (size < 0 && errno == EAGAIN))
		return;
	for (size_t i = watch->prompts.count; i--;)
		if (watch->prompts.items[i].channel == sandbox->channel)
			close_prompt(watch, &watch->prompts.items[i], "the sandbox has ended");
	closep(&sandbox->channel);
}

/* A terminal answers what is printed on it as if that were typed, so a sandbox there could press
 * keys. */
static void check_terminals(struct watch *watch, const struct watched *sandbox, json_t *terminals)
{
	json_t *device;
	size_t i;

	json_array_foreach(terminals, i, device) {
		if (!watch->keyboard.is_open ||
		    json_integer_value(device) != watch->keyboard.device)
			continue;
		print_lines(watch,
		            "Sandbox %s uses this terminal, so no key counts here. Watch from "
		            "another one.",
		            sandbox->id);
		keyboard_close(&watch->keyboard);
	}
}

static void connect_to(struct watch *watch, struct watched *sandbox)
{
	json_auto_t *status = control_describe(sandbox->id), *greeting = NULL;
	json_auto_t *request = must(json_pack("{sb}", "watch", true));
	_cleanup_free_ char *failure = NULL, *directory = NULL;

	sandbox->retry_at =
		status && !text_at(status, "backend") ? monotonic_now() + RETRY_MS : UINT64_MAX;
	if (!text_at(status, "backend"))
		return;
	log_capture(&failure);
	sandbox->channel = control_open_channel(sandbox->id, request, &greeting);
	log_capture(NULL);
	if (sandbox->channel < 0) {
		if (sandbox->channel != -ECONNREFUSED && sandbox->channel != -EPIPE)
			print_lines(watch, "Sandbox %s cannot be watched: %s", sandbox->id,
			            failure ?: "");
		return;
	}
	directory = text_printable(text_at(status, "directory") ?: "?");
	replace(&sandbox->label, xformat("%s in %.*s", text_at(status, "name") ?: sandbox->id,
	                                 MAX_LABEL, directory));
	check_terminals(watch, sandbox, json_object_get(greeting, "terminals"));
}

static void note_listed(struct watch *watch, const char *id)
{
	for_each(sandbox, &watch->sandboxes) {
		if (startswith(id, sandbox->id)) {
			sandbox->is_listed = true;
			return;
		}
	}
	vec_push(&watch->sandboxes,
	         {.id = xstrndup(id, ID_SIZE - 1), .channel = -EBADF, .is_listed = true});
}

/* Each `run` has a control socket with an abstract name, whichever back end it uses. */
static void scan(struct watch *watch)
{
	_cleanup_fclose_ FILE *table = fopen("/proc/self/net/unix", "re");
	size_t kept = 0;
	char line[512];

	while (table && fgets(line, sizeof(line), table)) {
		const char *name = strstr(line, " " CONTROL_SOCKET_PREFIX);
		const char *id = name ? name + strlen(" " CONTROL_SOCKET_PREFIX) : "";

		if (strspn(id, "0123456789abcdef") == ID_SIZE - 1 && id[ID_SIZE - 1] == '\n')
			note_listed(watch, id);
	}
	for_each(sandbox, &watch->sandboxes) {
		if (!TAKE_AS(sandbox->is_listed, false) && sandbox->channel < 0) {
			free(sandbox->id);
			free(sandbox->label);
			continue;
		}
		if (sandbox->retry_at <= monotonic_now())
			connect_to(watch, sandbox);
		watch->sandboxes.items[kept++] = *sandbox;
	}
	watch->sandboxes.count = kept;
}

static void answer(struct watch *watch, int key)
{
	struct prompt *prompt = first_unanswered(watch);
	_cleanup_free_ char *text = NULL;

	if (!prompt || prompt->number != watch->prompted || !watch->keyboard.is_open)
		return;
	if (key == 'y' && prompt->for_this_run)
		prompt->answer = "once";
	else if (key == 'a')
		prompt->answer = "always";
	else if (key == 'n')
		prompt->answer = "no";
	else
		return;
	text = xformat("{\"question\": %" JSON_INTEGER_FORMAT ", \"answer\": \"%s\"}",
	               prompt->question, prompt->answer);
	send(prompt->channel, text, strlen(text), MSG_DONTWAIT | MSG_NOSIGNAL);
	erase_prompt(watch);
}

/* Waits for one round of messages and keys. Returns false when the user has had enough. */
static bool serve(struct watch *watch)
{
	size_t count = watch->sandboxes.count;
	_cleanup_free_ struct pollfd *fds = xcalloc(count + 1, sizeof(*fds));
	int key;

	for (size_t i = 0; i < count; i++)
		fds[i] = (struct pollfd){.fd = watch->sandboxes.items[i].channel, .events = POLLIN};
	fds[count] = (struct pollfd){.fd = watch->keyboard.is_open ? STDIN_FILENO : -EBADF,
	                             .events = POLLIN};
	if (poll(fds, count + 1, SCAN_MS) <= 0)
		return true;
	for (size_t i = 0; i < count; i++)
		if (fds[i].revents)
			on_message(watch, &watch->sandboxes.items[i]);
	if (!fds[count].revents)
		return true;
	key = keyboard_read(&watch->keyboard);
	if (key == 'q' || key < 0)
		return false;
	/* A sandbox may have started on this terminal just now. */
	scan(watch);
	answer(watch, key);
	return true;
}

int command_watch(const struct command_line *line)
{
	_cleanup_(watch_clear) struct watch watch = {};
	uint64_t next_scan = 0;

	if (getenv("CORDON_SANDBOX")) {
		log_notice("sandboxes are watched from outside; inside, try `cordon why`");
		return EXIT_FAILURE;
	}
	keyboard_open(&watch.keyboard);
	puts(watch.keyboard.is_open ? "Watching your sandboxes. q quits."
	                            : "Watching your sandboxes.");
	do {
		if (monotonic_now() >= next_scan) {
			scan(&watch);
			next_scan = monotonic_now() + SCAN_MS;
		}
		show_prompt(&watch);
		if (fflush(stdout) != 0)
			return EXIT_FAILURE;
	} while (serve(&watch));
	erase_prompt(&watch);
	return EXIT_SUCCESS;
}
