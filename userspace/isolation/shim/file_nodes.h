/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The files that a guest knows, by number. A node is a name in another node, and holds no
 * descriptor: each operation goes by the whole path, as it would in a program on the host. Nothing
 * here logs.
 */
#pragma once

#include "base/util.h"
#include <limits.h>
#include <sys/stat.h>

struct file_version {
	dev_t device;
	ino_t inode;
	off_t size;
	struct timespec changed;
};

struct file_node {
	uint64_t id;
	struct file_node
		*parent; /* NULL for the root, and once the name is another file's or nobody's */
	char *name;
	uint64_t lookups; /* that the guest has not forgotten */
	size_t holders;   /* its children and its open descriptors */
	int fd;           /* one of those descriptors, or negative */

	mode_t type;
	struct file_version told;   /* what the guest was last told */
	struct file_version opened; /* what its cached pages are from */

	/* git has opened it for a checked write, which puts another file in its place. */
	bool is_staged;
};

struct file_nodes {
	VEC(struct file_node *) by_id;
	VEC(uint64_t) free_ids;
	void *by_name; /* a tree of tsearch(3) */
	VEC(struct file_node *) by_fd;
};

void nodes_init(struct file_nodes *nodes);
void nodes_clear(struct file_nodes *nodes);

/* These take any number, and return NULL if it stands for nothing. */
struct file_node *node_by_id(const struct file_nodes *nodes, uint64_t id);
struct file_node *node_by_fd(const struct file_nodes *nodes, uint64_t fd);

/* Gives the path of a node, or of `name` in it unless that is NULL. -ESTALE if it has none. */
int node_path(const struct file_node *node, const char *name, char ret[PATH_MAX]);

/* Whether the node can stand for this file. Unless it is open, it can for any of the same type. */
bool node_is_file(const struct file_node *node, const struct stat *status);

/* Records a file's version. Returns whether that is another than before. */
bool file_version_update(struct file_version *version, const struct stat *status);

/* Returns the node for a file that was found, and counts the lookup. */
struct file_node *node_look_up(struct file_nodes *nodes, struct file_node *parent, const char *name,
                               const struct stat *status);
void node_forget(struct file_nodes *nodes, uint64_t id, uint64_t lookups);

/* These follow a removal and a rename that have succeeded. */
void node_remove(struct file_nodes *nodes, struct file_node *parent, const char *name);
void node_rename(struct file_nodes *nodes, struct file_node *parent, const char *name,
                 struct file_node *new_parent, const char *new_name, bool exchange);

/* The first takes over a descriptor of the node's, and the second closes it. */
void node_add_fd(struct file_nodes *nodes, struct file_node *node, int fd);
void node_close_fd(struct file_nodes *nodes, int fd);
