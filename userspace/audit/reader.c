// SPDX-License-Identifier: GPL-2.0-only

#include "audit/reader.h"

#include "base/text_file.h"

#define CHUNK (64 << 10)
#define EVENT_START "{\"v\":"
#define MORE 0

static int read_chunk(struct log_reader *reader, char **error)
{
	ssize_t got;

	vec_reserve(&reader->bytes, reader->bytes.count + CHUNK);
	got = TEMP_FAILURE_RETRY(
		read(reader->fd, reader->bytes.items + reader->bytes.count, CHUNK));
	if (got < 0)
		return fail(error, errno, "cannot read %s: %m", reader->label);
	reader->bytes.count += got;
	reader->ended = !got;
	return 0;
}

/* Drops the text that has been taken, and adds some more. It always ends with a NUL. */
static int refill(struct log_reader *reader, char **error)
{
	size_t kept = reader->text.count - reader->taken;
	ssize_t added;
	int r;

	do
		r = read_chunk(reader, error);
	while (!r && !reader->started && !reader->ended &&
	       reader->bytes.count < TEXT_FILE_MAGIC_SIZE);
	if (!r && !TAKE_AS(reader->started, true))
		r = text_file_identify(reader->label, reader->bytes.items, reader->bytes.count,
		                       &reader->encoding, error);
	if (r < 0)
		return r;

	vec_reserve(&reader->text, kept + 2 * reader->bytes.count + 1);
	memmove(reader->text.items, reader->text.items + TAKE_AS(reader->taken, 0), kept);
	added = text_file_convert(reader->label, reader->encoding, reader->bytes.items,
	                          &reader->bytes.count, reader->text.items + kept, error);
	reader->text.count = kept + (added < 0 ? 0 : added);
	reader->text.items[reader->text.count] = 0;
	return added < 0 ? (int)added : 0;
}

static void take(struct log_reader *reader, size_t length)
{
	for (; length; length--) {
		char byte = reader->text.items[reader->taken++];

		reader->lines += byte == '\r' || (byte == '\n' && !reader->after_return);
		reader->after_return = byte == '\r';
	}
}

/* Skips what lies between objects. A crash, or logrotate's copytruncate, leaves runs of NULs. */
static void skip_filler(struct log_reader *reader)
{
	while (reader->taken < reader->text.count) {
		const char *text = reader->text.items + reader->taken;

		reader->skips_line &= *text != '\r' && *text != '\n';
		if (reader->skips_line || strchr(" \t\r\n[,]", *text))
			take(reader, 1);
		else if (startswith(text, UTF8_BOM))
			take(reader, strlen(UTF8_BOM));
		else
			break;
	}
}

/* Whether an invalid line is an object that was cut short, as opposed to other text. */
static bool is_torn(const char *text, size_t length)
{
	json_error_t problem;

	if (text[0] != '{' || (length > 1 && text[1] != '"'))
		return false;
	if (text[length - 1] != '}')
		return true;
	json_decref(json_loadb(text, length, 0, &problem));
	return json_error_code(&problem) == json_error_premature_end_of_input;
}

/*
 * Returns the length of an invalid item. Another run may have appended an event on the same line.
 */
static size_t fragment_length(const char *text)
{
	size_t length = 1;

	while (!strchr("\r\n", text[length]) &&
	       !(text[0] == '{' && text[length] == '{' && startswith(text + length, EVENT_START)))
		length++;
	return length;
}

/* Consumes one item, and returns its type. Returns MORE if further input could change that. */
static int take_item(struct log_reader *reader)
{
	const char *text = reader->text.items + reader->taken;
	size_t size = reader->text.count - reader->taken, stop, length;

	reader->scanned =
		reader->scans ? log_fields_scan(text, reader->scanned_texts, &reader->fields) : 0;
	if (reader->scanned) {
		reader->taken += reader->scanned;
		reader->after_return = false;
		return LOG_OBJECT;
	}
	reader->object = json_loadb(text, size, JSON_DISABLE_EOF_CHECK, &reader->problem);
	stop = reader->problem.position;
	if (reader->object) {
		log_fields_from_json(reader->object, &reader->fields);
		take(reader, stop);
		return LOG_OBJECT;
	}
	length = fragment_length(text);
	/* The parser stops before a character that is not whole. */
	if (!reader->ended && (length == size || stop + sizeof(uint32_t) > size))
		return MORE;
	take(reader, length);
	return is_torn(text, length) ? LOG_TORN : LOG_FOREIGN;
}

int log_reader_next(struct log_reader *reader, char **error)
{
	json_decref(TAKE_PTR(reader->object));
	for (;;) {
		int r;

		skip_filler(reader);
		reader->line = reader->lines + 1;
		r = reader->taken < reader->text.count ? take_item(reader) : MORE;
		if (r >= LOG_TORN &&
		    json_error_code(&reader->problem) == json_error_stack_overflow) {
			reader->skips_line = true;
			return fail(error, E2BIG,
			            "%s:%zu: nested more than %d deep, which is the limit",
			            reader->label, reader->line, JSON_PARSER_MAX_DEPTH);
		}
		if (r != MORE || reader->ended)
			return r;
		if (reader->text.count - reader->taken > MAX_EVENT_SIZE) {
			reader->skips_line = true;
			return fail(error, E2BIG,
			            "%s:%zu: an event is longer than 1 MiB, which is the limit",
			            reader->label, reader->line);
		}
		r = refill(reader, error);
		if (r < 0)
			return r;
	}
}

json_t *log_reader_object(struct log_reader *reader)
{
	if (!reader->object)
		reader->object =
			must(json_loadb(reader->text.items + reader->taken - reader->scanned,
		                        reader->scanned, 0, NULL));
	return reader->object;
}

void log_reader_clear(struct log_reader *reader)
{
	json_decref(reader->object);
	free(reader->bytes.items);
	free(reader->text.items);
}
