/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The matcher for path rules. The BPF programs and `cordon explain` both compile this source.
 *
 * To match a path, call cursor_start(). Then, for each component from the root down, copy it to
 * cursor->name and call cursor_enter(). The cursor tracks the rule of each kind that is in force. A
 * file can have several paths, through bind mounts: pass the cursor to path_result_add() at the end
 * of each, and get the decision from path_result_refusal().
 */
#pragma once

#include "tables.h"
#include <linux/magic.h>

enum access {
	ACCESS_STAT,
	ACCESS_FOLLOW, /* following a link, or reading inode flags: only deny refuses it */
	ACCESS_READ,
	ACCESS_CONNECT,
	ACCESS_WRITE, /* this and all later values modify the file */
	ACCESS_DEVICE,
	ACCESS_SYMLINK,
};

/* Which spellings of a name a directory treats as the same name. */
enum folding {
	FOLD_NONE,
	FOLD_DOS,     /* any case, with final dots or spaces, and as an 8.3 short name */
	FOLD_UNICODE, /* whatever has the same Unicode case folding */
};

/*
 * The most calls of cursor_choose() for one path; a path that needs more is refused. Each doubles
 * the number of walks.
 */
#define MAX_FORKS 8

/* The state of the matcher, part of the way down a path. */
struct cursor {
	__u64 subtree_hash;
	__u32 start[AUTOMATA];
	__u32 flags;
	__u32 rule[PATH_KINDS]; /* the rule of each kind that is in force here */
	__u32 write_here, write_above, deny_above;
	__u32 scratch_here, scratch_parent, scratch_above;

	/* For directories that ignore case: see cursor_choose(). */
	__u32 choices; /* a bit for each fork of this walk */
	__u32 forks;   /* how many forks this walk has met */
	__u32 folding; /* the enum folding of the directory that holds `name` */

	__u32 target;
	char name[NAME_SIZE];
};

/* The combined result for all the paths of one file. */
struct path_result {
	__u64 subtree_hash;
	__u32 restriction;    /* a rule that forbids the access at any of them */
	__u32 grant;          /* a rule that allows it at any of them */
	__u32 scratch;        /* a rule for a scratch directory above it */
	bool always_enforced; /* the restriction applies in audit mode too */
	bool protected_below;
	bool scratch_top; /* the file is directly inside that directory */
	bool only_hidden; /* the restriction does not hold if the sandbox created the file */
};

struct match {
	const struct tables *tables;
	struct cursor *cursor;
};

#define NFSD_MAGIC 0x6e667364

/*
 * Whether a file system holds kernel control files, which no sandbox may write. binfmt_misc and
 * nfsd are listed because they are mounted inside /proc.
 */
shared_inline bool filesystem_is_kernel_control(unsigned long magic)
{
	return magic == BPF_FS_MAGIC || magic == CGROUP_SUPER_MAGIC ||
	       magic == CGROUP2_SUPER_MAGIC || magic == SYSFS_MAGIC || magic == PROC_SUPER_MAGIC ||
	       magic == BINFMTFS_MAGIC || magic == NFSD_MAGIC;
}

#define DEVICE(major, minor) ((major) << 20 | (minor))

/* Whether every sandbox may open a device: null, zero, full, random, urandom, tty or ptmx. */
shared_inline bool device_is_harmless(__u32 device)
{
	return device == DEVICE(1, 3) || device == DEVICE(1, 5) || device == DEVICE(1, 7) ||
	       device == DEVICE(1, 8) || device == DEVICE(1, 9) || device == DEVICE(5, 0) ||
	       device == DEVICE(5, 2);
}

/*
 * Picks a branch at a fork. A walk forks where the rules distinguish two spellings that the
 * directory treats as one name. The caller repeats the walk with other `choices` until it has
 * followed every branch.
 */
shared_inline bool cursor_choose(struct cursor *cursor)
{
	return cursor->choices >> (cursor->forks++ % 32) & 1;
}

/* Whether a rule names this byte at the point that the cursor has reached within a name. */
shared_inline bool cursor_expects(const struct cursor *cursor, const struct tables *tables,
                                  __u8 byte)
{
	__u32 index = cursor->target + byte;
	const union row *row = table_row(tables, index / ROW_CELLS);

	return row && CELL_LABEL(row->cells[index % ROW_CELLS]) == byte;
}

