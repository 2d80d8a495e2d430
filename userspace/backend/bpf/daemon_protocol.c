// SPDX-License-Identifier: GPL-2.0-only

#include "backend/bpf/daemon_protocol.h"

#include "base/file.h"
#include "base/process.h"

/* These are the released layouts. Later members lie where those clients sent 0. */
#define ASSERT_OFFSET(type, member, offset)                                                        \
	_Static_assert(offsetof(struct type, member) == (offset), #member " has moved")
ASSERT_OFFSET(request, verb, 4);
ASSERT_OFFSET(request, id, 8);
ASSERT_OFFSET(request, uid, 264);
ASSERT_OFFSET(request, gid, 268);
ASSERT_OFFSET(request, mode, 272);
ASSERT_OFFSET(request, listen, 273);
ASSERT_OFFSET(request, ephemeral, 274);
ASSERT_OFFSET(request, force, 275);
ASSERT_OFFSET(request, for_floor, 276);
ASSERT_OFFSET(request, limits, 280);
ASSERT_OFFSET(request, layout, 312);
ASSERT_OFFSET(request, rows, 332);
ASSERT_OFFSET(request, op, 336);
ASSERT_OFFSET(request, status, 340);
ASSERT_OFFSET(request, path, 344);
ASSERT_OFFSET(request, detail, 1368);
ASSERT_OFFSET(request, query, 2392);
ASSERT_OFFSET(request, io_limits, 2392);
ASSERT_OFFSET(message, error, 4);
ASSERT_OFFSET(message, value, 8);
ASSERT_OFFSET(message, text, 16);
_Static_assert(sizeof(struct request) == 2408, "a request has changed its size");
_Static_assert(sizeof(struct message) == 4112, "a message has changed its size");
_Static_assert(sizeof(struct record) == 3800, "a record has changed its size");
_Static_assert(sizeof(struct proxy_report) == 2280, "a report has changed its size");

size_t message_size(const struct message *message)
{
	size_t head = offsetof(struct message, text);

	if (message->kind == MESSAGE_REPLY)
		return head + strlen(message->text) + 1;
	if (message->kind == MESSAGE_RECORD)
		return head + message->record_size;
	return head + (message->kind == MESSAGE_REPORT ? sizeof(message->report) : 0);
}

void message_decode(const struct message *message, void *decoder)
{
	if (message->kind == MESSAGE_RECORD)
		decoder_take_record(decoder, &message->record, message->record_size);
	else if (message->kind == MESSAGE_REPORT)
		decoder_take_report(decoder, &message->report);
	else if (message->kind == MESSAGE_LOST)
		decoder_count_lost(decoder, message->lost);
}

#define IS_TERMINATED(text) memchr(text, 0, sizeof(text))

static bool has_its_descriptors(enum verb verb, size_t fds)
{
	if (verb == VERB_START)
		return fds >= FD_LISTENERS && fds <= FD_LISTENERS + MAX_LISTENERS;
	return fds == (verb == VERB_RESUME                           ? 3
	               : verb == VERB_UPDATE || verb == VERB_EXPLAIN ? 2
	                                                             : 1);
}

const char *request_check(const struct request *request, size_t size, size_t fds)
{
	if (size < sizeof(request->version) || request->version != DAEMON_PROTOCOL_VERSION)
		return "the daemon speaks another protocol; after an upgrade, restart it";
	if (size != sizeof(*request))
		return "the request has the wrong size";
	if (request->verb >= VERBS)
		return "the request is of no known kind";
	if (!has_its_descriptors(request->verb, fds))
		return "the request has the wrong number of descriptors";
	if (!IS_TERMINATED(request->id) || !IS_TERMINATED(request->path) ||
	    !IS_TERMINATED(request->detail))
		return "a text in the request has no end";
	if ((request->verb == VERB_EMIT ? request->isolation >= ISOLATIONS
	                                : request->mode >= MODES) ||
	    request->for_floor.isolation >= ISOLATIONS || request->listen > LISTEN_ANY ||
	    request->ephemeral > 1 || request->query.verdict >= VERDICTS ||
	    request->limits.cpu_percent > UINT32_MAX || request->uid == UINT32_MAX ||
	    request->gid == UINT32_MAX)
		return "a value in the request is out of range";
	if (request->verb == VERB_EMIT && request->op != OP_START && request->op != OP_GRANT &&
	    request->op != OP_LIMIT)
		return "a client cannot report that kind of event";
	return NULL;
}

void request_set_limits(struct request *request, const struct limits *limits)
{
	request->limits.milliseconds = limits->milliseconds;
	request->limits.memory = limits->memory;
	request->limits.cpu_percent = limits->cpu_percent;
	request->limits.pids = limits->pids;
	request->io_limits.io = limits->io;
	request->io_limits.iops = limits->iops;
}

struct limits request_limits(const struct request *request)
{
	return (struct limits){.milliseconds = request->limits.milliseconds,
	                       .memory = request->limits.memory,
	                       .cpu_percent = request->limits.cpu_percent,
	                       .pids = request->limits.pids,
	                       .io = request->io_limits.io,
	                       .iops = request->io_limits.iops};
}

/*
 * The pidfd and SCM_CREDENTIALS had the same pid when the message was sent, so they are one
 * process.
 */
int sender_identify(const struct ancillary_data *ancillary, char **ret_cgroup)
{
	if (!ancillary->count || process_id(ancillary->fds[FD_SENDER]) != ancillary->sender.pid)
		return -ESRCH;
	return process_cgroup(ancillary->fds[FD_SENDER], ret_cgroup);
}

int policy_blob_pack(const struct ruleset *ruleset, struct request *request)
{
	_cleanup_(rule_names_clear) struct rule_names rule_names = {};
	size_t size = ruleset->tables.count * sizeof(union row);
	_cleanup_free_ char *bytes = NULL;

	rule_names_make(ruleset, "", &rule_names);
	bytes = xcalloc(size + rule_names.size, 1);
	memcpy(mempcpy(bytes, ruleset->tables.rows, size), rule_names.bytes, rule_names.size);
	request->layout = ruleset->tables.layout;
	request->rows = ruleset->tables.count;
	return memfd_with(bytes, size + rule_names.size);
}

/*
 * The verifier keeps the hooks within the rows, and a look-up that goes astray refuses. So this
 * checks only what could make a look-up slow.
 */
static const char *check_tables(const struct tables *tables)
{
	const struct layout *layout = &tables->layout;

	if (layout->root[AUTOMATON_ROOTED] >= tables->count ||
	    layout->root[AUTOMATON_ANY_DEPTH] >= tables->count ||
	    layout->abstract_root >= tables->count || layout->first_range <= LAYOUT_ROW ||
	    (uint64_t)layout->first_range + layout->ranges != tables->count ||
	    layout->ranges > MAX_RANGES)
		return "the tables do not match their layout";
	for (uint32_t row = layout->first_range; row < tables->count; row++) {
		const struct range *range = &tables->rows[row].range;

		if (range->kind >= RANGE_KINDS || range->outer >= row ||
		    (range->outer && range->outer < layout->first_range))
			return "the tables' ranges do not nest";
	}
	return NULL;
}

const char *policy_blob_parse(const struct request *request, const char *bytes, size_t size,
                              struct policy_blob *out)
{
	size_t row_bytes = (size_t)request->rows * sizeof(union row);

	*out = (struct policy_blob){};
	if (size > MAX_POLICY_BLOB || row_bytes >= size)
		return "the tables have the wrong size";
	out->tables = (struct tables){.layout = request->layout,
	                              .rows = memcpy(xcalloc(row_bytes, 1), bytes, row_bytes),
	                              .count = request->rows};
	if (rule_names_parse(
		    memcpy(xcalloc(size - row_bytes, 1), bytes + row_bytes, size - row_bytes),
		    size - row_bytes, &out->rule_names) < 0)
		return "the rules' names are malformed";
	return check_tables(&out->tables);
}

void policy_blob_clear(struct policy_blob *blob)
{
	free(blob->tables.rows);
	rule_names_clear(&blob->rule_names);
}
