// SPDX-License-Identifier: GPL-2.0-only
/*
 * The sandbox can write the object store, and git does not check most objects against their ids as
 * it reads them. So git only fetches the objects here. The walk from a tip, through its parents and
 * trees, to the file is done below, and each object on the way is hashed.
 */

#include "run/checked/history.h"

#include "base/file.h"
#include "host/git_program.h"
#include <fts.h>
#include <jansson.h>
#include <sys/socket.h>

#define MAX_COMMITS 20000
#define MAX_OBJECT_SIZE (16 << 20)
#define MAX_LOOSE_REFERENCES 1024
#define HEX_DIGITS "0123456789abcdef"

/* Appends the id at the start of each line. */
static void add_lines(char *text, strings *out)
{
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		size_t length = strspn(line, HEX_DIGITS);

		if (length == 40 || length == 64)
			vec_push(out, xstrndup(line, length));
	}
}

static void add_ids(const char *path, strings *out)
{
	_cleanup_free_ char *text = NULL;

	file_read_regular(AT_FDCWD, path, MAX_OBJECT_SIZE, &text, NULL);
	add_lines(text, out);
}

static void add_reftable_tips(const struct plan *plan, const struct repository *repository,
                              const char *directory, strings *out)
{
	_cleanup_(isolated_git_clear) struct isolated_git git = {};
	_cleanup_free_ char *text = NULL;

	if (isolated_git_open(plan, repository, &git) < 0 ||
	    isolated_git_set_reftable(&git, repository, directory) < 0)
		return;
	isolated_git_run(&git, (const char *[]){"show-ref", "--head", NULL}, "", 0, &text, NULL);
	add_lines(text, out);
}

