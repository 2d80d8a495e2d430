/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A policy applied to this host, this user and this directory. A plan is made in three steps: load
 * `written`, call plan_locate(), and call plan_compile(). It must not move after the second. These
 * functions log their failures.
 */
#pragma once

#include "host/repository.h"
#include "host/user.h"
#include "policy/resolve/ruleset.h"

#define TMPDIR_PREFIX "/tmp/.cordon-"

/* This has a directory for each attached deny policy, by its name. */
#define ATTACHED_TMPDIRS "/var/cache/cordon/tmp"

/* `run` writes a checked file under such a name first. */
#define CHECKED_TEMPORARY ".cordon-checked-"

struct plan {
	struct policy written; /* from files and options */
	struct user user;
	struct scope scope;
	bool is_trial;  /* it is `doctor`'s, which runs no command of the user's and has no floor */
	strings homes;  /* of all users, for an attached policy */
	strings labels; /* the names of the rules that the host's files gave rise to */

	/* plan_compile() sets these, if the policy has rules on git's files or hides any. */
	repository_list repositories;
	bool locks_git;

	/* The policy in force: `written`, until plan_compile() adds cordon's own rules. */
	const struct policy *policy;
	struct ruleset ruleset;
};

/* A file of cordon's that the sandbox must never write. */
struct protected_file {
	char *path;
	const char *rule_name;
};

typedef VEC(struct protected_file) protected_files;

/* Adds a copy of the path, unless that is NULL. */
void protected_files_add(protected_files *files, const char *path, const char *rule_name);
void protected_files_clear(protected_files *files);

/* What the caller of plan_compile() adds to the written policy. Each member may be zero. */
struct plan_additions {
	const char *tmpdir;         /* the sandbox's private temporary directory */
	const char *control_socket; /* the abstract socket at which `cordon why` is answered */
	const char *spawner;        /* the program that starts the commands of `cordon exec` */
	const strings *readable, *writable; /* what runs another kernel needs these */
	const strings *attached_tmpdirs;    /* those in ATTACHED_TMPDIRS that it may use */
	const protected_files *protect;
	bool learn;         /* let through, and log, what only no entry allows */
	uint32_t rule_base; /* as in struct ruleset_source */
};

/* Freezes the written policy, and finds the user (NULL for the usual one) and the project. */
int plan_locate(struct plan *plan, const char *user);

/* Does the finding ahead of plan_locate(), while the written policy can still take entries. */
int plan_find_project(struct plan *plan, const char *user);

/* Does as plan_locate() for a policy that the daemon attaches, which has no user or project. */
int plan_attach(struct plan *plan);

/* Fails on a key that is the daemon's, or if {root} would make the home directory writable. */
int plan_check(const struct plan *plan, const struct policy *policy);

/*
 * Makes the policy in force and its ruleset. That policy is the written one with the additions
 * (which may be NULL), cordon's own rules, git's hooks and configuration, and the registries'
 * hosts.
 */
int plan_compile(struct plan *plan, const struct plan_additions *additions);

/* Compiles a policy that was derived from the one in force. The plan stays as it is. */
int plan_compile_derived(const struct plan *plan, struct policy *policy, uint32_t rule_base,
                         struct ruleset *ret);

/* Puts such a ruleset and its policy in force, and takes both over. */
void plan_replace(struct plan *plan, struct ruleset *ruleset);

/* Returns the real path of a grant up to its first wildcard, or NULL if it stands for nothing. */
char *plan_entry_path(const struct plan *plan, const struct entry *entry);

void plan_clear(struct plan *plan);
