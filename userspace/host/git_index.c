// SPDX-License-Identifier: GPL-2.0-only

#include "host/git_index.h"

#include "base/file.h"
#include "host/git_program.h"
#include "policy/resolve/pattern.h"
#include <fnmatch.h>
#include <sys/stat.h>

#define MAX_HIDDEN_SIZE (1 << 20)
#define GITLINK_MODE 0160000

/* The offset of the version's last byte. From version 4 on, a name is stored as a change to the one
 * before. */
#define VERSION_OFFSET 7
#define FIRST_MODE_OFFSET 36

/* Whether the last name of some entry in a list matches. `everywhere` skips entries for part of the
 * tree. */
static bool name_matches(const entries *list, const char *name, bool everywhere)
{
	for_each(entry, list) {
		const char *last = basename(entry->text);

		if ((!everywhere || last == startswith(entry->text, "**/")) &&
		    fnmatch(last, name, 0) == 0)
			return true;
	}
	return false;
}

static bool is_hidden_name(const struct policy *policy, const char *name)
{
	return name_matches(&policy->lists[PATH_HIDE], name, false) &&
	       !name_matches(&policy->lists[PATH_UNHIDE], name, true);
}

/* Whether a name that starts with this entry's literal bytes is in the index, and is hidden. */
static bool may_have_name(const struct policy *policy, const struct entry *entry, const char *index,
                          size_t size)
{
	const char *start = basename(entry->text), *end = index + size;
	size_t length = strcspn(start, "*?\\");

	if (!length)
		return true;
	for (const char *at = index; (at = memmem(at, end - at, start, length)); at++)
		if (memchr(at, 0, end - at) && is_hidden_name(policy, at))
			return true;
	return false;
}

/* Each entry's length is a multiple of eight bytes, so sizes and inode numbers can be skipped. */
static bool may_have_gitlink(const char *index, size_t size)
{
	static const char mode[] = {0, 0, (char)(GITLINK_MODE >> 8), 0};

	for (size_t at = FIRST_MODE_OFFSET; at + sizeof(mode) <= size; at += 8)
		if (memcmp(index + at, mode, sizeof(mode)) == 0)
			return true;
	return false;
}

static bool is_worth_parsing(const struct policy *policy, const char *index, size_t size)
{
	if (size <= VERSION_OFFSET || index[VERSION_OFFSET] >= 4 || may_have_gitlink(index, size))
		return true;
	for_each(entry, &policy->lists[PATH_HIDE])
		if (may_have_name(policy, entry, index, size))
			return true;
	return false;
}

static bool holds_blob(const char *path, const char *id)
{
	_cleanup_free_ char *contents = NULL;
	bool sha256 = strlen(id) == OBJECT_ID_SIZE - 1;
	char actual[OBJECT_ID_SIZE];
	size_t size;

	if (file_read_regular(AT_FDCWD, path, MAX_HIDDEN_SIZE, &contents, &size) < 0)
		return false;
	git_object_id(sha256, "blob", contents, size, actual);
	return streq(actual, id) ||
	       (git_crlf_blob_id(sha256, contents, size, actual) && streq(actual, id));
}

/* Takes one record of `git ls-files --stage`: "MODE ID STAGE<tab>PATH". */
static void add_record(const struct plan *plan, const char *root, char *record,
                       struct index_findings *out)
{
	unsigned long mode = strtoul(strsep(&record, " "), NULL, 8);
	const char *id = strsep(&record, " ");
	_cleanup_free_ char *path = NULL;

	strsep(&record, "\t");
	if (!record ||
	    ((mode & S_IFMT) != GITLINK_MODE && !is_hidden_name(&plan->written, basename(record))))
		return;
	path = path_absolute(root, record);
	if (!path_within(path, root) || streq(path, root))
		return;
	if ((mode & S_IFMT) == GITLINK_MODE)
		vec_push(&out->gitlinks, TAKE_PTR(path));
	else if (holds_blob(path, id))
		vec_push(&out->tracked_hidden, TAKE_PTR(path));
}

static int parse(const struct plan *plan, const struct repository *repository, const char *index,
                 size_t size, struct index_findings *out)
{
	_cleanup_(isolated_git_clear) struct isolated_git git = {};
	_cleanup_free_ char *records = NULL;
	int r = isolated_git_open(plan, repository, &git);

	if (r < 0)
		return r;
	r = isolated_git_set_index(&git, repository->own, index, size);
	if (r < 0)
		return r;
	r = isolated_git_run(&git, (const char *[]){"ls-files", "--stage", "-z", NULL}, "", 0,
	                     &records, &size);
	if (r < 0)
		return r;
	for (char *record = records, *next; record < records + size; record = next) {
		next = record + strlen(record) + 1;
		add_record(plan, repository->root, record, out);
	}
	return 0;
}

int git_index_search(const struct plan *plan, const struct repository *repository,
                     bool may_be_forged, struct index_findings *ret)
{
	_cleanup_free_ char *path = xformat("%s/index", repository->own), *index = NULL;
	size_t size;
	int r;

	*ret = (struct index_findings){};
	replace(&path, path_resolve(path, NULL, NULL));
	r = file_read_regular(AT_FDCWD, path, INT32_MAX, &index, &size);
	if (r < 0)
		return r == -ENOENT ? 0 : r;
	/* A split index keeps most of its entries in another file, which its link extension names.
	 */
	if (!may_be_forged && !is_worth_parsing(&plan->written, index, size) &&
	    !memmem(index, size, "link\0\0", 6))
		return 0;
	return parse(plan, repository, index, size, ret);
}

void index_findings_clear(struct index_findings *findings)
{
	strings_clear(&findings->gitlinks);
	strings_clear(&findings->tracked_hidden);
}
