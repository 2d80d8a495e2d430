// SPDX-License-Identifier: GPL-2.0-only
/* Finds a policy's text, and follows its includes. */

#include "policy/parse/load.h"

#include "base/file.h"
#include "policy/parse/lint.h"
#include "policy/parse/schema.h"
#include "policy/parse/shipped.h"

struct kept_file {
	const char *label;
	char *text;
	size_t size;
};

struct source {
	struct policy *policy;
	const struct source *includer;
	const char *label;
	char *identity;
	bool on_disk;
	bool includes_only_names;
	int depth;
	struct kept_file *kept; /* if not NULL, receives the file that this one includes */
};

bool policy_is_file(const char *reference)
{
	return strchr(reference, '/') || endswith(reference, ".yaml") ||
	       endswith(reference, ".yml") || endswith(reference, ".json");
}

static const char *keep_label(struct policy *policy, char *label)
{
	return vec_push(&policy->labels, label);
}

static int fetch_file(struct source *source, char *path, const struct origin *origin, char **ret,
                      size_t *ret_size, char **error)
{
	_cleanup_free_ char *directory = get_current_dir_name();
	int r = file_read(path, MAX_POLICY_SIZE, ret, ret_size);

	source->label = keep_label(source->policy, path);
	if (r == -EFBIG)
		return fail_at(error, origin, "%s is larger than 4 MiB, which is the limit", path);
	if (r < 0)
		return fail_at(error, origin, "cannot read %s: %s%s", path, strerror(-r),
		               strpbrk(path, "~$*") ? "; ~, $ and * mean nothing here" : "");
	source->on_disk = true;
	/* A pipe has no real path, and needs no protection. */
	source->identity = realpath(path, NULL);
	if (source->identity) {
		vec_push(&source->policy->files, path_absolute(directory ?: "/", path));
		vec_push(&source->policy->files, xstrdup(source->identity));
	} else {
		source->identity = xstrdup(path);
	}
	return 0;
}

static bool is_being_read(const struct source *source, const char *identity)
{
	for (; source; source = source->includer)
		if (source->identity && streq(source->identity, identity))
			return true;
	return false;
}

/* Reads a policy by name. An installed policy hides the shipped one, but can include it. */
static int fetch_named(struct source *source, const char *name, const struct origin *origin,
                       char **ret, size_t *ret_size, char **error)
{
	_cleanup_free_ char *path = xformat(INSTALLED_POLICIES "/%s.yaml", name);
	_cleanup_free_ char *real = realpath(path, NULL), *known = NULL;

	if (real ? !is_being_read(source->includer, real) : errno != ENOENT)
		return fetch_file(source, TAKE_PTR(path), origin, ret, ret_size, error);

	for (const struct shipped_policy *shipped = shipped_policies; shipped->name; shipped++) {
		if (streq(shipped->name, name)) {
			source->label = keep_label(source->policy, xformat("%s.yaml", name));
			source->identity = xstrdup(name);
			*ret = xstrdup(shipped->text);
			*ret_size = strlen(shipped->text);
			return 0;
		}
		replace(&known, xformat("%s%s%s", known ?: "", known ? ", " : "", shipped->name));
	}
	if (real)
		return fetch_file(source, TAKE_PTR(path), origin, ret, ret_size, error);
	return fail_at(error, origin,
	               "no policy is called '%s'; use one of %s, one in " INSTALLED_POLICIES
	               ", or ./%s for a file",
	               name, known, name);
}

static char *include_path(const struct source *includer, const char *path)
{
	const char *slash = includer->on_disk ? strrchr(includer->label, '/') : NULL;

	if (path[0] == '/' || !slash)
		return xstrdup(path);
	return xformat("%.*s/%s", (int)(slash - includer->label), includer->label,
	               startswith(path, "./") ?: path);
}

/* A file that gives itself no name is called after itself, not after what it includes. */
static void name_after_file(struct policy *policy, const char *label)
{
	struct entry *name = &policy->settings[SETTING_NAME];
	const char *base = basename(label), *dot = strrchr(base, '.');

	if (name->origin.file != label)
		replace(&name->text,
		        xstrndup(base, dot && dot > base ? (size_t)(dot - base) : strlen(base)));
}

