// SPDX-License-Identifier: GPL-2.0-only

#include "run/ephemeral/report.h"

#include "audit/event.h"
#include "run/ephemeral/patch.h"

#define MAX_NAMED 20

static const struct {
	const char *key, *words;
} reasons[OMISSION_REASONS] = {
	[OMITTED_IGNORED] = {"ignored", "git ignores it"},
	[OMITTED_OUTSIDE] = {"outside", "it is outside the project"},
	[OMITTED_LOCKED] = {"locked", "it is locked"},
	[OMITTED_GIT_FILE] = {"git-file", "it is one of git's own files"},
	[OMITTED_REPOSITORY] = {"repository", "git would take it for another repository"},
	[OMITTED_SPECIAL] = {"special", "it is an empty directory, a pipe or a socket"},
	[OMITTED_REF] = {"ref", "only new and moved branches and tags are carried over"},
	[OMITTED_COMMITS] = {"commits", "commits are carried over only with the whole project"},
	[OMITTED_UNREADABLE] = {"unreadable", "it cannot be read"},
};

static int read_blob(const struct changes *changes, enum layer layer, const struct change *change,
                     struct blob *ret, char **ret_data)
{
	unsigned mode = git_mode(layer == LAYER_HOST ? &change->host : &change->sandbox);
	size_t size = 0;
	int r = mode ? layer_read(changes->overlays, layer, change->path, MAX_FILE_SIZE, ret_data,
	                          &size)
	             : 0;

	if (r >= 0)
		*ret = (struct blob){.mode = mode, .data = *ret_data, .size = size};
	return r;
}

void changes_write_patch(struct changes *changes, FILE *out)
{
	for_each(change, &changes->files) {
		_cleanup_free_ char *old_data = NULL, *new_data = NULL;
		struct blob old, new;

		if (read_blob(changes, LAYER_HOST, change, &old, &old_data) < 0 ||
		    read_blob(changes, LAYER_SANDBOX, change, &new, &new_data) < 0)
			changes_omit(changes, change->path, OMITTED_UNREADABLE);
		else
			patch_file(out, changes_name(changes, change->path), &old, &new);
	}
}

/* Adds a name to a list with commas, which names no more than MAX_NAMED. */
static void add_name(char **list, size_t *count, const char *name)
{
	if ((*count)++ < MAX_NAMED)
		replace(list, xformat("%s%s%s", *list ?: "", *list ? ", " : "", name));
}

static void log_names(const char *before, const char *reason, const char *list, size_t count)
{
	if (count > MAX_NAMED)
		log_notice("%s%s: %s and %zu more", before, reason, list, count - MAX_NAMED);
	else if (count)
		log_notice("%s%s: %s", before, reason, list);
}

void changes_log_omissions(const struct changes *changes, bool only_failures)
{
	for (unsigned reason = only_failures ? OMITTED_UNREADABLE : 0; reason < OMISSION_REASONS;
	     reason++) {
		_cleanup_free_ char *list = NULL;
		size_t count = 0;

		for_each(omission, &changes->omissions)
			if (omission->reason == reason)
				add_name(&list, &count, omission->name);
		log_names("left out, as ", reasons[reason].words, list, count);
	}
}

void changes_log_commits(const struct changes *changes)
{
	for_each(ref, &changes->refs) {
		const char *branch = startswith(ref->new, "ref: ");

		if (branch)
			log_notice("HEAD: to %s", branch);
		else
			log_notice("%s: to %.12s", ref->name, ref->new);
	}
	for (size_t i = 0; i < changes->commits.count && i < MAX_NAMED; i++)
		log_notice("commit %.100s", changes->commits.items[i]);
	if (changes->commits.count > MAX_NAMED)
		log_notice("and %zu more commits", changes->commits.count - MAX_NAMED);
}

bool changes_log_conflicts(const struct changes *changes)
{
	_cleanup_free_ char *list = NULL;
	size_t count = 0;

	for_each(ref, &changes->refs)
		if (ref->conflict)
			add_name(&list, &count, ref->name);
	for_each(change, &changes->files)
		if (change->conflict)
			add_name(&list, &count, changes_name(changes, change->path));
	log_names("conflict, as ", "the host has changed it too", list, count);
	return count;
}

static json_t *add_object(json_t *report, const char *list, const char *key, const char *bytes)
{
	json_t *object = must(json_object());

	json_set_bytes(object, key, bytes);
	json_array_append_new(json_object_get(report, list), object);
	return object;
}

json_t *changes_json(const struct changes *changes)
{
	json_t *report =
		must(json_pack("{s[] s[] s[] s[]}", "files", "refs", "commits", "left_out"));

	for_each(change, &changes->files) {
		json_t *object =
			add_object(report, "files", "path", changes_name(changes, change->path));

		json_set_bytes(object, "change",
		               !git_mode(&change->host)     ? "added"
		               : git_mode(&change->sandbox) ? "modified"
		                                            : "removed");
		json_object_set_new(object, "conflict", json_boolean(change->conflict));
	}
	for_each(ref, &changes->refs) {
		json_t *object = add_object(report, "refs", "name", ref->name);

		json_set_bytes(object, "old", ref->old);
		json_set_bytes(object, "new", ref->new);
		json_object_set_new(object, "conflict", json_boolean(ref->conflict));
	}
	for_each(commit, &changes->commits) {
		_cleanup_free_ char *id = xstrndup(*commit, strcspn(*commit, " "));
		const char *subject = *commit + strlen(id);

		json_set_bytes(add_object(report, "commits", "id", id), "subject",
		               subject + !!*subject);
	}
	for_each(omission, &changes->omissions)
		json_set_bytes(add_object(report, "left_out", "name", omission->name), "reason",
		               reasons[omission->reason].key);
	return report;
}
