// SPDX-License-Identifier: GPL-2.0-only
/* Checks each value that goes into a policy, and derives and frees policies. */

#include "policy/model/policy.h"

#include "base/file.h"
#include "base/text.h"
#include "policy/model/attach.h"
#include "policy/model/credential.h"
#include "policy/model/destination.h"
#include "policy/model/limits.h"
#include "policy/model/path_pattern.h"
#include "policy/model/ssh.h"

const char *const anchor_names[ANCHORS] = {
	[ANCHOR_HOME] = "~",        [ANCHOR_ROOT] = "{root}",
	[ANCHOR_GIT] = "{git}",     [ANCHOR_GITFILE] = "{gitfile}",
	[ANCHOR_CACHE] = "{cache}",
};

const char *const isolation_names[ISOLATIONS + 1] = {"host", "gvisor", "microvm"};

/* host/package_managers.c has a row for each of these. */
static const char *const registry_entries[] = {"{npm}",  "{pypi}",  "{cargo}",  "{go}", "{uv}",
                                               "{yarn}", "{maven}", "{gradle}", NULL};
static const char *const mode_names[] = {"enforce", "audit", NULL};
static const char *const listen_names[] = {"none", "loopback", "any", NULL};

char *origin_format(const struct origin *origin)
{
	return origin->line ? xformat("%s:%u", origin->file, origin->line) : xstrdup(origin->file);
}

void set_message_at(char **error, const struct origin *origin, const char *format, ...)
{
	_cleanup_free_ char *cause = NULL;
	va_list arguments;

	va_start(arguments, format);
	cause = xvformat(format, arguments);
	va_end(arguments);
	if (origin->line)
		set_message(error, 0, "%s:%u:%u: %s", origin->file, origin->line, origin->column,
		            cause);
	else
		set_message(error, 0, "%s: %s", origin->file, cause);
}

static int check_entry(int list, const char *text, char **cause)
{
	struct destination destination;

	if (list == LIST_ASK_COMMAND)
		return 0;
	if (!*text)
		return fail(cause, EINVAL, "an entry is empty; remove it");
	if (list == PATH_SCRATCH && strpbrk(text, "*?"))
		return fail(cause, EINVAL,
		            "scratch takes directories, not wildcards; spell out '%s'", text);
	if ((list == PATH_HIDE || list == PATH_UNHIDE) && endswith(text, "/"))
		return fail(cause, EINVAL,
		            "'%s' is a directory, and only files can be hidden; use deny", text);
	if (list < PATH_KINDS || (list == LIST_QUIET && pattern_is_path(text)))
		return pattern_check(text, list == PATH_SOCKET, cause);
	if (list == LIST_ALLOW && text_index(text, registry_entries) >= 0)
		return 0;
	if (list == LIST_ALLOW || list == LIST_BLOCK || list == LIST_QUIET)
		return destination_parse(text, list != LIST_ALLOW, &destination, cause);
	if (list == LIST_BYPASS || list == LIST_PRIVATE)
		return destination_check_type(
			text, list == LIST_BYPASS ? DESTINATION_NAME : DESTINATION_ADDRESSES,
			cause);
	if (list == LIST_SSH_HOSTS)
		return ssh_host_parse(text, &(struct ssh_host){}, cause);
	if (list == LIST_ATTACH)
		return attach_check_target(text, cause);
	if (list == LIST_EXEMPT_USERS || list == LIST_EXEMPT_GROUPS)
		return attach_check_account(text, cause);
	if (list != LIST_SET && strchr(text, '='))
		return fail(cause, EINVAL, "'%s' is not a variable's name; values go in env.set",
		            text);
	return 0;
}

enum anchor anchor_of(const char *path, const char **ret_rest)
{
	enum anchor anchor = ANCHORS - 1;

	while (anchor != ANCHOR_NONE && !path_within(path, anchor_names[anchor]))
		anchor--;
	if (ret_rest)
		*ret_rest = anchor == ANCHOR_NONE ? path : path + strlen(anchor_names[anchor]);
	return anchor;
}

