// SPDX-License-Identifier: GPL-2.0-only

#include "tools/ranking/ranking.h"

#include "audit/log_line.h"
#include "base/text.h"
#include <inttypes.h>
#include <pwd.h>
#include <sys/param.h>

/* Past the first limit a new group has no target, and past the second nothing at all. */
#define BYTES_WITH_TARGETS (64 << 20)
#define BYTES_IN_ALL (96 << 20)
#define INDEX_ENTRY_BYTES 128

#define KEY_SEPARATOR '\xff' /* no UTF-8 has this byte */
#define KEY_TEXTS 8
#define OTHERS_IN_ROW 3

static void list_key_texts(struct log_fields *fields, const char **ret[KEY_TEXTS])
{
	const char **texts[KEY_TEXTS] = {&fields->policy, &fields->rule,     &fields->op,
	                                 &fields->path,   &fields->new_path, &fields->host,
	                                 &fields->addr,   &fields->detail};

	memcpy(ret, texts, sizeof(texts));
}

static void append_number(struct ranking *ranking, int64_t number)
{
	for (uint64_t rest = number + 1; rest; rest >>= 6)
		ranking->key.items[ranking->key.count++] = (char)('0' + (rest & 63));
	ranking->key.items[ranking->key.count++] = KEY_SEPARATOR;
}

/* Sets ranking->key, and returns the group that has it, or NULL. */
static struct refusal_group *find_group(struct ranking *ranking, struct log_fields *fields)
{
	const char **texts[KEY_TEXTS];
	json_t *position;

	list_key_texts(fields, texts);
	ranking->key.count = 0;
	for (int i = 0; i < KEY_TEXTS; i++) {
		size_t length = strlen(*texts[i]);

		vec_reserve(&ranking->key, ranking->key.count + length + 32);
		memcpy(ranking->key.items + ranking->key.count, *texts[i], length);
		ranking->key.count += length;
		ranking->key.items[ranking->key.count++] = KEY_SEPARATOR;
	}
	append_number(ranking, fields->uid);
	append_number(ranking, fields->port);
	ranking->key.items[ranking->key.count] = 0;
	position = json_object_get(ranking->index, ranking->key.items);
	return position ? ranking->groups.items[json_integer_value(position)] : NULL;
}

/* Adds the group whose key find_group() has just set. */
static struct refusal_group *add_group(struct ranking *ranking, const struct log_fields *fields)
{
	size_t size = sizeof(struct refusal_group) + ranking->key.count + strlen(fields->comm) + 1;
	struct refusal_group *group = xcalloc(1, size);
	char *out = (char *)(group + 1);
	const char **texts[KEY_TEXTS];

	group->fields = *fields;
	group->fields.time = group->fields.sandbox = group->fields.verdict = group->fields.cgroup =
		"";
	list_key_texts(&group->fields, texts);
	for (int i = 0; i < KEY_TEXTS; i++) {
		const char *text = TAKE_AS(*texts[i], out);

		out = stpcpy(out, text) + 1;
	}
	group->fields.comm = memcpy(out, fields->comm, strlen(fields->comm) + 1);
	ranking->index = ranking->index ?: must(json_object());
	json_object_set_new_nocheck(ranking->index, ranking->key.items,
	                            must(json_integer((json_int_t)ranking->groups.count)));
	ranking->bytes += size + ranking->key.count + INDEX_ENTRY_BYTES;
	return vec_push(&ranking->groups, group);
}

void ranking_add(struct ranking *ranking, const struct log_fields *event, uint64_t time)
{
	uint64_t count = log_fields_count(event);
	struct refusal_group *group;
	struct log_fields fields;

	if (streq(event->op, op_names[OP_LOST]))
		ranking->lost += count;
	if (streq(event->verdict, verdict_names[VERDICT_DENY]))
		ranking->denied += count;
	else if (streq(event->verdict, verdict_names[VERDICT_WOULD_DENY]))
		ranking->would_deny += count;
	else
		return;
	ranking->first =
		ranking->first && time ? MIN(ranking->first, time) : MAX(ranking->first, time);
	ranking->last = MAX(ranking->last, time);

	/* A name's addresses come and go. They matter only where it was an address that was
	 * refused. */
	fields = *event;
	if (*fields.host && !streq(fields.rule, "builtin:address"))
		fields.addr = "";
	if (*fields.path || *fields.host || *fields.addr)
		fields.detail = "";
	group = find_group(ranking, &fields);
	if (!group && ranking->bytes > BYTES_WITH_TARGETS) {
		fields.path = fields.new_path = fields.host = fields.addr = fields.comm = "";
		fields.detail = "too many targets to tell apart";
		fields.port = -1;
		ranking->untargeted += count;
		group = find_group(ranking, &fields);
	}
	if (!group && ranking->bytes > BYTES_IN_ALL) {
		fields.policy = fields.rule = fields.op = "";
		fields.uid = -1;
		group = find_group(ranking, &fields);
	}
	group = group ?: add_group(ranking, &fields);
	group->count += count;
}

