// SPDX-License-Identifier: GPL-2.0-only

#include "audit/event.h"

#include "base/address.h"
#include "base/text.h"
#include <ctype.h>

#define NANOSECONDS 1000000000LL

const char *const op_names[OPS] = {
	[OP_READ] = "read",       [OP_WRITE] = "write",         [OP_CREATE] = "create",
	[OP_REMOVE] = "remove",   [OP_RENAME] = "rename",       [OP_LINK] = "link",
	[OP_ATTR] = "attr",       [OP_EXEC] = "exec",           [OP_RESOLVE] = "resolve",
	[OP_CONNECT] = "connect", [OP_REQUEST] = "request",     [OP_LISTEN] = "listen",
	[OP_UNIX] = "unix",       [OP_SIGNAL] = "signal",       [OP_PTRACE] = "ptrace",
	[OP_MOUNT] = "mount",     [OP_PRIVILEGE] = "privilege", [OP_START] = "start",
	[OP_EXIT] = "exit",       [OP_LOST] = "lost",           [OP_LIMIT] = "limit",
	[OP_GRANT] = "grant",     [OP_RELOAD] = "reload",
};

const char *const verdict_names[VERDICTS] = {
	[VERDICT_ALLOW] = "allow",
	[VERDICT_DENY] = "deny",
	[VERDICT_WOULD_DENY] = "would-deny",
};

void json_set_bytes(json_t *object, const char *key, const char *bytes)
{
	_cleanup_free_ char *text = NULL, *hex_key = NULL, *hex = NULL;

	/* jansson takes only valid UTF-8, which nearly all text is. */
	if (!bytes || json_object_set_new_nocheck(object, key, json_string(bytes)) == 0)
		return;
	text = text_utf8(bytes);
	json_object_set_new(object, key, must(json_string(text)));
	if (streq(text, bytes))
		return;
	hex_key = xformat("%s_hex", key);
	hex = text_hex(bytes);
	json_object_set_new(object, hex_key, must(json_string(hex)));
}

static void set_number(json_t *object, const char *key, json_int_t number)
{
	json_object_set_new(object, key, must(json_integer(number)));
}

json_t *event_fields(const struct event *event, const char *rule_name)
{
	json_t *fields = must(json_object());

	json_set_bytes(fields, "verdict", verdict_names[event->verdict]);
	json_set_bytes(fields, "op", op_names[event->op]);
	json_set_bytes(fields, "method", event->method);
	json_set_bytes(fields, "path", event->path);
	json_set_bytes(fields, "new_path", event->new_path);
	json_set_bytes(fields, "host", event->host);
	if (event->has_endpoint)
		json_set_bytes(fields, "addr", address_format(&event->endpoint.address).text);
	if (event->has_endpoint || event->endpoint.port)
		set_number(fields, "port", (json_int_t)event->endpoint.port);
	if (event->protocol && event->op != OP_RESOLVE)
		json_set_bytes(fields, "proto", event->protocol == IPPROTO_UDP ? "udp" : "tcp");
	if (event->target_pid)
		set_number(fields, "target_pid", event->target_pid);
	json_set_bytes(fields, "credential", event->credential);
	json_set_bytes(fields, "detail", event->detail);
	json_set_bytes(fields, "rule", rule_name);
	json_set_bytes(fields, "backend", event->backend);
	json_set_bytes(fields, "isolation", event->backend ? event->isolation ?: "host" : NULL);
	if (event->op == OP_EXIT && event->status >= 0)
		set_number(fields, "status", event->status);
	if (event->actor.pid) {
		set_number(fields, "pid", event->actor.pid);
		set_number(fields, "ppid", event->actor.ppid);
		set_number(fields, "uid", event->actor.uid);
	}
	json_set_bytes(fields, "comm", event->actor.comm);
	json_set_bytes(fields, "exe", event->actor.exe);
	json_set_bytes(fields, "cgroup", event->actor.cgroup);
	return fields;
}

char *event_time(const struct timespec *time)
{
	char seconds[32];
	struct tm parts;

	strftime(seconds, sizeof(seconds), "%Y-%m-%dT%H:%M:%S", gmtime_r(&time->tv_sec, &parts));
	return xformat("%s.%06ldZ", seconds, time->tv_nsec / 1000);
}

