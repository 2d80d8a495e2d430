// SPDX-License-Identifier: GPL-2.0-only

#include "cli/commands.h"

#include "host/project_settings.h"

/* Prints the rules as they were read: the file itself could hide some from a terminal. */
static int trust(const struct plan *plan)
{
	_cleanup_(policy_clear) struct policy policy = {};
	_cleanup_free_ char *text = NULL;
	size_t size;
	int r = project_policy_read(plan, &text, &size);

	if (r == -ENOENT)
		return log_error(r, "%s has no " PROJECT_POLICY, plan->scope.root);
	if (r < 0)
		return r;
	r = project_policy_load(plan, &policy, text, size);
	if (r < 0)
		return r;
	r = plan_check(plan, &policy);
	if (r < 0)
		return r;
	r = project_settings_trust(plan, text, size);
	if (r < 0 && r != -EALREADY)
		return r;
	policy_print(&policy, stdout);
	fflush(stdout);
	for_each(warning, &policy.warnings)
		log_plain(*warning);
	log_notice("runs in %s now get these rules; `cordon trust --remove` takes that back",
	           plan->scope.root);
	return 0;
}

static int distrust(const struct plan *plan)
{
	int r = project_settings_trust(plan, NULL, 0);

	return r == -EALREADY ? log_error(r, "nothing is trusted in %s", plan->scope.root) : r;
}

int command_trust(const struct command_line *line)
{
	_cleanup_(plan_clear) struct plan plan = {};
	int r = plan_locate(&plan, NULL);

	if (r >= 0)
		r = option_is_given(line, OPTION_REMOVE) ? distrust(&plan) : trust(&plan);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