void ranking_clear(struct ranking *ranking)
{
	for_each(group, &ranking->groups)
		free(*group);
	free(ranking->groups.items);
	free(ranking->key.items);
	json_decref(ranking->index);
	*ranking = (struct ranking){};
}

char *refusal_group_target(const struct refusal_group *group)
{
	const struct log_fields *fields = &group->fields;
	bool bracketed = !*fields->host && strchr(fields->addr, ':');
	char port[32] = "";

	if (!*fields->path && !*fields->host && !*fields->addr)
		return *fields->detail ? xformat("%s (%s)", fields->op, fields->detail)
		                       : xstrdup(fields->op);
	if (fields->port >= 0)
		snprintf(port, sizeof(port), ":%" PRId64, fields->port);
	return xformat("%s %s%s%s%s%s%s%s", fields->op, bracketed ? "[" : "",
	               *fields->host ? fields->host : fields->addr, bracketed ? "]" : "", port,
	               fields->path, *fields->new_path ? " to " : "", fields->new_path);
}

enum column {
	COLUMN_RULE,
	COLUMN_USER,
	COLUMN_TARGET,
	COLUMNS,
};

static const struct {
	const char *one, *many, *heading;
} column_names[COLUMNS] = {
	{.one = "rule", .many = "rules", .heading = "RULE"},
	{.one = "user", .many = "users", .heading = "USER"},
	{.one = "target", .many = "targets", .heading = "TARGET"},
};

/* A group, as the text in each column. */
struct cells {
	char *texts[COLUMNS];
	uint64_t count;
};

/* The adjacent cells that have the same text in one column. */
struct ranked_row {
	struct cells *cells;
	size_t length;
	const char *text;
	uint64_t count;
};

typedef VEC(struct ranked_row) rows;

static int compare_cells(const void *a, const void *b, void *column)
{
	return strcmp(((const struct cells *)a)->texts[*(int *)column],
	              ((const struct cells *)b)->texts[*(int *)column]);
}

static int compare_rows(const void *first, const void *second)
{
	const struct ranked_row *a = first, *b = second;

	return a->count != b->count ? COMPARE(b->count, a->count) : strcmp(a->text, b->text);
}

/* Sorts the cells by a column, and returns their rows with the highest count first. */
static rows rank(struct cells *cells, size_t length, int column)
{
	rows ranked = {};

	qsort_r(cells, length, sizeof(*cells), compare_cells, &column);
	for (struct cells *each = cells; each < cells + length; each++) {
		if (each == cells || !streq(each[-1].texts[column], each->texts[column]))
			vec_push(&ranked, {.cells = each, .text = each->texts[column]});
		ranked.items[ranked.count - 1].length++;
		ranked.items[ranked.count - 1].count += each->count;
	}
	vec_sort(&ranked, compare_rows);
	return ranked;
}

static json_t *row_json(const struct ranked_row *row, int column)
{
	json_t *object = must(json_pack("{ss sI}", column_names[column].one, row->text, "count",
	                                (json_int_t)row->count));

	for (int other = 0; other < COLUMNS; other++) {
		rows ranked = other == column ? (rows){} : rank(row->cells, row->length, other);
		json_t *values = must(json_array());

		for (size_t i = 0; i < ranked.count && i < OTHERS_IN_ROW; i++)
			json_array_append_new(values, must(json_string(ranked.items[i].text)));
		if (other == column)
			json_decref(values);
		else
			json_object_set_new(
				object, column_names[other].many,
				must(json_pack("{sI so}", "distinct", (json_int_t)ranked.count,
			                       "top", values)));
		free(ranked.items);
	}
	return object;
}

/* `names` caches the look-ups, each of which may ask a directory service. */
static char *name_of_user(json_t *names, int64_t uid)
{
	_cleanup_free_ char *number = uid < 0 ? xstrdup("-") : xformat("%" PRId64, uid);

	if (!json_object_get(names, number)) {
		const struct passwd *entry = uid < 0 || uid >= UINT32_MAX ? NULL : getpwuid(uid);
		_cleanup_free_ char *name = text_utf8(entry ? entry->pw_name : number);

		json_object_set_new(names, number, must(json_string(name)));
	}
	return xstrdup(log_field_text(names, number));
}

