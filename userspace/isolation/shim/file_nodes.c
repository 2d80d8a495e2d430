// SPDX-License-Identifier: GPL-2.0-only

#include "isolation/shim/file_nodes.h"

#include <linux/fuse.h>
#include <search.h>
#include <sys/param.h>

static int compare(const void *first, const void *second)
{
	const struct file_node *a = first, *b = second;

	return a->parent == b->parent ? strcmp(a->name, b->name)
	                              : COMPARE(a->parent->id, b->parent->id);
}

static struct file_node *add(struct file_nodes *nodes)
{
	struct file_node *node = xcalloc(1, sizeof(*node));

	node->fd = -EBADF;
	node->id = nodes->free_ids.count ? nodes->free_ids.items[--nodes->free_ids.count]
	                                 : nodes->by_id.count++;
	vec_reserve(&nodes->by_id, nodes->by_id.count);
	return nodes->by_id.items[node->id] = node;
}

void nodes_init(struct file_nodes *nodes)
{
	struct file_node *root;

	*nodes = (struct file_nodes){.by_id.count = FUSE_ROOT_ID};
	root = add(nodes);
	root->type = S_IFDIR;
	root->holders = 1;
}

static void keep(void *node)
{
}

void nodes_clear(struct file_nodes *nodes)
{
	tdestroy(nodes->by_name, keep);
	for (size_t fd = 0; fd < nodes->by_fd.count; fd++)
		if (nodes->by_fd.items[fd])
			close((int)fd);
	for_each(node, &nodes->by_id) {
		if (*node)
			free((*node)->name);
		free(*node);
	}
	free(nodes->by_id.items);
	free(nodes->free_ids.items);
	free(nodes->by_fd.items);
}

struct file_node *node_by_id(const struct file_nodes *nodes, uint64_t id)
{
	return id < nodes->by_id.count ? nodes->by_id.items[id] : NULL;
}

struct file_node *node_by_fd(const struct file_nodes *nodes, uint64_t fd)
{
	return fd < nodes->by_fd.count ? nodes->by_fd.items[fd] : NULL;
}

/* A hostile guest can rename nodes into a circle. The length of the path ends the loop then. */
int node_path(const struct file_node *node, const char *name, char ret[PATH_MAX])
{
	char *start = ret + PATH_MAX - 1;

	*start = 0;
	for (;; name = node->name, node = node->parent) {
		if (name && strlen(name) >= (size_t)(start - ret))
			return -ENAMETOOLONG;
		if (name) {
			start -= strlen(name);
			memcpy(start, name,
			       strlen(name)); // NOLINT(bugprone-not-null-terminated-result):
			                      // the rest follows
			*--start = '/';
		}
		if (!node->parent)
			break;
	}
	if (!*start)
		*--start = '/';
	memmove(ret, start, strlen(start) + 1);
	return node->id == FUSE_ROOT_ID ? 0 : -ESTALE;
}

bool node_is_file(const struct file_node *node, const struct stat *status)
{
	return !node->is_staged && node->type == (status->st_mode & S_IFMT) &&
	       (node->type == S_IFDIR || node->fd < 0 ||
	        (node->told.device == status->st_dev && node->told.inode == status->st_ino));
}

bool file_version_update(struct file_version *version, const struct stat *status)
{
	struct file_version old = *version;

	*version = (struct file_version){.device = status->st_dev,
	                                 .inode = status->st_ino,
	                                 .size = status->st_size,
	                                 .changed = status->st_ctim};
	return old.device != version->device || old.inode != version->inode ||
	       old.size != version->size || old.changed.tv_sec != version->changed.tv_sec ||
	       old.changed.tv_nsec != version->changed.tv_nsec;
}

static struct file_node *find(const struct file_nodes *nodes, struct file_node *parent,
                              const char *name)
{
	struct file_node **found =
		tfind(&(struct file_node){.parent = parent, .name = (char *)name}, &nodes->by_name,
	              compare);

	return found ? *found : NULL;
}

static void give_name(struct file_nodes *nodes, struct file_node *node, struct file_node *parent,
                      const char *name)
{
	node->parent = parent;
	replace(&node->name, xstrdup(name));
	parent->holders++;
	must(tsearch(node, &nodes->by_name, compare));
}

/* Returns the former parent, which may be unused by now. */
static struct file_node *take_name(struct file_nodes *nodes, struct file_node *node)
{
	if (!node || !node->parent)
		return NULL;
	tdelete(node, &nodes->by_name, compare);
	node->parent->holders--;
	return TAKE_PTR(node->parent);
}

static void free_if_unused(struct file_nodes *nodes, struct file_node *node)
{
	while (node && !node->lookups && !node->holders) {
		struct file_node *parent = take_name(nodes, node);

		nodes->by_id.items[node->id] = NULL;
		vec_push(&nodes->free_ids, node->id);
		free(node->name);
		free(node);
		node = parent;
	}
}

struct file_node *node_look_up(struct file_nodes *nodes, struct file_node *parent, const char *name,
                               const struct stat *status)
{
	struct file_node *node = find(nodes, parent, name);

	if (!node || !node_is_file(node, status)) {
		take_name(nodes, node);
		node = add(nodes);
		node->type = status->st_mode & S_IFMT;
		give_name(nodes, node, parent, name);
	}
	node->lookups++;
	return node;
}

void node_forget(struct file_nodes *nodes, uint64_t id, uint64_t lookups)
{
	struct file_node *node = node_by_id(nodes, id);

	if (node)
		node->lookups -= MIN(lookups, node->lookups);
	free_if_unused(nodes, node);
}

void node_remove(struct file_nodes *nodes, struct file_node *parent, const char *name)
{
	free_if_unused(nodes, take_name(nodes, find(nodes, parent, name)));
}

void node_rename(struct file_nodes *nodes, struct file_node *parent, const char *name,
                 struct file_node *new_parent, const char *new_name, bool exchange)
{
	struct file_node *moved = find(nodes, parent, name),
			 *other = find(nodes, new_parent, new_name);

	if (moved == other)
		return;
	take_name(nodes, moved);
	take_name(nodes, other);
	if (moved)
		give_name(nodes, moved, new_parent, new_name);
	if (other && exchange)
		give_name(nodes, other, parent, name);
}

void node_add_fd(struct file_nodes *nodes, struct file_node *node, int fd)
{
	nodes->by_fd.count = MAX(nodes->by_fd.count, fd + 1UL);
	vec_reserve(&nodes->by_fd, nodes->by_fd.count);
	nodes->by_fd.items[fd] = node;
	node->holders++;
	node->fd = fd;
}

void node_close_fd(struct file_nodes *nodes, int fd)
{
	struct file_node *node = TAKE_PTR(nodes->by_fd.items[fd]);

	close(fd);
	node->holders--;
	node->fd = -EBADF;
	for (size_t other = 0; node->holders && other < nodes->by_fd.count; other++)
		if (nodes->by_fd.items[other] == node)
			node->fd = (int)other;
	free_if_unused(nodes, node);
}
