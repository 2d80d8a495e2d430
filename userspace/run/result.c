// SPDX-License-Identifier: GPL-2.0-only

#include "run/result.h"

#include "audit/log_line.h"
#include "base/file.h"
#include "base/text.h"
#include "policy/resolve/pattern.h"
#include <sys/param.h>
#include <sys/stat.h>

#define MAX_KEPT 256
#define MAX_PRINTED 10

static size_t index_of(const struct refusal_list *list, uint64_t number)
{
	return number - MIN(number, list->dropped);
}

void refusal_list_add(struct refusal_list *list, const struct event *event)
{
	_cleanup_free_ char *action = event_action(event);

	for (size_t i = index_of(list, list->mark); i < list->latest.count; i++) {
		if (streq(list->latest.items[i].action, action)) {
			list->latest.items[i].count++;
			return;
		}
	}
	if (list->latest.count == MAX_KEPT) {
		refusal_clear(list->latest.items);
		memmove(list->latest.items, list->latest.items + 1,
		        --list->latest.count * sizeof(*list->latest.items));
		list->dropped++;
	}
	vec_push(&list->latest, refusal_of(event, action));
}

void refusal_list_describe(struct refusal_list *list, const struct ruleset *ruleset)
{
	for_each(refusal, &list->latest)
		refusal_describe(refusal, ruleset);
}

uint64_t refusal_list_mark(struct refusal_list *list)
{
	list->mark = list->dropped + list->latest.count;
	return list->mark;
}

bool refusal_list_has_since(const struct refusal_list *list, uint64_t number)
{
	return number < list->dropped + list->latest.count;
}

static json_t *audit_event_of(const struct refusal *refusal, const char *id, const char *policy)
{
	json_t *object = must(json_pack("{si ss}", "v", 1, "sandbox", id));

	json_set_bytes(object, "policy", policy);
	json_object_update_new(object, refusal_json(refusal));
	json_object_set_new(object, "count", json_integer((json_int_t)refusal->count));
	return object;
}

json_t *refusal_list_since(struct refusal_list *list, uint64_t number,
                           const struct summary *summary, const char *id)
{
	json_t *events = must(json_array());

	for (size_t i = index_of(list, number); i < list->latest.count; i++) {
		struct refusal *refusal = &list->latest.items[i];

		if (summary_is_search_domain_expansion(summary, refusal_lookup(refusal)))
			continue;
		refusal_describe(refusal, summary->ruleset);
		json_array_append_new(
			events, audit_event_of(refusal, id, policy_name(summary->ruleset->policy)));
	}
	return must(json_pack("{so sI}", "refusals", events, "refusals_omitted",
	                      (json_int_t)(list->dropped - MIN(list->dropped, number))));
}

void refusal_list_clear(struct refusal_list *list)
{
	for_each(refusal, &list->latest)
		refusal_clear(refusal);
	free(list->latest.items);
	*list = (struct refusal_list){};
}

json_t *result_make(int status, json_t *refusals, const struct usage *usage)
{
	json_t *result = must(json_pack("{si sb s[] si s{sI sI sI}}", "status", status, "timed_out",
	                                false, "refusals", "refusals_omitted", 0, "usage",
	                                "wall_ms", (json_int_t)usage->milliseconds, "cpu_ms",
	                                (json_int_t)usage->cpu_milliseconds, "peak_memory_bytes",
	                                (json_int_t)usage->peak_memory));

	json_object_update_existing(result, refusals);
	return result;
}

void result_print_refusals(json_t *result)
{
	json_t *refusals = json_object_get(result, "refusals"), *refusal;
	size_t i;

	json_array_foreach(refusals, i, refusal) {
		_cleanup_free_ char *action = text_printable(log_field_text(refusal, "action")),
				    *advice = xstrdup(log_field_text(refusal, "advice"));
		char *rest = advice;

		if (!i)
			fprintf(stderr, "cordon: %s:\n",
			        streq(log_field_text(refusal, "verdict"), "deny")
			                ? "refused"
			                : "would have refused");
		if (i == MAX_PRINTED) {
			fprintf(stderr, "  and %zu more\n", json_array_size(refusals) - i);
			return;
		}
		fprintf(stderr, "  %s\n", action);
		for (const char *line; (line = strsep(&rest, "\n"));) {
			_cleanup_free_ char *text = text_printable(line + strspn(line, " "));

			fprintf(stderr, "      %s\n", text);
		}
	}
}

/* With no rules at hand, any link that a user has made could be a sandbox's. */
static bool link_is_roots(const char *link, void *context)
{
	struct stat status;

	return lstat(link, &status) == 0 && status.st_uid == 0;
}

static int open_directory(const char *path, const struct ruleset *rules)
{
	_cleanup_free_ char *directory = path_parent(path);
	_cleanup_close_ int fd = -EBADF;

	replace(&directory, path_resolve(directory, rules ? ruleset_trusts_link : link_is_roots,
	                                 (void *)rules));
	fd = file_openat2(AT_FDCWD, directory, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
	if (fd < 0)
		return fd;
	/* An earlier result must not pass for this one, if cordon is killed. */
	if (faccessat(fd, ".", W_OK, 0) < 0 ||
	    (unlinkat(fd, basename(path), 0) < 0 && errno != ENOENT))
		return last_error();
	return TAKE_FD(fd);
}

static bool is_stream(const char *path)
{
	return path_is_descriptor(path) || streq(path, "/dev/null");
}

/* A socket, which is what Node gives a child for a pipe, cannot be opened by its name. */
static int open_stream(const char *path)
{
	const char *digits = streq(path, "/dev/stdout")   ? "1"
	                     : streq(path, "/dev/stderr") ? "2"
	                                                  : startswith(path, "/dev/fd/");
	unsigned long number;
	int fd = digits && text_to_number(digits, INT32_MAX, &number)
	                 ? fcntl((int)number, F_DUPFD_CLOEXEC, 0)
	                 : open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);

	return fd < 0 ? last_error() : fd;
}

int result_file_open(struct result_file *file, const char *path, const struct ruleset *rules)
{
	_cleanup_free_ char *here = NULL, *absolute = NULL;
	int fd;

	if (!path)
		return 0;
	here = getcwd(NULL, 0);
	absolute = path_absolute(here ?: "/", path);
	fd = is_stream(absolute) ? open_stream(absolute) : open_directory(absolute, rules);
	if (fd == -ELOOP)
		return log_error(fd,
		                 "%s leads through a symbolic link that a sandbox could have made; "
		                 "name the real path",
		                 path);
	if (fd < 0)
		return log_error(fd, "cannot write the result to %s: %m", path);
	*file = (struct result_file){.path = TAKE_PTR(absolute), .fd = fd};
	return 0;
}

int result_file_write(const struct result_file *file, json_t *result)
{
	_cleanup_free_ char *text = NULL;
	int r;

	if (!file->path)
		return 0;
	text = must(json_dumps(result, JSON_COMPACT | JSON_ENSURE_ASCII));
	replace(&text, xformat("%s\n", text));
	if (is_stream(file->path))
		r = dprintf(file->fd, "%s", text) < 0 ? last_error() : 0;
	else
		r = file_replace_at(file->fd, basename(file->path), text, 0644);
	return r < 0 ? log_error(r, "cannot write the result to %s: %m", file->path) : 0;
}

void result_file_clear(struct result_file *file)
{
	if (file->path)
		closep(&file->fd);
	free(TAKE_PTR(file->path));
}