/* Lets a file's exceptions win a tie with the restrictions of the files that it includes. */
static void rank_path_rules(const struct source *source)
{
	bool is_shipped = source->identity && !source->on_disk;

	for (int kind = 0; !is_shipped && kind < PATH_KINDS; kind++)
		for_each(entry, &source->policy->lists[kind])
			if (entry->origin.file == source->label)
				entry->origin.rank = MAX_INCLUDE_DEPTH + 1 - source->depth;
}

static include_fn include;

/* Merges one file. Lint errors wait for the top file, as an attached policy is exempt from them. */
static int merge(struct source *source, const char *text, size_t size, char **error)
{
	int r = schema_read(source->policy, source->label, text, size, include, source, error);

	if (r < 0)
		return r;
	rank_path_rules(source);
	return source->depth ? 0 : policy_fail_on_lint_error(source->policy, error);
}

/* Reads a policy and merges it, unless that has been done already. */
static int include(const char *reference, struct origin origin, void *context, char **error)
{
	const struct source *includer = context;
	struct source source = {
		.policy = includer->policy, .includer = includer, .depth = includer->depth + 1};
	_cleanup_free_ char *text = NULL;
	size_t size = 0;
	int r;

	if (source.depth > MAX_INCLUDE_DEPTH)
		return fail_at(error, &origin, "includes go more than %d deep, which is the limit",
		               MAX_INCLUDE_DEPTH);
	if (source.depth && ++source.policy->size.includes > MAX_INCLUDES)
		return fail_at(error, &origin, "more than %d includes, which is the limit",
		               MAX_INCLUDES);
	if (includer->includes_only_names && policy_is_file(reference))
		return fail_at(error, &origin,
		               "this policy may include only names; copy the rules of %s into it",
		               reference);
	if (policy_is_file(reference))
		r = fetch_file(&source, include_path(includer, reference), &origin, &text, &size,
		               error);
	else
		r = fetch_named(&source, reference, &origin, &text, &size, error);
	if (r < 0)
		return r;

	if (is_being_read(includer, source.identity)) {
		free(source.identity);
		return fail_at(error, &origin, "%s includes itself; remove this include",
		               source.label);
	}
	if (strings_have(&source.policy->merged, source.identity)) {
		free(source.identity);
		return 0;
	}
	vec_push(&source.policy->merged, source.identity);
	source.policy->size.file_bytes += size;
	if (source.policy->size.file_bytes > MAX_TOTAL_SIZE)
		return fail_at(error, &origin,
		               "with %s the files pass 16 MiB in all, which is the limit",
		               source.label);
	r = merge(&source, text, size, error);
	if (r < 0)
		return r;
	name_after_file(source.policy, source.label);
	if (includer->kept)
		*includer->kept = (struct kept_file){
			.label = source.label, .text = TAKE_PTR(text), .size = size};
	return 0;
}

int policy_load(struct policy *policy, const char *name_or_file, char **error)
{
	struct source top = {.policy = policy, .depth = -1};

	return include(name_or_file, (struct origin){.file = "cordon"}, &top, error);
}

int policy_load_with_text(struct policy *policy, const char *name_or_file, const char **ret_label,
                          char **ret_text, size_t *ret_size, char **error)
{
	struct kept_file kept = {};
	struct source top = {.policy = policy, .depth = -1, .kept = &kept};
	int r = include(name_or_file, (struct origin){.file = "cordon"}, &top, error);

	if (r < 0)
		return r;
	*ret_label = kept.label;
	*ret_text = kept.text;
	*ret_size = kept.size;
	return 0;
}

int policy_load_text(struct policy *policy, const char *label, const char *text, size_t size,
                     char **error)
{
	struct source top = {.policy = policy, .label = keep_label(policy, xstrdup(label))};

	return merge(&top, text, size, error);
}

int policy_load_self_contained(struct policy *policy, const char *label, const char *text,
                               size_t size, char **error)
{
	struct source top = {.policy = policy,
	                     .label = keep_label(policy, xstrdup(label)),
	                     .includes_only_names = true};

	return merge(&top, text, size, error);
}

bool policy_is_shipped(const struct policy *policy, const char *label)
{
	for_each(identity, &policy->merged)
		if (!policy_is_file(*identity) &&
		    streq(startswith(label, *identity) ?: "", ".yaml"))
			return true;
	return false;
}
