// SPDX-License-Identifier: GPL-2.0-only

#include "audit/writer.h"

#include <fcntl.h>
#include <sys/stat.h>

/* The descriptor may be write-only, so the file is reopened through /proc. */
bool log_file_is_torn(int fd)
{
	_cleanup_free_ char *path = xformat("/proc/self/fd/%d", fd);
	_cleanup_close_ int reader = -EBADF;
	struct stat status;
	char last;

	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || !status.st_size)
		return false;
	reader = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return pread(reader < 0 ? fd : reader, &last, 1, status.st_size - 1) == 1 && last != '\n';
}

/* Each line takes one write(), so that runs can share a file. */
bool log_file_deliver(json_t *object, uint64_t events, void *context)
{
	_cleanup_free_ char *line = must(json_dumps(object, JSON_COMPACT | JSON_ENSURE_ASCII));
	struct log_file *file = context;
	ssize_t written;

	if (!TAKE_AS(file->used, true))
		file->torn = log_file_is_torn(file->fd);
	replace(&line, xformat("%s%s\n", file->torn ? "\n" : "", line));
	written = write(file->fd, line, strlen(line));
	if (written > 0)
		file->torn = line[written - 1] != '\n';
	/* The next line supplies a missing newline. */
	if (written + 1 >= (ssize_t)strlen(line))
		return true;
	file->error = written < 0 ? errno : ENOSPC;
	return false;
}

static bool deliver(struct audit_writer *writer, const struct timespec *time, json_t *fields,
                    uint64_t events, bool counted)
{
	json_auto_t *object = must(json_pack("{si}", "v", 1));
	_cleanup_free_ char *when = event_time(time);

	json_set_bytes(object, "time", when);
	json_set_bytes(object, "sandbox", writer->sandbox);
	json_set_bytes(object, "policy", writer->policy);
	json_object_update(object, fields);
	if (counted)
		json_object_set_new(object, "count", json_integer((json_int_t)events));
	return writer->deliver(object, events, writer->context);
}

void audit_writer_count_lost(struct audit_writer *writer, uint32_t uid, uint64_t count)
{
	struct user_losses *found = NULL;

	for (size_t i = 0; i < ELEMENTS(writer->unreported_by_user); i++) {
		struct user_losses *each = &writer->unreported_by_user[i];

		if (each->count ? each->uid == uid : !found)
			found = each;
	}
	if (found)
		*found = (struct user_losses){.uid = uid, .count = found->count + count};
	else
		writer->unreported += count;
}

static void deliver_held(struct audit_writer *writer)
{
	json_auto_t *fields = TAKE_PTR(writer->held);
	json_t *uid = json_object_get(fields, "uid");

	if (!fields ||
	    deliver(writer, &writer->held_time, fields, writer->held_count, writer->held_count > 1))
		return;
	if (uid)
		audit_writer_count_lost(writer, json_integer_value(uid), writer->held_count);
	else
		writer->unreported += writer->held_count;
	writer->unwritten += writer->held_count;
}

void audit_writer_add(struct audit_writer *writer, const struct event *event, const char *rule_name)
{
	json_auto_t *fields = NULL;

	if (!writer->deliver)
		return;
	if (event->op == OP_LOST) {
		writer->unreported += event->count;
		return;
	}
	fields = event_fields(event, rule_name);
	if (!json_equal(fields, writer->held)) {
		deliver_held(writer);
		writer->held = TAKE_PTR(fields);
		writer->held_time = event->time;
		writer->held_count = 0;
	}
	writer->held_count++;
}

/* Sets *count to 0 once it is in a `lost` event. `uid` may be NULL. */
static void deliver_lost(struct audit_writer *writer, const uint32_t *uid, uint64_t *count)
{
	json_auto_t *fields = NULL;
	struct event lost = {.op = OP_LOST};

	if (!writer->deliver || !*count)
		return;
	clock_gettime(CLOCK_REALTIME, &lost.time);
	fields = event_fields(&lost, NULL);
	if (uid)
		json_object_set_new(fields, "uid", json_integer(*uid));
	if (deliver(writer, &lost.time, fields, *count, true))
		*count = 0;
}

void audit_writer_flush(struct audit_writer *writer)
{
	deliver_held(writer);
	deliver_lost(writer, NULL, &writer->unreported);
	for (size_t i = 0; i < ELEMENTS(writer->unreported_by_user); i++)
		deliver_lost(writer, &writer->unreported_by_user[i].uid,
		             &writer->unreported_by_user[i].count);
}
