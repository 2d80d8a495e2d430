// SPDX-License-Identifier: GPL-2.0-only
/* `grant` and `revoke`. With an id, that sandbox's `run` does the work, the saving included. */

#include "cli/commands.h"

#include "base/file.h"
#include "base/text.h"
#include "host/project_settings.h"
#include "policy/resolve/pattern.h"
#include "run/control_client.h"
#include "run/grants.h"

/* Resolves a relative path against the working directory of `grant`, not that of the sandbox. */
static char *absolute_pattern(const char *text)
{
	_cleanup_free_ char *directory = getcwd(NULL, 0),
			    *escaped = pattern_escape(directory ?: "/");
	char *pattern;

	if (!*text || strchr("~{", text[0]) || path_within(text, "**") || strstr(text, "*/.."))
		return xstrdup(text);
	pattern = path_absolute(escaped, text);
	if (endswith(text, "/") && !streq(pattern, "/"))
		replace(&pattern, xformat("%s/", pattern));
	return pattern;
}

static int add_entry(widening_entries *out, const struct widening *kind, const char *value)
{
	bool is_path = !kind->is_setting && kind->slot < PATH_KINDS &&
	               (kind->slot != PATH_SOCKET || value[0] != '@');
	_cleanup_(policy_clear) struct policy policy = {};
	_cleanup_free_ char *text = is_path ? absolute_pattern(value) : xstrdup(value);
	_cleanup_free_ char *utf8 = text_utf8(text), *error = NULL;

	if (!streq(utf8, text))
		return log_error(EILSEQ, "'%s' is not UTF-8; put ? in place of the odd bytes",
		                 text);
	if (policy_widen(&policy, &(struct widening_entry){.kind = kind, .value = (char *)value},
	                 kind->option, &error) < 0)
		return log_error(EINVAL, "%s", error);
	widening_entries_add(out, kind, text);
	return 0;
}

/* A policy's grants without its restrictions would allow more than the policy does. */
static bool only_widens(const struct policy *policy)
{
	return !policy->lists[PATH_READONLY].count && !policy->lists[PATH_DENY].count &&
	       !policy->lists[PATH_HIDE].count && !policy->lists[LIST_BLOCK].count &&
	       !policy->credentials.count;
}

static int add_policy(widening_entries *out, const char *reference)
{
	_cleanup_(policy_clear) struct policy policy = {};
	_cleanup_free_ char *error = NULL;
	int r = policy_load(&policy, reference, &error);

	if (r < 0) {
		log_plain(error);
		return r;
	}
	if (!only_widens(&policy))
		return log_error(EINVAL,
		                 "%s has restrictions or credentials, which only the start of a "
		                 "run can take; "
		                 "give it to `cordon run`, or include it in " PROJECT_POLICY,
		                 reference);
	for (const struct widening *kind = widenings; kind->option; kind++) {
		if (kind->is_setting)
			continue;
		for_each(entry, &policy.lists[kind->slot]) {
			r = add_entry(out, kind, entry->text);
			if (r < 0)
				return r;
		}
	}
	return 0;
}

static int read_options(const struct command_line *line, widening_entries *out)
{
	for_each(option, &line->options) {
		const struct widening *kind = widening_find(option->spec->name);
		int r = 0;

		if (option->spec->id == OPTION_POLICY)
			r = add_policy(out, option->value);
		else if (kind)
			r = add_entry(out, kind, option->value);
		if (r < 0)
			return r;
	}
	return 0;
}

/* `is_old_request` says that the last release knows all that is asked. */
static int call(const char *id, json_t *request, bool is_old_request)
{
	struct control_reply reply;
	int r = control_call(id, request, &reply);

	if (r < 0 || is_old_request || endswith(reply.text, GRANT_DONE))
		return r;
	return log_error(EPROTO,
	                 "sandbox %s is run by an earlier release, which knows only `grant "
	                 "--allow` and `--write`",
	                 id);
}

static int grant_to_sandbox(const char *id, const widening_entries *list, bool save)
{
	json_auto_t *request = grants_to_json(list);
	bool is_old_request = !save;

	for_each(entry, list)
		is_old_request &= entry->kind == widening_find("allow") ||
		                  entry->kind == widening_find("write");
	if (save)
		json_object_set_new(request, "save", json_true());
	return call(id, request, is_old_request);
}

static int grant_to_project(const widening_entries *list)
{
	_cleanup_(plan_clear) struct plan plan = {};
	int r;

	/* A saved entry that `run` refuses would stop every later run. */
	for_each(entry, list) {
		_cleanup_free_ char *error = NULL;

		if (policy_widen(&plan.written, entry, entry->kind->option, &error) < 0)
			return log_error(EINVAL, "%s", error);
	}
	r = plan_locate(&plan, NULL);
	if (r < 0)
		return r;
	r = plan_check(&plan, plan.policy);
	if (r < 0)
		return r;
	r = project_settings_add_grants(&plan, list);
	return r == -EALREADY ? log_error(r, "that is saved already") : r;
}

int command_grant(const struct command_line *line)
{
	_cleanup_(widening_entries_clear) widening_entries list = {};
	bool save = option_is_given(line, OPTION_SAVE);
	int r = read_options(line, &list);

	if (r < 0)
		return r == -EILSEQ ? EXIT_USAGE : EXIT_FAILURE;
	if (!list.count || (!line->argument_count && !save))
		return command_line_reject(line);
	r = line->argument_count ? grant_to_sandbox(line->arguments[0], &list, save)
	                         : grant_to_project(&list);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void print_grants(const widening_entries *list)
{
	for_each(grant, list) {
		_cleanup_free_ char *word = text_shell_word(grant->value);

		printf("%s %s\n", grant->kind->option, word);
	}
}

static int revoke_from_project(const widening_entries *list)
{
	_cleanup_(project_settings_clear) struct project_settings saved = {};
	_cleanup_(plan_clear) struct plan plan = {};
	int r = plan_locate(&plan, NULL);

	if (r < 0)
		return r;
	r = project_settings_read(&plan, &saved);
	if (r < 0)
		return r;
	if (!list->count) {
		print_grants(&saved.grants);
		return 0;
	}
	for_each(entry, list)
		if (!widening_entries_find(&saved.grants, entry->kind, entry->value))
			return log_error(
				ENOENT,
				"%s %s is not saved for %s; `cordon revoke` alone lists what is",
				entry->kind->option, entry->value, plan.scope.root);
	r = project_settings_remove_grants(&plan, list);
	return r == -EALREADY ? 0 : r;
}

int command_revoke(const struct command_line *line)
{
	_cleanup_(widening_entries_clear) widening_entries list = {};
	json_auto_t *request = NULL;
	int r = read_options(line, &list);

	if (r < 0)
		return r == -EILSEQ ? EXIT_USAGE : EXIT_FAILURE;
	if (!line->argument_count)
		return revoke_from_project(&list) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
	if (!list.count)
		return command_line_reject(line);
	request = must(json_pack("{so}", "revoke", grants_to_json(&list)));
	return call(line->arguments[0], request, false) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