/* Consumes a decimal point and its digits, and returns them as microseconds. */
static uint64_t take_microseconds(const char **text)
{
	uint64_t total = 0;

	if (**text != '.')
		return 0;
	++*text;
	for (uint64_t scale = MICROSECONDS / 10; isdigit((unsigned char)**text); scale /= 10)
		total += (*(*text)++ - '0') * scale;
	return total;
}

/* Converts a time to seconds since the epoch. `zone` is empty for local time, Z, or an offset. */
static bool to_seconds(struct tm parts, const char *zone, time_t *ret)
{
	struct tm offset = {};
	const char *rest = *zone ? strptime(zone, "%z", &offset) : zone;

	*ret = *zone ? timegm(&parts) - offset.tm_gmtoff : mktime(&parts);
	return rest && !*rest;
}

bool event_time_parse(const char *text, uint64_t *ret)
{
	static const char *const formats[] = {"%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S",
	                                      "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M", "%Y-%m-%d"};
	struct tm parts = {}, day;
	const char *rest = NULL;
	uint64_t fraction;
	time_t seconds;

	/* Require a year of four digits: 25-12-26 could be any of three days. */
	if (strspn(text, "0123456789") != 4)
		return false;
	for (size_t i = 0; !rest && i < ELEMENTS(formats); i++) {
		parts = (struct tm){.tm_isdst = -1};
		rest = strptime(text, formats[i], &parts);
	}
	day = (struct tm){
		.tm_mday = parts.tm_mday, .tm_mon = parts.tm_mon, .tm_year = parts.tm_year};
	timegm(&day);
	if (!rest || day.tm_mday != parts.tm_mday)
		return false;
	fraction = take_microseconds(&rest);
	if (!to_seconds(parts, rest, &seconds))
		return false;
	*ret = seconds < 0 ? 0 : seconds * MICROSECONDS + fraction;
	return true;
}

static struct timespec wall_clock(uint64_t boot_time)
{
	struct timespec boot, real;
	uint64_t then;

	clock_gettime(CLOCK_BOOTTIME, &boot);
	clock_gettime(CLOCK_REALTIME, &real);
	then = (real.tv_sec - boot.tv_sec) * NANOSECONDS + real.tv_nsec - boot.tv_nsec + boot_time;
	return (struct timespec){.tv_sec = (time_t)(then / NANOSECONDS),
	                         .tv_nsec = (long)(then % NANOSECONDS)};
}

/* Joins names that run from the leaf upwards. A path that does not reach the root starts with
 * "...". */
static char *join_reversed(char *out, const char *names, size_t length, bool partial)
{
	out = stpcpy(out, partial ? "..." : "");
	while (length) {
		const char *previous = memrchr(names, 0, length - 1);
		size_t start = previous ? (size_t)(previous + 1 - names) : 0;

		*out++ = '/';
		out = mempcpy(out, names + start, length - 1 - start);
		length = start;
	}
	return out;
}

bool event_from_record(const struct record *record, size_t size, struct record_texts *texts,
                       struct event *ret)
{
	const char *found[TEXTS] = {}, *in = record->text;
	char *out = texts->bytes;

	if (size > sizeof(*record) || size < offsetof(struct record, text) ||
	    (record->op >= OP_LIMIT && record->op != OP_FLOW) || record->verdict >= VERDICTS)
		return false;
	for (int text = 0; text < TEXTS; text++) {
		size_t length = record->length[text];

		if (length > size - (in - (const char *)record))
			return false;
		if (!length)
			continue;
		found[text] = out;
		if (text == TEXT_DETAIL)
			out = mempcpy(out, in, length);
		else
			out = join_reversed(out, in, length, record->partial & 1 << text);
		*out++ = 0;
		in += length;
	}
	*(char *)mempcpy(out, record->comm, sizeof(record->comm)) = 0;

	*ret = (struct event){
		.time = wall_clock(record->time),
		.op = record->op,
		.verdict = record->verdict,
		.rule = record->rule,
		.path = found[TEXT_PATH],
		.new_path = found[TEXT_OTHER_PATH],
		.detail = found[TEXT_DETAIL],
		.endpoint = record->endpoint,
		.has_endpoint = record->protocol || record->endpoint.address.high ||
	                        record->endpoint.address.low,
		.protocol = record->protocol,
		.target_pid = record->target_pid,
		.actor = {.pid = record->pid,
	                  .ppid = record->ppid,
	                  .uid = record->uid,
	                  .comm = record->pid ? out : NULL,
	                  .exe = found[TEXT_EXE],
	                  .cgroup = found[TEXT_CGROUP]},
	};
	return true;
}
