// SPDX-License-Identifier: GPL-2.0-only

#include "host/project_settings.h"

#include "base/file.h"
#include "base/text.h"
#include "host/read_as_user.h"
#include "host/registries.h"
#include "host/run_detached.h"
#include "policy/parse/load.h"
#include <jansson.h>
#include <sha2.h>
#include <sys/file.h>

#define PROJECTS_DIRECTORY STATE_DIRECTORY "/projects"
#define FORMAT_VERSION 1
#define MAX_SETTINGS_SIZE (1 << 20)

/* One change to the settings. It is made in a child process that has only the user's rights. */
struct change {
	const struct scope *scope;
	const widening_entries *add, *remove;
	bool sets_trust;
	const char *trusted;
};

static char *settings_path(const struct scope *scope)
{
	char digest[SHA256_DIGEST_STRING_LENGTH];

	SHA256Data((const uint8_t *)scope->root, strlen(scope->root), digest);
	return xformat("%s/" PROJECTS_DIRECTORY "/%.32s-%.32s.json", scope->home,
	               basename(scope->root), digest);
}

bool project_settings_apply_to(const struct plan *plan)
{
	const char *invoker = getuid() ? NULL : getenv("SUDO_UID");
	unsigned long uid;

	return plan->user.uid == getuid() ||
	       (invoker && text_to_number(invoker, UINT32_MAX, &uid) && uid == plan->user.uid);
}

void project_settings_clear(struct project_settings *settings)
{
	widening_entries_clear(&settings->grants);
	replace(&settings->trusted, NULL);
}

static int parse(const char *text, struct project_settings *out)
{
	json_auto_t *object = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
	const char *trusted = NULL;
	json_t *grants, *grant;
	int version;
	size_t i;

	if (json_unpack(object, "{si so s?s}", "version", &version, "grants", &grants, "trusted",
	                &trusted) < 0 ||
	    version != FORMAT_VERSION || !json_is_array(grants))
		return -EBADMSG;
	json_array_foreach(grants, i, grant) {
		const char *option, *value;

		if (json_unpack(grant, "[ss!]", &option, &value) < 0 ||
		    !widening_find(startswith(option, "--") ?: ""))
			return -EBADMSG;
		widening_entries_add(&out->grants, widening_find(option + strlen("--")), value);
	}
	out->trusted = trusted ? xstrdup(trusted) : NULL;
	return 0;
}

static char *format(const struct project_settings *settings, const struct scope *scope)
{
	_cleanup_free_ char *project = text_utf8(scope->root), *text = NULL;
	json_auto_t *object =
		must(json_pack("{si ss ss* s[]}", "version", FORMAT_VERSION, "project", project,
	                       "trusted", settings->trusted, "grants"));

	for_each(grant, &settings->grants)
		json_array_append_new(json_object_get(object, "grants"),
		                      must(json_pack("[ss]", grant->kind->option, grant->value)));
	text = must(json_dumps(object, JSON_INDENT(2)));
	return xformat("%s\n", text);
}

/* Most runs find no file, and then need no child process to learn that. */
static int read_if_present(const struct plan *plan, const char *path, size_t limit, char **ret,
                           size_t *ret_size)
{
	if (access(path, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR))
		return -ENOENT;
	return read_file_as_user(plan->user.uid == geteuid() ? NULL : &plan->user, path, limit, ret,
	                         ret_size);
}

static int log_unusable(int error, const char *path)
{
	if (error == -EBADMSG)
		return log_error(
			error,
			"%s is damaged; remove it to forget the project's saved grants and trust",
			path);
	return log_error(error, "cannot use %s: %m", path);
}

int project_settings_read(const struct plan *plan, struct project_settings *out)
{
	_cleanup_free_ char *path = settings_path(&plan->scope), *text = NULL;
	size_t size;
	int r = read_if_present(plan, path, MAX_SETTINGS_SIZE, &text, &size);

	/* A system user's home may be a directory that the user cannot enter. */
	if (r == -ENOENT || (r == -EACCES && access(plan->scope.home, X_OK) < 0))
		return 0;
	if (r >= 0)
		r = parse(text, out);
	return r < 0 ? log_unusable(r, path) : 0;
}

static bool remove_grant(widening_entries *list, struct widening_entry *entry)
{
	if (!entry)
		return false;
	free(entry->value);
	memmove(entry, entry + 1, (list->items + --list->count - entry) * sizeof(*entry));
	return true;
}

/* A setting has one value, so a new one takes the place of the old. */
static bool add_grant(widening_entries *list, const struct widening_entry *grant)
{
	for_each(old, list) {
		if (grant->kind->is_setting && old->kind == grant->kind &&
		    !streq(old->value, grant->value)) {
			remove_grant(list, old);
			break;
		}
	}
	return widening_entries_add(list, grant->kind, grant->value);
}

static bool apply(const struct change *change, struct project_settings *settings)
{
	widening_entries *grants = &settings->grants;
	bool changed = false;

	if (change->add)
		for_each(grant, change->add)
			changed |= add_grant(grants, grant);
	if (change->remove)
		for_each(grant, change->remove)
			changed |= remove_grant(
				grants, widening_entries_find(grants, grant->kind, grant->value));
	if (change->sets_trust && !streq(change->trusted ?: "", settings->trusted ?: "")) {
		replace(&settings->trusted, change->trusted ? xstrdup(change->trusted) : NULL);
		changed = true;
	}
	return changed;
}