/* Returns `letter` in the case that the rules expect at this point. */
shared_inline __u8 cursor_match_case(struct cursor *cursor, const struct tables *tables,
                                     __u8 letter)
{
	__u8 other = letter ^ ('a' - 'A');

	if (!cursor_expects(cursor, tables, other))
		return letter;
	return !cursor_expects(cursor, tables, letter) || cursor_choose(cursor) ? other : letter;
}

/* Takes one transition of the automaton, on byte `i` of cursor->name. */
static inline long match_byte(__u32 i, void *context)
{
	const struct match *match = context;
	struct cursor *cursor = match->cursor;
	__u8 byte = cursor->name[i % NAME_SIZE];
	const union row *row;
	__u32 index, cell;

	if (!byte)
		byte = '/';
	else if (cursor->folding && (__u8)((byte | ('a' - 'A')) - 'a') < 26)
		byte = cursor_match_case(cursor, match->tables, byte);
	index = cursor->target + byte;
	row = table_row(match->tables, index / ROW_CELLS);
	if (!row)
		return LOOP_STOP;
	cell = row->cells[index % ROW_CELLS];
	if (CELL_LABEL(cell) != byte) {
		index = cursor->target;
		row = table_row(match->tables, index / ROW_CELLS);
		if (!row)
			return LOOP_STOP;
		cell = row->cells[index % ROW_CELLS];
	}
	cursor->target = CELL_TARGET(cell);
	return stop_if((cell & TARGET_NODE) || byte == '/');
}

shared_inline const struct node *node_at(const struct tables *tables, __u32 index, bool directory)
{
	const union row *row = table_row(tables, index);

	if (row)
		row = table_row(tables, directory ? row->node.as_directory : index);
	return row ? &row->node : 0;
}

shared_inline __u32 most_specific(const struct node *a, const struct node *b, enum path_kind kind)
{
	return a->rule[kind] > b->rule[kind] ? a->rule[kind] : b->rule[kind];
}

/* Updates the rules in force from the nodes that the two automata have reached. */
shared_inline void cursor_apply_nodes(struct cursor *cursor, const struct node *a,
                                      const struct node *b)
{
	__u32 except = most_specific(a, b, PATH_EXCEPT);

	cursor->start[AUTOMATON_ROOTED] = a->start;
	cursor->start[AUTOMATON_ANY_DEPTH] = b->start;
	cursor->flags = a->flags | b->flags;
	cursor->subtree_hash = a->subtree_hash + b->subtree_hash;

	if (except) {
		cursor->rule[PATH_DENY] = RULE_NONE;
		cursor->rule[PATH_READONLY] = RULE_NONE;
	}
	cursor->deny_above = cursor->rule[PATH_DENY];
	cursor->write_above = cursor->rule[PATH_WRITE];
	cursor->write_here = most_specific(a, b, PATH_WRITE);
	cursor->scratch_above = cursor->rule[PATH_SCRATCH];
	cursor->scratch_parent = cursor->scratch_here;
	cursor->scratch_here = most_specific(a, b, PATH_SCRATCH);

	/* Unlike the others, a hide rule does not apply beneath the name that it matches. */
	cursor->rule[PATH_HIDE] = most_specific(a, b, PATH_HIDE);
	if (cursor->rule[PATH_HIDE] < except || most_specific(a, b, PATH_UNHIDE))
		cursor->rule[PATH_HIDE] = RULE_NONE;

	for (int kind = 0; kind < PATH_HIDE; kind++) {
		__u32 rule = most_specific(a, b, kind);

		if (rule > (kind == PATH_DENY || kind == PATH_READONLY ? except : RULE_NONE))
			cursor->rule[kind] = rule;
	}
}

/* Puts the cursor at the given root nodes. Returns false only if the tables are corrupt. */
shared_inline bool cursor_start(struct cursor *cursor, const struct tables *tables, __u32 rooted,
                                __u32 any_depth)
{
	const struct node *a = node_at(tables, rooted, true), *b = node_at(tables, any_depth, true);

	if (!a || !b)
		return false;
	for (int kind = 0; kind < PATH_KINDS; kind++)
		cursor->rule[kind] = RULE_NONE;
	cursor->scratch_here = RULE_NONE;
	cursor->forks = 0;
	cursor->folding = FOLD_NONE;
	cursor_apply_nodes(cursor, a, b);
	return true;
}

/* Runs one automaton over cursor->name. Returns the node reached, or NULL on corrupt tables. */
shared_inline const struct node *match_automaton(struct match *match, enum automaton_kind kind,
                                                 bool directory)
{
	struct cursor *cursor = match->cursor;

	cursor->target = cursor->start[kind];
	if (!(cursor->target & TARGET_NODE))
		repeat(NAME_SIZE, match_byte, match);
	if (!(cursor->target & TARGET_NODE))
		return 0;
	return node_at(match->tables, TARGET_INDEX(cursor->target), directory);
}

