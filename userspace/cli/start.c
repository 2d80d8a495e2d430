// SPDX-License-Identifier: GPL-2.0-only

#include "cli/commands.h"

#include "base/process.h"
#include "base/text.h"
#include "cli/run_options.h"
#include "run/detach.h"

/* Returns a pidfd. */
static int open_owner(const char *text)
{
	unsigned long pid;
	int fd = text_to_number(text, INT32_MAX, &pid) ? process_open((pid_t)pid) : -EINVAL;

	return fd < 0 ? log_error(fd, "--while-pid: there is no process '%s'", text) : fd;
}

int command_start(const struct command_line *line)
{
	const char *pid = option_value(line, OPTION_WHILE_PID);
	_cleanup_close_ int owner = pid ? open_owner(pid) : -EBADF;
	_cleanup_(plan_clear) struct plan plan = {};
	struct run_options options = options_for_run(line);
	json_auto_t *started = NULL;
	char id[ID_SIZE];

	options.owner = owner;
	if ((pid && owner < 0) || options_make_plan(line, &plan) < 0 ||
	    start_sandbox(&plan, &options, id) < 0)
		return EXIT_CORDON;
	if (!option_is_given(line, OPTION_JSON)) {
		puts(id);
		return EXIT_SUCCESS;
	}
	started = must(json_pack("{ss ss*}", "id", id, "name", options.name));
	json_set_bytes(started, "directory", plan.scope.directory);
	json_dumpf(started, stdout, JSON_ENSURE_ASCII);
	putchar('\n');
	return EXIT_SUCCESS;
}