/* The lock on the directory keeps two changes at once from losing one. */
static int change_file(void *context)
{
	const struct change *change = context;
	_cleanup_(project_settings_clear) struct project_settings settings = {};
	_cleanup_free_ char *path = settings_path(change->scope), *parent = path_parent(path),
			    *text = NULL;
	_cleanup_close_ int directory = -EBADF;
	int r = directories_make(parent);

	if (r < 0)
		return r;
	directory = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (directory < 0 || flock(directory, LOCK_EX) < 0)
		return last_error();
	r = file_read(path, MAX_SETTINGS_SIZE, &text, NULL);
	if (r >= 0)
		r = parse(text, &settings);
	if (r < 0 && r != -ENOENT)
		return r;
	if (!apply(change, &settings))
		return -EALREADY;
	replace(&text, format(&settings, change->scope));
	if (strlen(text) > MAX_SETTINGS_SIZE)
		return -EFBIG;
	return file_replace_at(directory, basename(path), text, 0600);
}

static int make_change(const struct plan *plan, struct change change)
{
	_cleanup_free_ char *path = settings_path(&plan->scope);
	int r;

	if (!project_settings_apply_to(plan))
		return log_error(EPERM,
		                 "root started this sandbox for %s, so nothing is saved for it",
		                 plan->user.name);
	change.scope = &plan->scope;
	r = run_detached(&plan->user, change_file, &change, NULL);
	return r < 0 && r != -EALREADY ? log_unusable(r, path) : r;
}

int project_settings_add_grants(const struct plan *plan, const widening_entries *grants)
{
	return make_change(plan, (struct change){.add = grants});
}

int project_settings_remove_grants(const struct plan *plan, const widening_entries *grants)
{
	return make_change(plan, (struct change){.remove = grants});
}

int project_settings_trust(const struct plan *plan, const char *text, size_t size)
{
	char digest[SHA256_DIGEST_STRING_LENGTH];

	return make_change(plan, (struct change){.sets_trust = true,
	                                         .trusted = text ? SHA256Data((const uint8_t *)text,
	                                                                      size, digest)
	                                                         : NULL});
}

static char *policy_path(const struct plan *plan)
{
	return path_absolute(plan->scope.root, PROJECT_POLICY);
}

int project_policy_read(const struct plan *plan, char **ret, size_t *ret_size)
{
	_cleanup_free_ char *path = policy_path(plan);
	int r = read_if_present(plan, path, MAX_POLICY_SIZE, ret, ret_size);

	if (r == -EBADFD)
		return log_error(r, "%s is not a regular file", path);
	return r < 0 && r != -ENOENT ? log_error(r, "cannot read %s: %m", path) : r;
}

int project_policy_load(const struct plan *plan, struct policy *policy, const char *text,
                        size_t size)
{
	_cleanup_free_ char *path = policy_path(plan), *error = NULL;
	int r = policy_load_self_contained(policy, path, text, size, &error);

	if (r < 0) {
		log_plain(error);
		return r;
	}
	/* This makes it a policy file in force, so the sandbox cannot drop its rules by editing it.
	 */
	vec_push(&policy->files, TAKE_PTR(path));
	return 0;
}

static int merge_policy(struct plan *plan, const char *trusted, bool quiet)
{
	_cleanup_free_ char *path = policy_path(plan), *text = NULL;
	char digest[SHA256_DIGEST_STRING_LENGTH];
	size_t size;
	int r;

	if (!trusted) {
		if (!quiet && access(path, F_OK) == 0)
			log_notice("%s is ignored; read it, and then run `cordon trust`", path);
		return 0;
	}
	r = project_policy_read(plan, &text, &size);
	if (r < 0 && r != -ENOENT)
		return r;
	if (r >= 0 && streq(trusted, SHA256Data((const uint8_t *)text, size, digest)))
		return project_policy_load(plan, &plan->written, text, size);
	/* It may have held restrictions, so this is said even with -q. */
	if (r < 0)
		log_notice(
			"warning: %s was trusted, and is gone; `cordon trust --remove` forgets it",
			path);
	else
		log_notice("warning: %s has changed, and is ignored; read it, and then run `cordon "
		           "trust`",
		           path);
	return 0;
}

int project_settings_merge(struct plan *plan, bool quiet)
{
	_cleanup_(project_settings_clear) struct project_settings settings = {};
	struct policy *policy = &plan->written;
	int r;

	if (!project_settings_apply_to(plan))
		return 0;
	r = project_settings_read(plan, &settings);
	if (r < 0)
		return r;
	r = merge_policy(plan, settings.trusted, quiet);
	if (r < 0)
		return r;
	for_each(grant, &settings.grants) {
		const char *label =
			vec_push(&policy->labels, xformat("%s (saved)", grant->kind->option));
		_cleanup_free_ char *error = NULL;

		r = policy_widen(policy, grant, label, &error);
		if (r < 0)
			return log_error(r, "%s; take it back with `cordon revoke`", error);
	}
	return 0;
}
