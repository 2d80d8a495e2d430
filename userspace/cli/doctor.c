// SPDX-License-Identifier: GPL-2.0-only

#include "cli/commands.h"

#include "backend/rootless/differences.h"
#include "isolation/differences.h"
#include "run/run.h"
#include <sys/utsname.h>

/* Any user may create this, and the empty policy does not. */
#define FORBIDDEN_FILE "/tmp/.cordon-doctor"

/* The values of a policy's settings. NULL leaves one unset. */
struct trial {
	const char *backend, *isolation, *kernel;
};

static int set(struct plan *plan, enum setting setting, const char *value, const char *option)
{
	_cleanup_free_ char *error = NULL;
	int r = value ? policy_set(&plan->written, setting, value, (struct origin){.file = option},
	                           &error)
	              : 0;

	if (r < 0)
		log_plain(error);
	return r;
}

static void note_refusal(const struct event *event, void *was_refused)
{
	if (event->verdict == VERDICT_DENY && streq(event->path ?: "", FORBIDDEN_FILE))
		*(bool *)was_refused = true;
}

/* The back end's own test is made on the host's kernel, so a command makes one on the other. */
static bool refuses_on_other_kernel(struct plan *plan, const char **ret_backend)
{
	bool was_refused = false;
	int status = run_sandbox(
		plan, &(struct run_options){
			      .arguments = (char *[]){"/bin/sh", "-c",
	                                              "! true 2>/dev/null >" FORBIDDEN_FILE, NULL},
			      .quiet = true,
			      .on_event = note_refusal,
			      .context = &was_refused,
			      .ret_backend = ret_backend});

	if (status != EXIT_CORDON && (status || !was_refused))
		log_notice("a command there was not refused " FORBIDDEN_FILE
		           ", or that was not logged");
	return !status && was_refused;
}

/* Makes such a sandbox, and has it try something forbidden. Failures are logged. */
static bool enforces(struct trial trial, const char **ret_backend)
{
	_cleanup_(plan_clear) struct plan plan = {.is_trial = true};

	fflush(stdout);
	if (set(&plan, SETTING_BACKEND, trial.backend, "--backend") < 0 ||
	    set(&plan, SETTING_ISOLATION, trial.isolation, "--isolation") < 0 ||
	    set(&plan, SETTING_KERNEL, trial.kernel, "--kernel") < 0 ||
	    plan_locate(&plan, NULL) < 0)
		return false;
	if (plan.policy->isolation != ISOLATION_HOST)
		return refuses_on_other_kernel(&plan, ret_backend);
	return run_sandbox(&plan, &(struct run_options){.ret_backend = ret_backend}) == 0;
}

/* Says why not, on standard output, since it is no error if another way works. */
static bool report_on(struct trial trial)
{
	_cleanup_free_ char *messages = NULL;
	bool works;

	log_capture(&messages);
	works = enforces(trial, NULL);
	log_capture(NULL);
	printf(trial.isolation ? "\n--isolation %s %s\n" : "\nThe %s back end %s\n",
	       trial.isolation ?: trial.backend, works ? "works too." : "does not work here:");
	for (char *rest = works ? NULL : messages, *line; (line = strsep(&rest, "\n")) && *line;)
		printf("  %s\n", startswith(line, "cordon: ") ?: line);
	return works;
}

static void report_on_backends(const char *chosen)
{
	printf("`cordon run` uses the %s back end.\n", chosen);
	if (streq(chosen, "bpf")) {
		report_on((struct trial){.backend = "rootless"});
		return;
	}
	puts("It differs from the bpf one in these ways:");
	rootless_print_differences(stdout);
	report_on((struct trial){.backend = "bpf"});
	puts("It takes root or the daemon, and bpf in the kernel's lsm= list:\n"
	     "  Debian, Fedora  have it there already\n"
	     "  Ubuntu          add lsm=LIST,bpf to GRUB_CMDLINE_LINUX in /etc/default/grub; "
	     "update-grub\n"
	     "  WSL2            set kernelCommandLine = lsm=LIST,bpf under [wsl2] in .wslconfig\n"
	     "LIST is what /sys/kernel/security/lsm has now. Reboot afterwards.");
}

static struct trial named_trial(const struct command_line *line)
{
	struct trial trial = {};

	for_each(option, &line->options) {
		if (option->spec->policy_key == SETTING_BACKEND)
			trial.backend = streq(option->value, "auto") ? NULL : option->value;
		if (option->spec->policy_key == SETTING_ISOLATION)
			trial.isolation = option->value;
		if (option->spec->policy_key == SETTING_KERNEL)
			trial.kernel = option->value;
	}
	return trial;
}

int command_doctor(const struct command_line *line)
{
	struct trial named = named_trial(line);
	const char *chosen = NULL;
	struct utsname system;

	if (!enforces(named, &chosen)) {
		printf("This host cannot enforce policies%s%s.\n",
		       named.isolation ? " with --isolation " : "", named.isolation ?: "");
		if (!named.backend && !named.isolation)
			report_on((struct trial){.backend = "bpf"});
		return EXIT_FAILURE;
	}
	uname(&system);
	printf("This host enforces policies: Linux %s refused a forbidden operation, and logged "
	       "it.\n",
	       system.release);
	if (named.isolation)
		isolation_print_differences(named.isolation, stdout);
	if (named.backend || named.isolation)
		return EXIT_SUCCESS;
	report_on_backends(chosen);
	for (int choice = ISOLATION_GVISOR; choice < ISOLATIONS; choice++)
		if (report_on((struct trial){.isolation = isolation_names[choice],
		                             .kernel = named.kernel}))
			isolation_print_differences(isolation_names[choice], stdout);
	return EXIT_SUCCESS;
}