void policy_append(struct policy *policy, int list, char *text, struct origin origin)
{
	bool is_checked = list == LIST_CHECKED;

	assert(!policy->frozen);
	list = list_that_holds(list);
	vec_push(&policy->lists[list],
	         {.text = text,
	          .is_checked = is_checked,
	          .origin = origin,
	          .anchor = list < PATH_KINDS ? anchor_of(text, NULL) : ANCHOR_NONE,
	          .is_registry = list == LIST_ALLOW && text_index(text, registry_entries) >= 0});
}

/* Two files' commands cannot be joined, so the later takes the place of the earlier. */
static void prepare_ask_command(struct policy *policy, const struct origin *origin)
{
	entries *words = &policy->lists[LIST_ASK_COMMAND];

	while (words->count && words->items[0].origin.file != origin->file)
		free(words->items[--words->count].text);
	policy->ask_milliseconds = policy->ask_milliseconds ?: USUAL_ASK_SECONDS * 1000ULL;
}

int policy_add(struct policy *policy, int list, const char *text, struct origin origin,
               char **error)
{
	_cleanup_free_ char *cause = NULL;

	if (check_entry(list_that_holds(list), text, &cause) < 0)
		return fail_at(error, &origin, "%s", cause);
	if (++policy->size.rules > MAX_RULES)
		return fail_at(
			error, &origin,
			"more than %d rules, which is the limit; name folders or use wildcards",
			MAX_RULES);
	if (list == LIST_ASK_COMMAND)
		prepare_ask_command(policy, &origin);
	policy_append(policy, list, xstrdup(text), origin);
	return 0;
}

void policy_add_builtin(struct policy *policy, int list, const char *path, const char *name)
{
	policy_append(policy, list, pattern_escape(path), (struct origin){.file = name});
}

/* Returns the index of the word, or a negative errno. */
static int parse_choice(const char *text, const char *const *words, const char *kind, char **cause)
{
	_cleanup_free_ char *choices = xstrdup(words[0]);
	int index = text_index(text, words);

	if (index >= 0)
		return index;
	while (*++words)
		replace(&choices, xformat("%s%s%s", choices, words[1] ? ", " : " or ", *words));
	return fail(cause, EINVAL, "unknown %s '%s'; use %s", kind, text, choices);
}

static int parse_setting(struct policy *policy, enum setting setting, const char *text,
                         char **cause)
{
	int r;

	switch (setting) {
	case SETTING_MODE:
		r = parse_choice(text, mode_names, "mode", cause);
		if (r >= 0)
			policy->mode = r;
		return r;
	case SETTING_LISTEN:
		r = parse_choice(text, listen_names, "value", cause);
		if (r >= 0)
			policy->listen = r;
		return r;
	case SETTING_BACKEND:
		r = parse_choice(text, (const char *[]){"auto", "bpf", "rootless", NULL},
		                 "back end", cause);
		if (r >= 0)
			policy->backend = r;
		return r;
	case SETTING_ISOLATION:
		r = parse_choice(text, isolation_names, "isolation", cause);
		if (r >= 0)
			policy->isolation = r;
		return r;
	case SETTING_KERNEL:
		return *text ? 0
		             : fail(cause, EINVAL, "name a kernel image, such as /boot/vmlinuz");
	case SETTING_ROOT:
		r = parse_choice(text, (const char *[]){"true", "false", NULL}, "value", cause);
		policy->guest_root = streq(text, "true");
		return r;
	case SETTING_EPHEMERAL:
		r = parse_choice(text, (const char *[]){"true", "false", NULL}, "value", cause);
		policy->ephemeral = streq(text, "true");
		return r;
	case SETTING_HIDE_METADATA:
		r = parse_choice(text, (const char *[]){"true", "false", NULL}, "value", cause);
		policy->hide_metadata = streq(text, "true");
		return r;
	case SETTING_DEFAULT:
		r = parse_choice(text, (const char *[]){"deny", "allow", NULL}, "value", cause);
		policy->guard = streq(text, "allow");
		return r;
	case SETTING_ASK_TIMEOUT:
		if (!duration_parse(text, &policy->ask_milliseconds) || !policy->ask_milliseconds)
			return fail(cause, EINVAL, "'%s' is no time to wait; write one as in 60s",
			            text);
		return 0;
	case SETTING_SYNTHETIC:
		return synthetic_range_parse(text, &policy->synthetic_range, cause);
	case SETTING_UPSTREAM:
		return upstream_parse(text, &policy->upstream, cause);
	case SETTING_TIME ... SETTING_IOPS:
		return limit_parse(setting, text, &policy->limits, cause);
	default:
		assert(setting == SETTING_NAME);
		if (!*text || strlen(text) >= NAME_SIZE)
			return fail(cause, EINVAL, "a name takes 1 to %d bytes", NAME_SIZE - 1);
		return 0;
	}
}

