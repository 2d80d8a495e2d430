// SPDX-License-Identifier: GPL-2.0-only

#include "audit/trail.h"

/* One write() a line, so that runs can share a file. */
static bool write_line(struct trail *trail, const struct timespec *time, json_t *fields,
                       uint64_t count)
{
	json_auto_t *object = must(json_pack("{si}", "v", 1));
	_cleanup_free_ char *when = event_time(time), *line = NULL;
	ssize_t written;

	json_set_bytes(object, "time", when);
	json_set_bytes(object, "sandbox", trail->sandbox);
	json_set_bytes(object, "policy", trail->policy);
	json_object_update(object, fields);
	if (count)
		json_object_set_new(object, "count", json_integer((json_int_t)count));
	line = must(json_dumps(object, JSON_COMPACT | JSON_ENSURE_ASCII));
	replace(&line, xformat("%s%s\n", trail->torn ? "\n" : "", line));

	written = write(trail->fd, line, strlen(line));
	if (written > 0)
		trail->torn = line[written - 1] != '\n';
	/* The next line supplies a missing newline. */
	if (written + 1 >= (ssize_t)strlen(line))
		return true;
	trail->error = written < 0 ? errno : ENOSPC;
	return false;
}

static void write_held(struct trail *trail)
{
	json_auto_t *fields = TAKE_PTR(trail->held);

	if (fields && !write_line(trail, &trail->held_time, fields,
	                          trail->held_count > 1 ? trail->held_count : 0)) {
		trail->unreported += trail->held_count;
		trail->unwritten += trail->held_count;
	}
}

void trail_add(struct trail *trail, const struct event *event, const char *rule_name)
{
	json_auto_t *fields = trail->fd < 0 ? NULL : event_fields(event, rule_name);

	if (!fields)
		return;
	if (!json_equal(fields, trail->held)) {
		write_held(trail);
		trail->held = TAKE_PTR(fields);
		trail->held_time = event->time;
		trail->held_count = 0;
	}
	trail->held_count++;
}

void trail_lose(struct trail *trail, uint64_t count)
{
	trail->unreported += count;
}

void trail_flush(struct trail *trail)
{
	json_auto_t *fields = NULL;
	struct event lost = {.op = OP_LOST};

	write_held(trail);
	if (trail->fd < 0 || !trail->unreported)
		return;
	clock_gettime(CLOCK_REALTIME, &lost.time);
	fields = event_fields(&lost, NULL);
	if (write_line(trail, &lost.time, fields, trail->unreported))
		trail->unreported = 0;
}