/* Moves the cursor down to cursor->name. Returns false only if the tables are corrupt. */
shared_inline bool cursor_enter(struct cursor *cursor, const struct tables *tables, bool directory)
{
	struct match match = {.tables = tables, .cursor = cursor};
	const struct node *a, *b;

	a = match_automaton(&match, AUTOMATON_ROOTED, directory);
	if (!a)
		return false;
	b = match_automaton(&match, AUTOMATON_ANY_DEPTH, directory);
	if (!b)
		return false;
	cursor_apply_nodes(cursor, a, b);
	if (directory)
		cursor->rule[PATH_HIDE] = RULE_NONE;
	/* realpath() and gVisor stat each directory on the way to a file. */
	if (directory && (cursor->flags & NODE_ABOVE_EXCEPTION))
		cursor->deny_above = RULE_NONE;
	return true;
}

/* Returns the rule that forbids `access` at the cursor, or RULE_NONE. */
shared_inline __u32 cursor_restriction(const struct cursor *cursor, enum access access)
{
	if (access == ACCESS_STAT)
		return cursor->deny_above;
	if (access < ACCESS_WRITE || cursor->rule[PATH_DENY])
		return cursor->rule[PATH_DENY];
	if (cursor->rule[PATH_READONLY])
		return cursor->rule[PATH_READONLY];
	if (access != ACCESS_SYMLINK)
		return RULE_NONE;
	/* The next run would follow a link at the top of a grant, and grant its target. */
	if ((cursor->flags & NODE_GRANT_TOP) && !cursor->write_above)
		return BUILTIN_LINK;
	return cursor->flags & NODE_LITERAL_DIRECTORY ? BUILTIN_LINK : RULE_NONE;
}

/* Returns the rule that grants `access` at the cursor, or RULE_NONE. */
shared_inline __u32 cursor_grant(const struct cursor *cursor, enum access access)
{
	if (access == ACCESS_CONNECT)
		return cursor->rule[PATH_SOCKET];
	if (access == ACCESS_DEVICE)
		return cursor->write_here;
	if (access < ACCESS_WRITE && cursor->rule[PATH_READ])
		return cursor->rule[PATH_READ];
	return cursor->rule[PATH_WRITE];
}

/* The rule that lists the abstract socket called cursor->name, or RULE_NONE. */
shared_inline __u32 match_abstract(struct cursor *cursor, const struct tables *tables)
{
	const struct layout *layout = table_layout(tables);

	return layout && cursor_start(cursor, tables, layout->abstract_root, 0) &&
	                       cursor_enter(cursor, tables, false)
	               ? cursor_grant(cursor, ACCESS_CONNECT)
	               : RULE_NONE;
}

/* Adds one of the file's paths. Returns true if an event should name this path. */
shared_inline bool path_result_add(struct path_result *result, const struct cursor *cursor,
                                   enum access access)
{
	__u32 restriction;

	result->subtree_hash += cursor->subtree_hash;
	if (cursor->flags & NODE_PROTECTED_BELOW)
		result->protected_below = true;
	if (!result->grant)
		result->grant = cursor_grant(cursor, access);
	result->scratch = result->scratch ?: cursor->scratch_above;
	result->scratch_top |= !!cursor->scratch_parent;

	if (access >= ACCESS_WRITE && cursor->rule[PATH_PROTECT]) {
		result->restriction = cursor->rule[PATH_PROTECT];
		result->always_enforced = true;
		result->only_hidden = false;
		return true;
	}
	if (result->restriction && !result->only_hidden)
		return false;
	restriction = cursor_restriction(cursor, access);
	if (restriction || !result->restriction) {
		result->only_hidden =
			!restriction && access != ACCESS_STAT && cursor->rule[PATH_HIDE];
		result->restriction = result->only_hidden ? cursor->rule[PATH_HIDE] : restriction;
		return result->restriction;
	}
	return false;
}

/* Returns the rule that refuses `access` to the file, or RULE_NONE. */
shared_inline __u32 path_result_refusal(const struct path_result *result, enum access access)
{
	if (result->restriction)
		return result->restriction;
	if (result->grant || access <= ACCESS_FOLLOW)
		return RULE_NONE;
	return access == ACCESS_DEVICE ? BUILTIN_DEVICE : BUILTIN_UNLISTED;
}