int policy_set(struct policy *policy, enum setting setting, const char *text, struct origin origin,
               char **error)
{
	_cleanup_free_ char *cause = NULL;

	assert(!policy->frozen);
	if (parse_setting(policy, setting, text, &cause) < 0)
		return fail_at(error, &origin, "%s", cause);
	replace(&policy->settings[setting].text, xstrdup(text));
	policy->settings[setting].origin = origin;
	return 0;
}

const struct policy *policy_freeze(struct policy *policy)
{
	policy->frozen = true;
	return policy;
}

struct policy *policy_derive(const struct policy *base)
{
	struct policy *policy = xcalloc(1, sizeof(*policy));

	assert(base->frozen);
	*policy = *base;
	policy->derived = true;
	policy->frozen = false;
	for (int list = 0; list < LISTS; list++) {
		policy->lists[list] = (entries){};
		for_each(entry, &base->lists[list])
			policy_append(policy, list_as_written(list, entry), xstrdup(entry->text),
			              entry->origin);
	}
	for (int setting = 0; setting < SETTINGS; setting++)
		if (base->settings[setting].text)
			policy->settings[setting].text = xstrdup(base->settings[setting].text);
	policy->credentials = (__typeof__(policy->credentials)){};
	for_each(credential, &base->credentials)
		vec_push(&policy->credentials, credential_copy(credential));
	return policy;
}

void policy_clear(struct policy *policy)
{
	for (int list = 0; list < LISTS; list++) {
		for_each(entry, &policy->lists[list])
			free(entry->text);
		free(policy->lists[list].items);
	}
	for (int setting = 0; setting < SETTINGS; setting++)
		free(policy->settings[setting].text);
	for_each(credential, &policy->credentials)
		credential_clear(credential);
	free(policy->credentials.items);
	if (!policy->derived) {
		strings_clear(&policy->warnings);
		free(policy->lint_error);
		strings_clear(&policy->labels);
		strings_clear(&policy->merged);
		strings_clear(&policy->files);
	}
	*policy = (struct policy){};
}

void policy_free(const struct policy *policy)
{
	assert(policy->derived);
	policy_clear((struct policy *)policy);
	free((struct policy *)policy);
}

const char *policy_name(const struct policy *policy)
{
	return policy->settings[SETTING_NAME].text ?: "policy";
}

const struct entry *policy_find_anchor(const struct policy *policy, int list, enum anchor anchor)
{
	for_each(entry, &policy->lists[list])
		if (entry->anchor == anchor)
			return entry;
	return NULL;
}

bool policy_has_checked(const struct policy *policy)
{
	for_each(entry, &policy->lists[PATH_READONLY])
		if (entry->is_checked)
			return true;
	return false;
}

bool entry_is_git_config(const struct entry *entry)
{
	const char *rest;

	return !entry->is_checked && anchor_of(entry->text, &rest) == ANCHOR_GIT &&
	       streq(rest, "/config");
}
