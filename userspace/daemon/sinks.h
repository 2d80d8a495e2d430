/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A sink is a destination for the daemon's events: the audit file, or the journal.
 *
 * The checkpoint is a file in /run/cordon, mapped into memory, that counts the events that have
 * been read from each slot and written to each sink. It outlives the daemon, so that a restarted
 * daemon can report exactly how many events were read and never written. Its layout must not
 * change within an ABI version.
 */
#pragma once

#include "abi.h"
#include "audit/writer.h"
#include <sys/socket.h>

enum sink {
	SINK_FILE,
	SINK_JOURNAL,
	SINKS,
};

/* The 32-bit counts here wrap around. */
struct slot_counters {
	/* The upper half counts the events read. The lower half is the position in the ring. */
	uint64_t progress;
	uint64_t lost; /* how much of the kernel's count of lost events has been read */
	uint32_t written[SINKS];
};

struct checkpoint {
	/* This is the write in progress. The file's size, or msg_len, shows whether it happened. */
	struct {
		uint32_t slot, sink, written, active;
		int64_t size;
		struct mmsghdr message;
	} pending_write;
	bool was_enabled[SINKS];
	struct slot_counters counters[SLOTS];
};

struct sink_state {
	int error;                   /* of the last write; -EAGAIN if the journal had no room */
	uint64_t failed, over_quota; /* how many events were dropped, and why */
	VEC(struct rate_limit {
		uid_t uid;
		uint64_t used_until;
	})
	rate_limits;
};

struct sinks {
	struct checkpoint *checkpoint;
	char *path; /* of the file, or NULL */
	struct log_file file;
	int reopen_error; /* why the file that is open is no longer the one at `path` */
	int journal;      /* negative if the host has none */
	struct sink_state states[SINKS];
};

/* Opens the journal, the checkpoint, and `audit_file` unless that is NULL. Logs its failures. */
int sinks_open(struct sinks *sinks, const char *audit_file);

/* Returns whether this sink is in use. */
bool sinks_have(const struct sinks *sinks, enum sink sink);

/* Opens the audit file again if its path now leads to another file, or to none. */
void sinks_reopen_if_rotated(struct sinks *sinks);

struct delivery {
	enum sink sink;
	uint32_t slot;
	uid_t owner;     /* who may read the event */
	bool is_limited; /* it counts against the owner's quota */
	bool is_lost;    /* it is a `lost` event */
};

/* Writes one line that stands for `events` events. Returns false if the line was dropped. */
bool sinks_deliver(struct sinks *sinks, const struct delivery *delivery, json_t *object,
                   uint64_t events);
