/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The model of a policy, with its includes merged and its values parsed.
 *
 * A policy is filled by policy_load(), policy_add() and policy_set(), and policy_freeze() then ends
 * that for good. Whoever needs other rules derives a new policy, and compiles a new ruleset.
 *
 * Functions in policy/ never log: they explain a failure in *error, which the caller frees.
 */
#pragma once

#include "base/log.h"
#include "policy/model/destination.h"

#define MAX_POLICY_SIZE (4 << 20)
#define MAX_INCLUDE_DEPTH 16
#define MAX_RULES 50000
#define USUAL_ASK_SECONDS 60

/* For a policy with all that it includes. They bound what aliases and includes can multiply. */
#define MAX_INCLUDES 1024
#define MAX_TOTAL_SIZE (16 << 20) /* of the files, and again of the values */
#define MAX_NODES 250000

#define INSTALLED_POLICIES "/etc/cordon"
#define DEFAULT_POLICIES INSTALLED_POLICIES "/policies.d" /* those that the daemon attaches */
#define LOG_DIRECTORY "/var/log/cordon"
#define RUNTIME_DIRECTORY "/run/cordon"

/* Without a line, `file` is a command-line option or the name of a built-in rule. */
struct origin {
	const char *file;
	unsigned line, column;
	unsigned rank; /* of a path rule's file: 0 if shipped, and higher than that of all it
	                  includes */
};

/* The name that a path starts with, which stands for a directory that differs from run to run. */
enum anchor {
	ANCHOR_NONE,
	ANCHOR_HOME,    /* ~ */
	ANCHOR_ROOT,    /* {root} */
	ANCHOR_GIT,     /* {git} */
	ANCHOR_GITFILE, /* {gitfile} */
	ANCHOR_CACHE,   /* {cache} */
	ANCHORS,
};

extern const char *const anchor_names[ANCHORS];

/* One value, as it was written. */
struct entry {
	char *text;
	struct origin origin;
	enum anchor anchor; /* of a path */
	bool is_registry;   /* it is {npm} or the like, in network.allow */
	bool is_checked;    /* it is from files.checked */
};

typedef VEC(struct entry) entries;

/* Of two path rules that are equally specific, the one with the higher rank wins. */
static inline unsigned entry_rank(const struct entry *entry)
{
	return startswith(entry->origin.file, "--") ? ~0U : entry->origin.rank;
}

/* The lists of paths come first, numbered by enum path_kind. */
enum list {
	LIST_ALLOW = PATH_KINDS,
	LIST_BLOCK, /* network.deny */
	LIST_DROP,
	LIST_KEEP,
	LIST_SET, /* NAME=VALUE */
	LIST_QUIET,
	LIST_ATTACH,
	LIST_EXEMPT_USERS,
	LIST_EXEMPT_GROUPS,
	LIST_SSH_SIGN,
	LIST_SSH_HOSTS,
	LIST_BYPASS,
	LIST_PRIVATE,
	LIST_ASK_COMMAND, /* its words, all from one file */
	LIST_CHECKED,     /* stays empty: see list_that_holds() */
	LISTS,
};

/* To all but `run`'s checked writes, an entry of files.checked is one of files.readonly. */
static inline int list_that_holds(int list)
{
	return list == LIST_CHECKED ? PATH_READONLY : list;
}

/* The reverse of list_that_holds(), for one entry. */
static inline int list_as_written(int list, const struct entry *entry)
{
	return entry->is_checked ? LIST_CHECKED : list;
}

/*
 * The order matters. TIME to IOPS are the limits. attach.c refuses LISTEN to UPSTREAM in a guard,
 * and TIME to EPHEMERAL in any attached policy.
 */
enum setting {
	SETTING_NAME,
	SETTING_MODE,
	SETTING_LISTEN,
	SETTING_SYNTHETIC,
	SETTING_UPSTREAM,
	SETTING_TIME,
	SETTING_MEMORY,
	SETTING_CPU,
	SETTING_PIDS,
	SETTING_IO,
	SETTING_IOPS,
	SETTING_ASK_TIMEOUT,
	SETTING_ISOLATION,
	SETTING_KERNEL,
	SETTING_ROOT,
	SETTING_EPHEMERAL,
	SETTING_BACKEND,
	SETTING_HIDE_METADATA,
	SETTING_DEFAULT,
	SETTINGS,
};

/* The keys of a credential. */
enum field {
	FIELD_NAME,
	FIELD_FROM_ENV,
	FIELD_FROM_FILE,
	FIELD_FROM_COMMAND,
	FIELD_FROM_SYSTEMD,
	FIELD_FROM_MEMBER,
	FIELD_ENV,
	FIELD_HOSTS,
	FIELD_HEADER,
	FIELD_BASIC,
	FIELD_REQUESTS,
	FIELD_REPOS,
	FIELD_PUSH,
	FIELD_GRAPHQL,
	FIELD_REFRESH,
	FIELD_AWS_SERVICE,
	FIELD_AWS_REGION,
	FIELD_AWS_PROFILE,
	FIELD_OPTIONAL,
	FIELD_UNLESS_FILE,
	FIELD_UNLESS_MATCHES,
	FIELD_GATEWAY,
	FIELD_COPY_VARIABLE,
	FIELD_COPY_DIRECTORY,
	FIELD_COPY_LINKS,
	FIELD_OAUTH_URL,
	FIELD_OAUTH_REFRESH_TOKEN,
	FIELD_OAUTH_ID_TOKEN,
	FIELD_OAUTH_EXPIRES,
	FIELDS,
};