static void set_time(json_t *object, const char *key, uint64_t microseconds)
{
	_cleanup_free_ char *text = event_time(
		&(struct timespec){.tv_sec = (time_t)(microseconds / MICROSECONDS),
	                           .tv_nsec = (long)(microseconds % MICROSECONDS * 1000)});

	json_set_bytes(object, key, microseconds ? text : NULL);
}

json_t *ranking_json(const struct ranking *ranking, size_t most)
{
	json_t *object =
		must(json_pack("{sI sI sI}", "deny", (json_int_t)ranking->denied, "would-deny",
	                       (json_int_t)ranking->would_deny, "lost", (json_int_t)ranking->lost));
	size_t length = ranking->groups.count;
	_cleanup_free_ struct cells *cells = xcalloc(length + 1, sizeof(*cells));
	json_auto_t *names = must(json_object());

	set_time(object, "first", ranking->first);
	set_time(object, "last", ranking->last);
	for (size_t i = 0; i < length; i++) {
		const struct refusal_group *group = ranking->groups.items[i];

		cells[i] =
			(struct cells){.texts[COLUMN_RULE] = xstrdup(
					       *group->fields.rule ? group->fields.rule : "-"),
		                       .texts[COLUMN_USER] = name_of_user(names, group->fields.uid),
		                       .texts[COLUMN_TARGET] = refusal_group_target(group),
		                       .count = group->count};
	}
	for (int column = 0; column < COLUMNS; column++) {
		rows ranked = rank(cells, length, column);
		json_t *array = must(json_array());

		for (size_t i = 0; i < ranked.count && i < most; i++)
			json_array_append_new(array, row_json(&ranked.items[i], column));
		json_object_set_new(object, column_names[column].many,
		                    must(json_pack("{sI so}", "distinct", (json_int_t)ranked.count,
		                                   "top", array)));
		free(ranked.items);
	}
	for (size_t i = 0; i < length; i++)
		for (int column = 0; column < COLUMNS; column++)
			free(cells[i].texts[column]);
	return object;
}

static long long integer_of(json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static void print_text(FILE *out, int width, json_t *text)
{
	_cleanup_free_ char *printable = text_printable(json_string_value(text));

	fprintf(out, "%-*s", width, printable);
}

/* Prints the values of another column in a row, as in "alice, bob +3". */
static void print_others(FILE *out, json_t *row, enum column column, size_t most)
{
	json_t *others = json_object_get(row, column_names[column].many),
	       *top = json_object_get(others, "top");
	size_t shown = MIN(most, json_array_size(top));

	fputs(column == COLUMN_USER ? "  by " : column == COLUMN_RULE ? "  under " : "  on ", out);
	for (size_t i = 0; i < shown; i++) {
		fputs(i ? ", " : "", out);
		print_text(out, 0, json_array_get(top, i));
	}
	if (integer_of(others, "distinct") > (long long)shown)
		fprintf(out, " +%lld", integer_of(others, "distinct") - (long long)shown);
}

static void print_table(FILE *out, json_t *table, enum column column)
{
	json_t *top = json_object_get(table, "top"), *row;
	size_t i, width = 0;

	json_array_foreach(top, i, row)
		width = MAX(width, strlen(log_field_text(row, column_names[column].one)));
	fprintf(out, "\n%9s  %s\n", "REFUSALS", column_names[column].heading);
	json_array_foreach(top, i, row) {
		fprintf(out, "%9lld  ", integer_of(row, "count"));
		print_text(out, (int)MIN(width, 48),
		           json_object_get(row, column_names[column].one));
		if (column != COLUMN_USER)
			print_others(out, row, COLUMN_USER, OTHERS_IN_ROW);
		print_others(out, row, column == COLUMN_TARGET ? COLUMN_RULE : COLUMN_TARGET, 1);
		fputc('\n', out);
	}
	if (integer_of(table, "distinct") > (long long)json_array_size(top))
		fprintf(out, "%9s  and %lld more\n", "",
		        integer_of(table, "distinct") - (long long)json_array_size(top));
}

void ranking_print(json_t *ranking, FILE *out)
{
	fprintf(out, "%lld deny and %lld would-deny", integer_of(ranking, "deny"),
	        integer_of(ranking, "would-deny"));
	if (json_object_get(ranking, "first"))
		fprintf(out, ", from %.16sZ to %.16sZ", log_field_text(ranking, "first"),
		        log_field_text(ranking, "last"));
	if (integer_of(ranking, "lost"))
		fprintf(out, "; %lld more events were lost", integer_of(ranking, "lost"));
	fputs(".\n", out);
	for (int column = 0; column < COLUMNS; column++) {
		json_t *table = json_object_get(ranking, column_names[column].many);

		if (integer_of(table, "distinct"))
			print_table(out, table, column);
	}
}
