// SPDX-License-Identifier: GPL-2.0-only

#include "cli/run_options.h"

#include "base/file.h"
#include "host/floor.h"
#include "host/project_settings.h"
#include "policy/parse/lint.h"

#define VARIABLE_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

int option_check_variable(const char *text)
{
	size_t length = strspn(text, VARIABLE_BYTES);

	if (!length || (text[length] && text[length] != '='))
		return log_error(EINVAL, "--env: '%.*s' is no name for a variable",
		                 (int)strcspn(text, "="), text);
	return 0;
}

/* --env is env.set with a value, and env.keep without one. */
static int add_variable(struct policy *policy, const char *text)
{
	int r = option_check_variable(text);

	if (r < 0)
		return r;
	policy_append(policy, strchr(text, '=') ? LIST_SET : LIST_KEEP, xstrdup(text),
	              (struct origin){.file = "--env"});
	return 0;
}

/* Options that name a file do so from the caller's directory, whatever --cwd says. */
static const char *file_option(const struct command_line *line, enum option_id id)
{
	static strings paths; /* these live as long as the command line */
	const char *path = option_value(line, id);
	_cleanup_free_ char *here = NULL;

	if (!path || !option_is_given(line, OPTION_CWD))
		return path;
	here = getcwd(NULL, 0);
	return vec_push(&paths, path_absolute(here ?: "/", path));
}

static int enter_directory(const char *path)
{
	_cleanup_free_ char *real = NULL;

	if (chdir(path) < 0 || !(real = getcwd(NULL, 0)) || setenv("PWD", real, 1) < 0)
		return log_error(errno, "--cwd: cannot enter %s: %m", path);
	return 0;
}

/* Applies an option that stands for a policy key. The option's name is the entry's origin. */
static int apply_option(struct policy *policy, const struct given_option *option, char **error)
{
	const struct option_spec *spec = option->spec;
	struct origin origin = {};

	if (spec->id == OPTION_ASK && !policy->ask_milliseconds)
		policy->ask_milliseconds = USUAL_ASK_SECONDS * 1000ULL;
	if (spec->id != OPTION_POLICY_LIST && spec->id != OPTION_POLICY_SETTING)
		return 0;
	origin.file = vec_push(&policy->labels, xformat("--%s", spec->name));
	if (spec->id == OPTION_POLICY_SETTING)
		return policy_set(policy, spec->policy_key, option->value ?: "true", origin, error);
	assert(option->value);
	policy_lint_value(policy, spec->policy_key, option->value, QUOTING_UNKNOWN, &origin);
	return policy_add(policy, spec->policy_key, option->value, origin, error);
}

static int load_policies(const struct command_line *line, struct policy *policy, char **error)
{
	for_each(option, &line->options) {
		int r = option->spec->id == OPTION_POLICY
		                ? policy_load(policy, option->value, error)
		                : 0;

		if (r < 0)
			return r;
	}
	return policy->merged.count ? 0 : policy_load(policy, "default", error);
}

static int merge_project_settings(const struct command_line *line, struct plan *plan)
{
	int r;

	if (option_is_given(line, OPTION_IGNORE_PROJECT) || plan->written.lists[LIST_ATTACH].count)
		return 0;
	r = plan_find_project(plan, option_value(line, OPTION_USER));
	if (r < 0)
		return r;
	return project_settings_merge(plan, option_is_given(line, OPTION_QUIET));
}

static int apply_options(const struct command_line *line, struct policy *policy)
{
	_cleanup_free_ char *error = NULL;

	for_each(option, &line->options) {
		int r = option->spec->id == OPTION_ENV ? add_variable(policy, option->value)
		                                       : apply_option(policy, option, &error);

		if (r < 0 && error)
			log_plain(error);
		if (r < 0)
			return r;
	}
	return 0;
}

int options_make_plan(const struct command_line *line, struct plan *plan)
{
	_cleanup_free_ char *error = NULL;
	int r = load_policies(line, &plan->written, &error);

	if (r < 0) {
		fprintf(stderr, "%s\n", error);
		return r;
	}
	r = option_is_given(line, OPTION_CWD) ? enter_directory(option_value(line, OPTION_CWD)) : 0;
	if (r < 0)
		return r;
	r = merge_project_settings(line, plan);
	if (r < 0)
		return r;
	r = apply_options(line, &plan->written);
	if (r < 0)
		return r;
	if (!plan->written.lists[LIST_ATTACH].count)
		r = floor_apply(&plan->written);
	else if (command_usage_status(line->command) == EXIT_CORDON)
		r = plan_check(plan, &plan->written); /* refuses `attach`, and blames no option */
	if (r < 0)
		return r;
	for_each(warning, &plan->written.warnings)
		log_plain(*warning);
	return plan_locate(plan, option_value(line, OPTION_USER));
}

struct run_options options_for_run(const struct command_line *line)
{
	return (struct run_options){
		.arguments = line->argument_count ? line->arguments : NULL,
		.name = option_value(line, OPTION_NAME),
		.audit_file = file_option(line, OPTION_AUDIT),
		.export_file = file_option(line, OPTION_EXPORT),
		.result_file = file_option(line, OPTION_RESULT),
		.keep = option_is_given(line, OPTION_KEEP),
		.owner = -EBADF,
		.quiet = option_is_given(line, OPTION_QUIET),
	};
}
