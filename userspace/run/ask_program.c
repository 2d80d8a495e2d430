// SPDX-License-Identifier: GPL-2.0-only

#include "run/ask_program.h"

#include "base/file.h"
#include "base/process.h"
#include "host/credentials.h"
#include <poll.h>
#include <sys/prctl.h>

struct invocation {
	strings arguments, environment;
	int input;
};

static void invocation_clear(struct invocation *invocation)
{
	strings_clear(&invocation->arguments);
	strings_clear(&invocation->environment);
	closep(&invocation->input);
}

/* A grant may have made the program writable, so it is checked before each start. */
static int find_program(struct plan *plan, struct invocation *invocation)
{
	const entries *words = &plan->policy->lists[LIST_ASK_COMMAND];
	_cleanup_free_ char *cause = NULL, *origin = origin_format(&words->items[0].origin);
	int r = outside_command_prepare(&plan->ruleset, &plan->user, words, &invocation->arguments,
	                                &invocation->environment, &cause);

	return r < 0 ? log_error(r, "%s: ask: %s", origin, cause) : 0;
}

int ask_program_check(struct plan *plan)
{
	_cleanup_(invocation_clear) struct invocation invocation = {.input = -EBADF};

	return plan->policy->lists[LIST_ASK_COMMAND].count ? find_program(plan, &invocation) : 0;
}

/* In a session of its own, the program can read nothing that the sandbox prints or types. */
static int detach(void *context)
{
	const struct invocation *invocation = context;
	sigset_t none;

	sigemptyset(&none);
	if (setsid() < 0 || fds_detach_streams(STDERR_FILENO) < 0 ||
	    dup2(invocation->input, STDIN_FILENO) < 0 || chdir("/") < 0 ||
	    sigprocmask(SIG_SETMASK, &none, NULL) < 0)
		return last_error();
	return 0;
}

static int execute(void *context)
{
	const struct invocation *invocation = context;

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
		execve(invocation->arguments.items[0], invocation->arguments.items,
		       invocation->environment.items);
	return last_error();
}

int ask_program_start(struct ask_program *program, struct plan *plan, json_t *event)
{
	_cleanup_(invocation_clear) struct invocation invocation = {.input = -EBADF};
	_cleanup_free_ char *text = must(json_dumps(event, JSON_COMPACT)),
			    *line = xformat("%s\n", text);
	int r = find_program(plan, &invocation);

	if (r < 0)
		return r;
	invocation.input = memfd_with(line, strlen(line));
	if (invocation.input < 0)
		return log_error(invocation.input, "cannot pass the event to ask.command: %m");
	program->child =
		(struct user_child){.user = plan->user.uid == geteuid() ? NULL : &plan->user,
	                            .prepare = detach,
	                            .work = execute,
	                            .context = &invocation};
	r = user_child_start(&program->child);
	program->child.context = NULL;
	if (r < 0)
		return log_error(r, "cannot start ask.command: %m");
	r = program->pidfd = process_open(program->child.pid);
	if (r >= 0)
		return 0;
	ask_program_end(program);
	return log_error(r, "cannot wait for ask.command: %m");
}

bool ask_program_end(struct ask_program *program)
{
	bool ended = poll(&(struct pollfd){.fd = program->pidfd, .events = POLLIN}, 1, 0) > 0;

	if (!ended) {
		/* It may not have its own process group yet. */
		kill(program->child.pid, SIGKILL);
		kill(-program->child.pid, SIGKILL);
	}
	closep(&program->pidfd);
	return user_child_wait(&program->child) == 0 && ended;
}
