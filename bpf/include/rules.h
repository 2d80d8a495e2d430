/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A compiled policy: rule numbers, the automaton for paths, and address ranges. Nothing here
 * depends on BPF, but the BPF back end stores these structures in pinned maps, so a change of
 * layout or meaning needs a new ABI_VERSION in abi.h.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define NAME_SIZE 256      /* one path component, with its NUL */
#define MAX_DEPTH 384      /* path components from the host's root to a file */
#define MAX_HOST_MOUNTS 32 /* host mounts that show one file */
#define MAX_LAYERS 8       /* policies on one process */
#define MAX_CGROUP_LEVEL                                                                           \
	24                  /* cgroups nested deeper than this cannot have a policy of their own   \
	                     */
#define CGROUP_NAME_SIZE 88 /* a name that fills it was truncated, and matches nothing */

/*
 * A rule is identified by a number. The low numbers are built-in rules, which no policy lists. A
 * policy's own rules start at RULE_FIRST and are sorted by specificity, so the greater of two
 * numbers is the more specific rule.
 */
enum builtin_rule {
	RULE_NONE,
	BUILTIN_UNLISTED,     /* no entry allows it */
	BUILTIN_NO_PATH,      /* the file has no canonical path, or is too deep */
	BUILTIN_KERNEL_FILES, /* the kernel's own control files */
	BUILTIN_DEVICE,       /* a character device without a write entry of its own */
	BUILTIN_DISK,
	BUILTIN_STREAM, /* more access than the standard stream had */
	BUILTIN_LINK,   /* a symbolic link at a name that a rule lists literally */
	BUILTIN_MOVE,   /* renaming a directory would change the rules beneath it */
	BUILTIN_MOUNT,
	BUILTIN_SOCKET,
	BUILTIN_LISTEN,
	BUILTIN_OUTSIDE, /* a process or object that belongs to the host */
	BUILTIN_KERNEL,  /* BPF, perf, modules, keyrings */
	BUILTIN_TERMINAL,
	BUILTIN_QUOTA,
	BUILTIN_OWN,       /* allows access to what the sandbox itself created */
	BUILTIN_ADDRESS,   /* a name leads to the host, or to a private network */
	BUILTIN_PROXY,     /* the proxy got bad input, or hit a limit */
	BUILTIN_ROOT,      /* a capability, or a set-id program */
	BUILTIN_EPHEMERAL, /* a write that would bypass an ephemeral run's overlays */
	BUILTIN_LIMIT,
	BUILTIN_ATTACHED, /* in a run's own events: an attached policy has refused */
	RULE_FIRST = 32,
};

/* Among rules that are equally specific, a later kind outranks an earlier one. */
enum path_kind {
	PATH_READ,
	PATH_WRITE,
	PATH_SCRATCH,
	PATH_SOCKET,
	PATH_EXCEPT,
	PATH_READONLY,
	PATH_DENY,
	PATH_PROTECT, /* like readonly, but neither except nor audit mode lifts it */
	PATH_HIDE, /* like deny, for a file that is no directory and that the sandbox did not create
	            */
	PATH_UNHIDE, /* lifts hide at this very name, and no other rule */
	PATH_KINDS,
};

#define kind_restricts(kind) ((kind) >= PATH_READONLY && (kind) != PATH_UNHIDE)

/*
 * Path rules compile to a deterministic automaton over the bytes of a path. A transition leads to a
 * "target". Within a path component, a target is the index of a cell. Once the rest of the
 * component cannot matter, it is TARGET_NODE plus the row of a struct node.
 *
 * To take a transition on `byte`, read the cell at target + byte. If that cell is labelled with
 * `byte`, it holds the next target. Otherwise the cell at the target itself holds the default. A
 * '/' ends the component.
 */
#define TARGET_NODE (1U << 23)
#define TARGET_INDEX(target) ((target) & (TARGET_NODE - 1))
#define CELL(label, target) ((__u32)(label) << 24 | (target))
#define CELL_LABEL(cell) ((cell) >> 24)
#define CELL_TARGET(cell) ((cell) & ((1U << 24) - 1))
#define ROW_CELLS 16

/*
 * A policy has two automata that run side by side: one for rules that start at the root, and one
 * for rules that match at any depth. Merged into one, their sizes would multiply.
 */
enum automaton_kind {
	AUTOMATON_ROOTED,
	AUTOMATON_ANY_DEPTH,
	AUTOMATA,
};

enum node_flag {
	NODE_LITERAL_DIRECTORY = 1 << 0, /* a restriction names this directory literally */
	NODE_GRANT_TOP = 1 << 1,         /* a write rule ends in this very name, with no wildcard */
	NODE_PROTECTED_BELOW = 1 << 2,   /* a protected file lies beneath */
	NODE_ABOVE_EXCEPTION = 1 << 3, /* an exception's path leads through it, with no wildcard */
};

/* The state of an automaton after a whole path component. */
struct node {
	__u64 subtree_hash; /* identifies the restrictions beneath; 0 if there are none */
	__u32 start;        /* target for the next name */
	__u32 as_directory; /* the row to read instead if the name is a directory */
	__u32 flags;
	__u32 rule[PATH_KINDS]; /* the most specific rule of each kind that ends here */
};

/* An IPv6 address in host byte order. IPv4 addresses are mapped. */
struct address {
	__u64 high, low;
};

struct endpoint {
	struct address address;
	__u64 port;
};

enum range_kind {
	RANGE_ALLOW,
	RANGE_DENY,
	RANGE_ANY,   /* `*` */
	RANGE_HOST,  /* an address of the host, which `*` leaves out */
	RANGE_NAMED, /* belongs to a host name, so the proxy takes the connection */
	RANGE_KINDS,
};

/*
 * An address rule. Any two ranges are nested or disjoint. They are sorted by first address, the
 * wider one first.
 */
struct range {
	struct address first, last;
	__u32 outer; /* row of the nearest earlier range that holds this one, or 0 */
	__u32 rule;
	__u16 first_port, last_port;
	__u32 kind;
};

/* The rows at which the parts of a compiled policy start. */
struct layout {
	__u32 root[AUTOMATA];
	__u32 abstract_root; /* the root node for the names of abstract sockets */
	__u32 first_range, ranges;
};

/* A compiled policy is one array of rows. Row 0 is the node where nothing matches. */
#define LAYOUT_ROW 1

union row {
	__u32 cells[ROW_CELLS];
	struct node node;
	struct range range;
	struct layout layout;
};

enum mode {
	MODE_ENFORCE,
	MODE_AUDIT,
	MODE_LEARN, /* allows what is merely unlisted; restrictions still apply */
	MODES,
};

enum listen_mode {
	LISTEN_NONE,
	LISTEN_LOOPBACK,
	LISTEN_ANY,
};
