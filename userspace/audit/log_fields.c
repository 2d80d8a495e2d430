// SPDX-License-Identifier: GPL-2.0-only

#include "audit/log_fields.h"

#include <ctype.h>

#define MAX_DIGITS 15 /* such a number is exact as a double too */
#define MAX_NUMBER 1e15

/* clang-format off */
#define FIELD(member, number) \
	{.name = #member, .length = sizeof(#member) - 1, .offset = offsetof(struct log_fields, member), .is_number = (number)}

static const struct known_field {
	const char *name;
	size_t length, offset;
	bool is_number;
} known_fields[] = {
	FIELD(time, false), FIELD(sandbox, false), FIELD(policy, false), FIELD(verdict, false),
	FIELD(op, false), FIELD(path, false), FIELD(new_path, false), FIELD(host, false),
	FIELD(addr, false), FIELD(detail, false), FIELD(rule, false), FIELD(comm, false),
	FIELD(cgroup, false), FIELD(uid, true), FIELD(port, true), FIELD(count, true),
};
/* clang-format on */

/* Stores whichever of the two values has the field's type. */
static void set_field(struct log_fields *fields, const struct known_field *field, const char *text,
                      int64_t number)
{
	if (field->is_number)
		memcpy((char *)fields + field->offset, &number, sizeof(number));
	else
		memcpy((char *)fields + field->offset, &text, sizeof(text));
}

void log_fields_from_json(json_t *event, struct log_fields *ret)
{
	for (size_t i = 0; i < ELEMENTS(known_fields); i++) {
		json_t *value = json_object_get(event, known_fields[i].name);
		double number = json_is_number(value) ? json_number_value(value) : -1;

		set_field(ret, &known_fields[i], json_string_value(value) ?: "",
		          number >= 0 && number < MAX_NUMBER ? (int64_t)number : -1);
	}
}

static const struct known_field *find_field(const char *name, size_t length)
{
	for (const struct known_field *field = known_fields;
	     field < known_fields + ELEMENTS(known_fields); field++)
		if (field->length == length && field->name[0] == name[0] &&
		    !memcmp(field->name, name, length))
			return field;
	return NULL;
}

/* Returns the closing quote of the plain string whose opening quote is at `text`, or NULL. */
static const char *end_of_string(const char *text)
{
	static const bool is_plain[256] = {
		[' ' ... '!'] = true, ['#' ... '['] = true, [']' ... '~'] = true};

	if (*text != '"')
		return NULL;
	while (is_plain[(unsigned char)*++text])
		;
	return *text == '"' ? text : NULL;
}

/* Returns what follows a whole number, or NULL. */
static const char *scan_number(const char *text, int64_t *ret)
{
	const char *end = text;

	for (*ret = 0; *end >= '0' && *end <= '9' && end - text < MAX_DIGITS; end++)
		*ret = *ret * 10 + (*end - '0');
	return end == text || (*text == '0' && end > text + 1) ? NULL : end;
}

size_t log_fields_scan(const char *text, char buffer[MAX_SCANNED_EVENT], struct log_fields *ret)
{
	const char *at = text;
	char *out = buffer;

	if (*at != '{')
		return 0;
	for (size_t i = 0; i < ELEMENTS(known_fields); i++)
		set_field(ret, &known_fields[i], "", -1);
	do {
		const char *key = at + 2, *end = end_of_string(at + 1), *value = "";
		const struct known_field *field;
		int64_t number = -1;

		if (!end || end[1] != ':')
			return 0;
		field = find_field(key, end - key);
		at = end + 2;
		end = *at == '"' ? end_of_string(at) : scan_number(at, &number);
		if (!end || end - text >= MAX_SCANNED_EVENT)
			return 0;
		if (field && *at == '"') {
			value = out;
			out = mempcpy(out, at + 1, end - at - 1);
			*out++ = 0;
		}
		if (field)
			set_field(ret, field, value, number);
		at = end + (*at == '"');
	} while (*at == ',');
	return *at == '}' ? at + 1 - text : 0;
}

/* Parses the "SS.ffffffZ" that ends each time which cordon writes. */
static bool parse_seconds(const char *text, uint64_t *ret)
{
	static const char form[] = "00.000000Z";
	uint64_t microseconds = 0;

	for (size_t i = 0; i < sizeof(form); i++) {
		if (form[i] == '0' ? !isdigit((unsigned char)text[i]) : text[i] != form[i])
			return false;
		if (form[i] == '0')
			microseconds = microseconds * 10 + (text[i] - '0');
	}
	*ret = microseconds;
	return microseconds < 60 * MICROSECONDS;
}

bool log_clock_parse(struct log_clock *clock, const char *text, uint64_t *ret)
{
	size_t length = sizeof(clock->minute) - 1;
	uint64_t in_minute;

	if (strnlen(text, length) < length || text[length - 1] != ':' ||
	    !parse_seconds(text + length, &in_minute))
		return event_time_parse(text, ret);
	if (memcmp(clock->minute, text, length) == 0) {
		*ret = clock->microseconds + in_minute;
		return true;
	}
	if (!event_time_parse(text, ret))
		return false;
	if (*ret >= 60 * MICROSECONDS) {
		memcpy(clock->minute, text, length);
		clock->microseconds = *ret - in_minute;
	}
	return true;
}

char *cgroup_unit(const char *cgroup)
{
	_cleanup_free_ char *copy = xstrdup(cgroup);
	const char *unit = NULL, *slice = NULL, *name;

	for (char *rest = copy; (name = strsep(&rest, "/"));)
		if (endswith(name, ".service") || endswith(name, ".scope"))
			unit = name;
		else if (endswith(name, ".slice"))
			slice = name;
	return unit ? xstrdup(unit) : slice ? xstrdup(slice) : NULL;
}

bool cgroup_is_in_unit(const char *cgroup, const char *unit)
{
	for (const char *slash = strchr(cgroup, '/'); slash; slash = strchr(slash + 1, '/')) {
		const char *rest = startswith(slash + 1, unit);

		if (rest)
			rest = startswith(rest, ".service") ?: rest;
		if (rest && (!*rest || *rest == '/'))
			return true;
	}
	return false;
}