static void add_file_tips(const struct repository *repository, strings *out)
{
	_cleanup_free_ char *head = xformat("%s/HEAD", repository->own),
			    *line = file_first_line(head);
	_cleanup_free_ char *refs = xformat("%s/refs", repository->git);
	_cleanup_free_ char *packed = xformat("%s/packed-refs", repository->git);
	FTS *tree = fts_open((char *[]){refs, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	const char *branch = line ? startswith(line, "ref: ") : NULL;
	const FTSENT *entry;

	/* The current branch comes first, as the search is bounded. */
	if (branch)
		replace(&head, xformat("%s/%s", repository->git, branch));
	add_ids(head, out);
	for (int seen = 0; tree && seen < MAX_LOOSE_REFERENCES && (entry = fts_read(tree)); seen++)
		if (entry->fts_info == FTS_NSOK || entry->fts_info == FTS_F)
			add_ids(entry->fts_path, out);
	if (tree)
		fts_close(tree);
	add_ids(packed, out);
}

void history_list_tips(const struct plan *plan, const struct repository *repository, strings *out)
{
	if (!git_uses_reftable(repository->git)) {
		add_file_tips(repository, out);
		return;
	}
	if (!streq(repository->own, repository->git))
		add_reftable_tips(plan, repository, repository->own, out);
	add_reftable_tips(plan, repository, repository->git, out);
}

/* A running `git cat-file --batch`. */
struct object_reader {
	struct isolated_git git;
	struct user_child child;
	FILE *objects;
	bool sha256;
};

struct object {
	char type[8], *bytes;
	size_t size;
};

static int reader_open(const struct plan *plan, const struct repository *repository,
                       struct object_reader *reader)
{
	int ends[2], r = isolated_git_open(plan, repository, &reader->git);

	if (r < 0)
		return r;
	reader->sha256 = git_uses_sha256(repository->git);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return last_error();
	r = isolated_git_start(&reader->git, (const char *[]){"cat-file", "--batch", NULL}, ends[1],
	                       ends[1], &reader->child);
	close(ends[1]);
	if (r < 0)
		close(ends[0]);
	else
		reader->objects = must(fdopen(ends[0], "r"));
	return r;
}

static void reader_clear(struct object_reader *reader)
{
	if (reader->objects) {
		kill(reader->child.pid, SIGKILL);
		fclose(reader->objects);
		user_child_wait(&reader->child);
	}
	isolated_git_clear(&reader->git);
}

static void object_clear(struct object *object)
{
	free(TAKE_PTR(object->bytes));
}

/* Replaces *object. Returns false unless git has the object, and its contents match the id. */
static bool object_read(const struct object_reader *reader, const char *id, struct object *object)
{
	_cleanup_free_ char *request = xformat("%s\n", id);
	char header[128], actual[OBJECT_ID_SIZE], *rest = header;
	const char *type;

	object_clear(object);
	if (send(fileno(reader->objects), request, strlen(request), MSG_NOSIGNAL) < 0 ||
	    !fgets(header, sizeof(header), reader->objects))
		return false;
	/* The header is "ID TYPE SIZE", or "ID missing". */
	strsep(&rest, " ");
	type = strsep(&rest, " ");
	if (!rest)
		return false;
	snprintf(object->type, sizeof(object->type), "%s", type);
	object->size = strtoul(rest, NULL, 10);
	if (object->size > MAX_OBJECT_SIZE) {
		shutdown(fileno(reader->objects), SHUT_RDWR);
		return false;
	}
	object->bytes = xcalloc(object->size + 2, 1);
	if (fread(object->bytes, object->size + 1, 1, reader->objects) != 1)
		return false;
	object->bytes[object->size] = 0;
	git_object_id(reader->sha256, object->type, object->bytes, object->size, actual);
	return streq(actual, id);
}

/* Looks a name up in a tree, whose entries are "MODE NAME", a NUL and the id in binary. Returns the
 * mode, or 0. */
static mode_t tree_find(const struct object *tree, size_t id_size, const char *name,
                        char ret_id[OBJECT_ID_SIZE])
{
	const char *end = tree->bytes + tree->size;

	for (const char *at = tree->bytes; at + strlen(at) + id_size < end;
	     at += strlen(at) + 1 + id_size) {
		const unsigned char *id = (const unsigned char *)at + strlen(at) + 1;
		const char *space = strchr(at, ' ');

		if (!space || !streq(space + 1, name))
			continue;
		for (size_t i = 0; i < id_size; i++)
			snprintf(ret_id + 2 * i, 3, "%02x", id[i]);
		return strtoul(at, NULL, 8);
	}
	return 0;
}

struct search {
	struct object_reader reader;
	const char *path;
	char wanted[OBJECT_ID_SIZE], converted[OBJECT_ID_SIZE]; /* as it is, and without CRLF */
	bool executable;
	strings queue; /* commits and tags, in the order in which they were found */
	json_t *seen;  /* the same, as a set */
};

static void enqueue(struct search *search, const char *text)
{
	_cleanup_free_ char *id = xstrndup(text, strspn(text, HEX_DIGITS));

	if (json_object_get(search->seen, id))
		return;
	json_object_set_new(search->seen, id, json_true());
	vec_push(&search->queue, TAKE_PTR(id));
}

static void search_clear(struct search *search)
{
	reader_clear(&search->reader);
	json_decref(search->seen);
	strings_clear(&search->queue);
}

static bool tree_has_file(const struct search *search, const char *tree)
{
	_cleanup_(object_clear) struct object object = {};
	_cleanup_free_ char *names = xstrdup(search->path);
	char id[OBJECT_ID_SIZE], *rest = names;
	mode_t mode = S_IFDIR;

	snprintf(id, sizeof(id), "%s", tree);
	for (const char *name; (name = strsep(&rest, "/"));) {
		if (!S_ISDIR(mode) || !object_read(&search->reader, id, &object) ||
		    !streq(object.type, "tree"))
			return false;
		mode = tree_find(&object, strlen(id) / 2, name, id);
	}
	return S_ISREG(mode) && !!(mode & S_IXUSR) == search->executable &&
	       (streq(id, search->wanted) || streq(id, search->converted));
}

/* Reads the header of a commit or a tag, and enqueues what it points to. */
static bool commit_has_file(struct search *search, const char *id)
{
	_cleanup_(object_clear) struct object object = {};
	char *rest, *line;

	if (!object_read(&search->reader, id, &object) ||
	    !(streq(object.type, "commit") || streq(object.type, "tag")))
		return false;
	for (rest = object.bytes; (line = strsep(&rest, "\n")) && *line;) {
		if (startswith(line, "tree ") && tree_has_file(search, line + strlen("tree ")))
			return true;
		if (startswith(line, "parent ") || startswith(line, "object "))
			enqueue(search, strchr(line, ' ') + 1);
	}
	return false;
}

bool history_has_file(const struct plan *plan, const struct repository *repository,
                      const strings *tips, const char *path, const struct contents *contents)
{
	_cleanup_(search_clear) struct search search = {
		.path = path, .executable = contents->mode & S_IXUSR, .seen = must(json_object())};

	if (reader_open(plan, repository, &search.reader) < 0)
		return false;
	git_object_id(search.reader.sha256, "blob", contents->bytes, contents->size, search.wanted);
	git_crlf_blob_id(search.reader.sha256, contents->bytes, contents->size, search.converted);
	for_each(tip, tips)
		enqueue(&search, *tip);
	for (size_t i = 0; i < search.queue.count && i < MAX_COMMITS; i++)
		if (commit_has_file(&search, search.queue.items[i]))
			return true;
	return false;
}

bool history_has_blob(const struct plan *plan, const struct repository *repository,
                      const struct contents *contents)
{
	_cleanup_(reader_clear) struct object_reader reader = {};
	_cleanup_(object_clear) struct object object = {};
	char id[OBJECT_ID_SIZE];

	if (reader_open(plan, repository, &reader) < 0)
		return false;
	git_object_id(reader.sha256, "blob", contents->bytes, contents->size, id);
	return object_read(&reader, id, &object) ||
	       (git_crlf_blob_id(reader.sha256, contents->bytes, contents->size, id) &&
	        object_read(&reader, id, &object));
}