/* A server that the sandbox knows by an alias, since it has no name or no TLS. */
struct gateway {
	char alias[96];
	char host[HOST_SIZE];                           /* a name or an address */
	char authority[HOST_SIZE + sizeof("[]:65535")]; /* for the Host header */
	uint16_t port;                                  /* 0 if there is no such server */
	bool is_plain;
};

struct credential {
	entries fields[FIELDS];
	bool has_requests, has_git, has_graphql; /* even if empty */
	bool is_optional;
	struct gateway gateway;
};

/* In place of a list, for the rule that stands for a credential. Its entry is the name. */
#define LIST_CREDENTIALS LISTS

enum backend_choice {
	BACKEND_AUTO,
	BACKEND_BPF,
	BACKEND_ROOTLESS,
};

/* What answers the sandbox's system calls. */
enum isolation_choice {
	ISOLATION_HOST,
	ISOLATION_GVISOR,
	ISOLATION_MICROVM,
	ISOLATIONS,
};

extern const char *const isolation_names[ISOLATIONS + 1];

/* 0 is no limit. */
struct limits {
	uint64_t milliseconds;
	uint64_t memory;      /* in bytes */
	uint64_t cpu_percent; /* of one CPU */
	uint64_t pids;
	uint64_t io, iops; /* bytes and requests a second, for each disk and direction */
};

/* What has been read so far, to hold a policy and its includes to the limits above. */
struct policy_size {
	size_t rules, includes, nodes, file_bytes, value_bytes;
};

struct policy {
	entries lists[LISTS];
	VEC(struct credential) credentials;
	bool limits_reading; /* some file has files.read */

	/* The single values, parsed. */
	enum mode mode;
	enum backend_choice backend;
	enum isolation_choice isolation;
	bool guest_root; /* root: true */
	bool guard;      /* default: allow */
	bool ephemeral;
	uint64_t ask_milliseconds; /* 0 if nothing is asked; read it with policy_asks() */
	bool hide_metadata;        /* also on a back end where that is slow */
	enum listen_mode listen;   /* read it with policy_listen() */
	struct limits limits;
	struct upstream upstream; /* its port is 0 if there is none */
	/* The upstream is from https_proxy, and port 80 has that of http_proxy. Either may be none.
	 */
	bool upstream_is_callers;
	struct upstream http_upstream;
	uint32_t synthetic_range; /* the first address of network.synthetic, or 0 */

	/* The same as they were written, for messages. The text is NULL where none was given. */
	struct entry settings[SETTINGS];

	struct policy_size size;
	char *lint_error; /* the first mistake that is too grave for a warning */
	strings warnings; /* about values that may not be what was meant */
	strings labels;   /* the texts that the origins point to */
	strings merged;   /* real paths and shipped names, each of which is read only once */
	strings files;    /* those on disk, as absolute paths */
	bool derived; /* all but the lists, settings and credentials is borrowed from another policy
	               */
	bool frozen;
};

/* Merges a shipped or installed policy, or a file, over what `policy` holds. */
int policy_load(struct policy *policy, const char *name_or_file, char **error);

/* The same for text that is called `label`. */
int policy_load_text(struct policy *policy, const char *label, const char *text, size_t size,
                     char **error);

/* These two parse and check a value, and then add it to a list or set it. */
int policy_add(struct policy *policy, int list, const char *text, struct origin origin,
               char **error);
int policy_set(struct policy *policy, enum setting setting, const char *text, struct origin origin,
               char **error);

/* Adds an entry that cordon made itself, unchecked. Takes `text` over. */
void policy_append(struct policy *policy, int list, char *text, struct origin origin);

/* Adds a built-in rule called `name`. A wildcard in `path` stands for itself. */
void policy_add_builtin(struct policy *policy, int list, const char *path, const char *name);

/* After this, changing the policy is a bug. */
const struct policy *policy_freeze(struct policy *policy);

/*
 * A copy of a frozen policy that takes more entries. It borrows from the policy that was loaded,
 * which must outlive it, but not from any that was derived in between.
 */
struct policy *policy_derive(const struct policy *base);

void policy_clear(struct policy *policy);

/* Frees what policy_derive() returned. */
void policy_free(const struct policy *policy);
DEFINE_CLEANUP(struct policy *, policy_free)

/* Returns the policy's name, as events show it. */
const char *policy_name(const struct policy *policy);

/* Returns network.listen, or its default. */
static inline enum listen_mode policy_listen(const struct policy *policy)
{
	return policy->settings[SETTING_LISTEN].text ? policy->listen : LISTEN_LOOPBACK;
}

/* Whether a connection to an unlisted name waits for an answer. The other modes let it through. */
static inline bool policy_asks(const struct policy *policy)
{
	return policy->ask_milliseconds && policy->mode == MODE_ENFORCE;
}

/* Returns the first entry in a list of paths that starts at this anchor, or NULL. */
const struct entry *policy_find_anchor(const struct policy *policy, int list, enum anchor anchor);

/* Whether files.checked has an entry. */
bool policy_has_checked(const struct policy *policy);

/* Whether the entry locks the repository's configuration file, whole, and nothing else. */
bool entry_is_git_config(const struct entry *entry);

/* Returns the anchor that a path starts with. *ret_rest, unless NULL, gets the rest of the path. */
enum anchor anchor_of(const char *path, const char **ret_rest);

/* Prints a policy file that means the same, with each entry's origin in a comment. */
void policy_print(const struct policy *policy, FILE *out);

/* Returns FILE:LINE, which is how events name a rule. */
char *origin_format(const struct origin *origin);

/* Formats the message for fail_at(). */
void set_message_at(char **error, const struct origin *origin, const char *format, ...)
	_printf_(3, 4);

/* Sets *error to "FILE:LINE:COLUMN: cause". */
#define fail_at(error, origin, ...) (set_message_at(error, origin, __VA_ARGS__), -EINVAL)
