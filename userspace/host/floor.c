// SPDX-License-Identifier: GPL-2.0-only

#include "host/floor.h"

#include "policy/parse/difference.h"
#include "policy/parse/load.h"
#include <dirent.h>

static int is_floor_file(const struct dirent *entry)
{
	return entry->d_name[0] != '.' && policy_is_file(entry->d_name);
}

/* Any other key could be undone by an option, or would widen what the user has asked for. */
static bool is_floor_key(const struct key *key)
{
	if (key->type == KEY_LIST)
		return key->slot == LIST_BLOCK;
	return key->type == KEY_SETTING &&
	       (key->slot == SETTING_NAME || key->slot == SETTING_BACKEND ||
	        key->slot == SETTING_ISOLATION);
}

static void note_other_key(const struct key *key, const char *name, const char *value, void *found)
{
	if (!is_floor_key(key))
		replace(found, xstrdup(name));
}

static int check_keys(const struct policy *floor, const char *path, char **error)
{
	_cleanup_free_ char *other = NULL;

	policy_for_each_value(floor, note_other_key, &other);
	if (other)
		return fail(error, EINVAL,
		            "%s: a floor takes only backend, isolation and network.deny; remove %s",
		            path, other);
	return 0;
}

/* Returns the origin with a label that lasts as long as the policy. */
static struct origin keep_origin(struct policy *policy, struct origin origin)
{
	if (!policy->labels.count ||
	    !streq(policy->labels.items[policy->labels.count - 1], origin.file))
		vec_push(&policy->labels, xstrdup(origin.file));
	origin.file = policy->labels.items[policy->labels.count - 1];
	return origin;
}

/* Raises a setting that the user has left open, and fails if the user has chosen a lower one. */
static int raise_setting(struct policy *policy, const struct policy *floor, enum setting setting,
                         bool is_open, char **error)
{
	const struct entry *required = &floor->settings[setting],
			   *given = &policy->settings[setting];
	_cleanup_free_ char *where = origin_format(&required->origin);

	if (is_open)
		return policy_set(policy, setting, required->text,
		                  keep_origin(policy, required->origin), error);
	return fail_at(error, &given->origin, "this host requires %s in place of %s, by %s",
	               required->text, given->text, where);
}

static int apply_file(struct policy *policy, const char *path, bool names_isolation, char **error)
{
	_cleanup_(policy_clear) struct policy floor = {};
	int r = policy_load(&floor, path, error);

	if (r < 0)
		return r;
	r = check_keys(&floor, path, error);
	if (r < 0)
		return r;
	if (floor.backend != BACKEND_AUTO && floor.backend != policy->backend) {
		r = raise_setting(policy, &floor, SETTING_BACKEND, policy->backend == BACKEND_AUTO,
		                  error);
		if (r < 0)
			return r;
	}
	if (policy->isolation < floor.isolation) {
		r = raise_setting(policy, &floor, SETTING_ISOLATION, !names_isolation, error);
		if (r < 0)
			return r;
	}
	if (floor.lists[LIST_BLOCK].count && policy->mode == MODE_AUDIT)
		return fail_at(error, &policy->settings[SETTING_MODE].origin,
		               "audit mode would let through the hosts that %s denies to every run",
		               path);
	for_each(entry, &floor.lists[LIST_BLOCK]) {
		r = policy_add(policy, LIST_BLOCK, entry->text, keep_origin(policy, entry->origin),
		               error);
		if (r < 0)
			return r;
	}
	return 0;
}

int floor_apply(struct policy *policy)
{
	_cleanup_free_ struct dirent **found = NULL;
	_cleanup_free_ char *error = NULL;
	bool names_isolation = policy->settings[SETTING_ISOLATION].text;
	int count = scandir(FLOOR_DIRECTORY, &found, is_floor_file, alphasort), r = 0;

	if (count < 0)
		return errno == ENOENT ? 0
		                       : log_error(errno, "cannot read " FLOOR_DIRECTORY
		                                          ", which every run must obey: %m");
	for (int i = 0; i < count; i++) {
		_cleanup_free_ char *path = xformat(FLOOR_DIRECTORY "/%s", found[i]->d_name);

		if (r >= 0)
			r = apply_file(policy, path, names_isolation, &error);
		free(found[i]);
	}
	if (r < 0)
		log_plain(error);
	return r;
}

static bool has_rule(const struct rule_names *rules, const char *name)
{
	for_each(rule, &rules->rules)
		if (streq(*rule, name))
			return true;
	return false;
}

static int log_not_obeyed(const struct entry *entry, const char *verb)
{
	_cleanup_free_ char *where = origin_format(&entry->origin);

	return log_error(EPERM,
	                 "%s %s %s, and this run does not; its cordon is too old, or does not see "
	                 "the host's " FLOOR_DIRECTORY,
	                 where, verb, entry->text);
}

int floor_check(enum isolation_choice isolation, enum mode mode, const struct rule_names *rules)
{
	_cleanup_(policy_clear) struct policy floor = {};
	int r = floor_apply(&floor);

	if (r < 0)
		return r;
	if (floor.backend == BACKEND_ROOTLESS)
		return log_not_obeyed(&floor.settings[SETTING_BACKEND], "has each run use");
	if (isolation < floor.isolation)
		return log_not_obeyed(&floor.settings[SETTING_ISOLATION], "has each run use");
	for_each(entry, &floor.lists[LIST_BLOCK]) {
		_cleanup_free_ char *name = origin_format(&entry->origin);

		if (mode == MODE_AUDIT || !has_rule(rules, name))
			return log_not_obeyed(entry, "has each run refuse");
	}
	return 0;
}
