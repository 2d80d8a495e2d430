/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The protocol of the daemon's SOCK_SEQPACKET socket. The first descriptor of every request is a
 * pidfd of its sender, from which the daemon learns the sender's cgroup.
 *
 * A running sandbox outlives an upgrade of the daemon, so the layouts and numbers here must not
 * change without a new DAEMON_PROTOCOL_VERSION.
 */
#pragma once

#include "abi.h"
#include "audit/event_decoder.h"
#include "policy/model/limits.h"
#include "policy/resolve/rule_names.h"
#include "proxy/core/proxy.h"

#define DAEMON_SOCKET RUNTIME_DIRECTORY "/control"
#define DAEMON_PROTOCOL_VERSION (0x636f0100 + ABI_VERSION)

/*
 * While the policies in force are not those in the directory, this file says so, with a line for
 * each problem. It outlives a daemon that fails to start.
 */
#define UNAPPLIED_POLICIES RUNTIME_DIRECTORY "/unapplied"

#define MAX_POLICY_BLOB (48 << 20)
#define MAX_RANGES (1 << 19)

/* An earlier daemon of this protocol version ignores the members that these stand for. */
enum daemon_feature {
	FEATURE_IO_LIMITS = 1 << 0,
};

enum verb {
	/* These are the steps in the life of a sandbox, all on one connection. */
	/*
	 * The reply's text is the id, the daemon's policy directory, a newline, and its audit file
	 * if any. The reply's descriptor holds the lock on the record, and its value the features.
	 */
	VERB_RESERVE,
	VERB_START,  /* the reply has the cgroup, its cgroup.kill, and the slot */
	VERB_RESUME, /* in place of those two, after the daemon was restarted */
	VERB_UPDATE, /* replaces the rules */
	VERB_EMIT,   /* logs an event of the client's own, and has no reply */
	VERB_FINISH, /* the reply says how many events were not forwarded */

	VERB_STATUS, /* the reply's descriptor holds JSON */
	VERB_LOG,    /* the reply's descriptor gives JSON lines */
	VERB_STOP,
	VERB_RELOAD, /* the text of a reply without an error holds warnings */
	VERB_UNLOAD,
	VERB_CHECK_RELOAD, /* as VERB_RELOAD; the reply's descriptor holds what would change */

	/*
	 * The reply's descriptor holds a JSON array of refusals by the attached policies. There is
	 * none if no such policy binds the sender.
	 */
	VERB_EXPLAIN, /* those that `op` on the text in FD_TARGET would meet; root gives a `uid` */
	VERB_WHY,     /* the latest of the sender's user in its cgroup */
	VERBS,
};

/*
 * These are the descriptors of VERB_START. VERB_UPDATE has the first two. VERB_RESUME has the
 * sender's pidfd, the reports and the synthetic names. Most other verbs have only the pidfd.
 */
enum {
	FD_SENDER,
	FD_POLICY_BLOB, /* a memfd: the rows, and then the rules' names */
	FD_CHILD,
	FD_REPORTS,
	FD_SYNTHETIC_NAMES,
	FD_LISTENERS,

	FD_TARGET = FD_SENDER + 1, /* of VERB_EXPLAIN */
};

struct log_query {
	uint64_t since; /* microseconds of real time, or 0 */
	uint32_t last;  /* how many of the latest, or 0 for all */
	uint8_t verdict, follow;
};

/* A request is always sent whole. The members that its verb does not use are 0. */
struct request {
	uint32_t version, verb;

	/* VERB_RESUME, VERB_STOP and VERB_LOG name a sandbox, or an attached policy. */
	char id[NAME_SIZE];

	/* VERB_RESERVE says whose the sandbox is. Only root may name another user. */
	uint32_t uid, gid;

	union {
		uint8_t mode;      /* VERB_START */
		uint8_t isolation; /* VERB_EMIT of OP_START */
	};
	uint8_t listen, ephemeral; /* VERB_START */
	union {
		uint8_t force; /* VERB_RELOAD and VERB_UNLOAD; in VERB_UPDATE, `listen` counts */
		uint8_t has_gofer; /* VERB_START */
	};
	struct {
		uint8_t isolation, is_trial;
	} for_floor; /* VERB_START */
	struct {
		uint64_t milliseconds, memory, cpu_percent, pids;
	} limits; /* VERB_START */

	/* VERB_START and VERB_UPDATE describe the tables in FD_POLICY_BLOB. */
	struct layout layout;
	uint32_t rows;

	uint8_t op; /* VERB_EMIT and VERB_EXPLAIN */
	union {
		int32_t pid;    /* VERB_EMIT of OP_START: the command's */
		int32_t status; /* VERB_FINISH: the command's */
	};
	char path[1024], detail[1024]; /* VERB_EMIT */

	union {
		struct log_query query; /* VERB_LOG */
		struct {
			uint64_t io;
			uint32_t iops;
		} io_limits; /* VERB_START */
	};
};

enum message_kind {
	MESSAGE_REPLY, /* the same in every version, so that a mismatch can be told */
	MESSAGE_RECORD,
	MESSAGE_REPORT,
	MESSAGE_LOST,
};

/* The daemon sends messages. Each is sent without the unused end of its body. */
struct message {
	uint32_t kind;
	int32_t error;
	union {
		uint64_t record_size; /* MESSAGE_RECORD */
		uint64_t lost; /* MESSAGE_LOST, and the reply to VERB_FINISH: a number of events */
		uint64_t slot; /* the reply to VERB_START */
		uint64_t features; /* the reply to VERB_RESERVE */
		uint64_t value;    /* whichever of those applies */
	};
	union {
		char text[4096];
		struct record record;
		struct proxy_report report;
	};
};

/* Returns how many bytes of the message are sent. */
size_t message_size(const struct message *message);

/* Passes a message that is no reply to an event decoder. It is a message_fn. */
void message_decode(const struct message *message, void *decoder);

/* Checks a request of `size` bytes with `fds` descriptors. Returns NULL, or what is wrong. */
const char *request_check(const struct request *request, size_t size, size_t fds);

/* These two convert the limits to and from the members of a VERB_START. */
void request_set_limits(struct request *request, const struct limits *limits);
struct limits request_limits(const struct request *request);

/* Finds the cgroup of a message's sender. Fails unless the first descriptor is its own pidfd. */
int sender_identify(const struct ancillary_data *ancillary, char **ret_cgroup);

/* A policy_blob is a compiled policy: the tables for the kernel, and the names for the log. */
struct policy_blob {
	struct tables tables;
	struct rule_names rule_names;
};

/* Returns a memfd that holds the ruleset as a blob, and describes its tables in the request. */
int policy_blob_pack(const struct ruleset *ruleset, struct request *request);

/* Parses an untrusted blob. Returns NULL, or what is wrong. Clear *out in either case. */
const char *policy_blob_parse(const struct request *request, const char *bytes, size_t size,
                              struct policy_blob *out);

/* Frees the tables and the names. */
void policy_blob_clear(struct policy_blob *blob);

/* A function of this type takes the messages that are not replies. */
typedef void message_fn(const struct message *message, void *context);
