// SPDX-License-Identifier: GPL-2.0-only

#include "daemon/journal_reader.h"

#include <systemd/sd-journal.h>

#define FIELD "CORDON_JSON"

static int match(sd_journal *journal, const char *field, const char *value)
{
	_cleanup_free_ char *text = xformat("%s=%s", field, value);

	return sd_journal_add_match(journal, text, 0);
}

/* Anyone can forge fields with our names, but only journald sets those that start with _. */
static int match_daemon(sd_journal *journal, const char *daemon_cgroup)
{
	int r = match(journal, "_SYSTEMD_UNIT", "cordon.service");

	if (r < 0)
		return r;
	if (daemon_cgroup) {
		r = sd_journal_add_disjunction(journal);
		if (r < 0)
			return r;
		r = match(journal, "_SYSTEMD_CGROUP", daemon_cgroup);
		if (r < 0)
			return r;
	}
	r = sd_journal_add_conjunction(journal);
	if (r < 0)
		return r;
	return match(journal, "_UID", "0");
}

/* A `lost` event may stand for events with any verdict. */
static int match_verdict(sd_journal *journal, enum verdict verdict)
{
	int r = sd_journal_add_conjunction(journal);

	if (r < 0)
		return r;
	r = match(journal, "CORDON_VERDICT", verdict_names[verdict]);
	if (r < 0)
		return r;
	r = sd_journal_add_disjunction(journal);
	if (r < 0)
		return r;
	return match(journal, "CORDON_OP", op_names[OP_LOST]);
}

static int match_request(sd_journal *journal, const struct request *request, uid_t owner)
{
	_cleanup_free_ char *uid = xformat("%u", owner);
	int r = match(journal, "CORDON_V", "1");

	if (r >= 0 && owner)
		r = match(journal, "CORDON_OWNER", uid);
	if (r >= 0 && *request->id)
		r = match(journal, "CORDON_SANDBOX", request->id);
	return r < 0 || !request->query.verdict ? r
	                                        : match_verdict(journal, request->query.verdict);
}

/* Leaves the journal on the entry before the first that is wanted. */
static int seek(sd_journal *journal, const struct log_query *query)
{
	int r;

	if (!query->last)
		return sd_journal_seek_realtime_usec(journal, query->since);
	r = sd_journal_seek_tail(journal);
	if (r < 0)
		return r;
	r = sd_journal_previous_skip(journal, (uint64_t)query->last + 1);
	return r < 0 || (uint32_t)r > query->last ? r : sd_journal_seek_head(journal);
}

int journal_export(FILE *out, const struct request *request, uid_t owner, const char *daemon_cgroup)
{
	_cleanup_(sd_journal_closep) sd_journal *journal = NULL;
	int r = sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY | SD_JOURNAL_SYSTEM);

	if (r >= 0)
		r = match_daemon(journal, daemon_cgroup);
	if (r >= 0)
		r = match_request(journal, request, owner);
	if (r >= 0)
		r = seek(journal, &request->query);
	while (r >= 0 && !ferror(out)) {
		const void *data;
		size_t size;

		r = sd_journal_next(journal);
		if (r > 0 && sd_journal_get_data(journal, FIELD, &data, &size) >= 0)
			fprintf(out, "%.*s\n", (int)(size - sizeof(FIELD)),
			        (const char *)data + sizeof(FIELD));
		if (r)
			continue;
		fflush(out);
		if (!request->query.follow)
			break;
		r = sd_journal_wait(journal, UINT64_MAX);
	}
	return r < 0 ? log_error(r, "cannot read the journal: %m") : 0;
}
