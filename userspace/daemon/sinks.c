// SPDX-License-Identifier: GPL-2.0-only

#include "daemon/sinks.h"

#include "backend/bpf/instance_record.h"
#include "base/file.h"
#include "base/process.h"
#include "daemon/journal.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#define CHECKPOINT RULE_NAMES_DIRECTORY "/ledger-2"
_Static_assert(ABI_VERSION == 2, "the checkpoint's file is named after the version");

/* Each user may log this much to each sink. A line counts as its JSON, whatever the sink adds. */
#define BYTES_PER_MS 32
#define BURST_BYTES 16000000

static int open_file(struct sinks *sinks)
{
	_cleanup_close_ int fd = open(
		sinks->path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0600);

	if (fd < 0)
		return last_error();
	closep(&sinks->file.fd);
	sinks->file.torn = log_file_is_torn(fd);
	sinks->file.fd = TAKE_FD(fd);
	return 0;
}

void sinks_reopen_if_rotated(struct sinks *sinks)
{
	struct stat named, open;

	sinks->reopen_error = 0;
	if (sinks->path && (stat(sinks->path, &named) < 0 || fstat(sinks->file.fd, &open) < 0 ||
	                    named.st_ino != open.st_ino || named.st_dev != open.st_dev))
		sinks->reopen_error = open_file(sinks);
}

bool sinks_have(const struct sinks *sinks, enum sink sink)
{
	return sink == SINK_FILE ? !!sinks->path : sinks->journal >= 0;
}

static void finish_pending_write(struct checkpoint *checkpoint, bool done)
{
	if (done)
		__atomic_store_n(&checkpoint->counters[checkpoint->pending_write.slot % SLOTS]
		                          .written[checkpoint->pending_write.sink % SINKS],
		                 checkpoint->pending_write.written, __ATOMIC_SEQ_CST);
	__atomic_store_n(&checkpoint->pending_write.active, false, __ATOMIC_SEQ_CST);
}

static int open_checkpoint(struct sinks *sinks)
{
	_cleanup_close_ int fd = open(CHECKPOINT, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	struct checkpoint *checkpoint = MAP_FAILED;

	if (fd >= 0 && !(errno = posix_fallocate(fd, 0, sizeof(*checkpoint))))
		checkpoint =
			mmap(NULL, sizeof(*checkpoint), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (checkpoint == MAP_FAILED || madvise(checkpoint, sizeof(*checkpoint), MADV_DONTFORK) < 0)
		return log_error(errno, "cannot open " CHECKPOINT ": %m");
	if (checkpoint->pending_write.active)
		finish_pending_write(checkpoint,
		                     checkpoint->pending_write.sink == SINK_JOURNAL
		                             ? checkpoint->pending_write.message.msg_len > 0
		                             : lseek(sinks->file.fd, 0, SEEK_END) >
		                                               checkpoint->pending_write.size &&
		                                       !sinks->file.torn);
	/* A sink that the last daemon did not have starts with no events missing. */
	for (int sink = 0; sink < SINKS; sink++) {
		for (struct slot_counters *each = checkpoint->counters;
		     !checkpoint->was_enabled[sink] && each < checkpoint->counters + SLOTS; each++)
			each->written[sink] = (each->progress >> 32) + each->lost;
		checkpoint->was_enabled[sink] = sinks_have(sinks, sink);
	}
	sinks->checkpoint = checkpoint;
	return 0;
}

int sinks_open(struct sinks *sinks, const char *audit_file)
{
	_cleanup_free_ char *directory = getcwd(NULL, 0);
	int r;

	*sinks = (struct sinks){.path = audit_file ? path_absolute(directory ?: "/", audit_file)
	                                           : NULL,
	                        .file.fd = -EBADF,
	                        .journal = journal_connect()};
	if (sinks->journal < 0 && sinks->journal != -ENOENT)
		return log_error(sinks->journal, "cannot connect to the journal: %m");
	r = sinks->path ? open_file(sinks) : 0;
	if (r < 0)
		return log_error(r, "cannot open %s: %m", sinks->path);
	if (!sinks->path && sinks->journal < 0)
		log_notice("this host has no journal, so without --audit FILE no event is kept");
	return open_checkpoint(sinks);
}

/* Returns the user's token bucket. One that is full again may be reused for another user. */
static struct rate_limit *find_rate_limit(struct sink_state *sink, uid_t uid, uint64_t now)
{
	struct rate_limit *found = NULL;

	for_each(rate_limit, &sink->rate_limits)
		if (rate_limit->uid == uid || (!found && rate_limit->used_until <= now))
			found = rate_limit;
	if (!found) {
		vec_push(&sink->rate_limits, {});
		found = &sink->rate_limits.items[sink->rate_limits.count - 1];
	}
	*found = (struct rate_limit){.uid = uid, .used_until = MAX(found->used_until, now)};
	return found;
}

static int to_journal(struct sinks *sinks, json_t *object, uid_t owner)
{
	return journal_send(sinks->journal, object, owner,
	                    sinks->states[SINK_JOURNAL].error == -EAGAIN,
	                    &sinks->checkpoint->pending_write.message);
}

static int to_file(struct sinks *sinks, json_t *object, uint64_t events)
{
	return log_file_deliver(object, events, &sinks->file) ? 0 : -sinks->file.error;
}

static int write_line(struct sinks *sinks, const struct delivery *delivery, json_t *object,
                      uint64_t events)
{
	struct checkpoint *checkpoint = sinks->checkpoint;
	int r;

	assert(delivery->slot < SLOTS && delivery->sink < SINKS);
	checkpoint->pending_write.slot = delivery->slot;
	checkpoint->pending_write.sink = delivery->sink;
	checkpoint->pending_write.written =
		checkpoint->counters[delivery->slot].written[delivery->sink] + events;
	checkpoint->pending_write.size =
		delivery->sink == SINK_FILE ? lseek(sinks->file.fd, 0, SEEK_END) : 0;
	checkpoint->pending_write.message.msg_len = 0;
	__atomic_store_n(&checkpoint->pending_write.active, true, __ATOMIC_SEQ_CST);
	r = delivery->sink == SINK_FILE ? to_file(sinks, object, events)
	                                : to_journal(sinks, object, delivery->owner);
	finish_pending_write(checkpoint, r >= 0);
	return r;
}

bool sinks_deliver(struct sinks *sinks, const struct delivery *delivery, json_t *object,
                   uint64_t events)
{
	struct sink_state *sink = &sinks->states[delivery->sink];
	uint64_t now = monotonic_now() * BYTES_PER_MS;
	struct rate_limit *limit =
		delivery->is_limited ? find_rate_limit(sink, delivery->owner, now) : NULL;
	/* The events in a `lost` line have been counted already, and it is tried again. */
	uint64_t at_stake = delivery->is_lost ? 0 : events;

	if (limit && limit->used_until >= now + BURST_BYTES) {
		sink->over_quota += at_stake;
		return false;
	}
	sink->error = write_line(sinks, delivery, object, events);
	if (sink->error < 0) {
		sink->failed += at_stake;
		return false;
	}
	if (limit)
		limit->used_until +=
			json_dumpb(object, NULL, 0, JSON_COMPACT | JSON_ENSURE_ASCII) + 1;
	return true;
}
