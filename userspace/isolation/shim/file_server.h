/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Serves the host's files to a microVM. It is a process of the sandbox, so the policy checks and
 * logs its calls as it would the command's own, and it decides nothing itself. The one exception is
 * /proc: a sandbox may write the memory of its own processes there, and the guest would escape into
 * them.
 */
#pragma once

#include "isolation/shim/file_nodes.h"
#include "isolation/shim/file_request.h"

struct file_server {
	int socket;
	struct file_nodes nodes;
	uid_t uid;
	gid_t gid;
	dev_t proc;

	/*
	 * The guest's user is root. The host's user then appears as root too. In the lower layer of
	 * the guest's overlay, what only the host's root may read appears empty, so that the guest
	 * can replace it.
	 */
	bool for_root;
	const strings *settings;

	int staged_fd; /* a copy of CHECKED_FD while that is open, or negative */
};

/* One request, on the file that it names. */
struct file_call {
	struct file_server *server;
	const struct file_request *request;
	struct file_node *node;
	char path[PATH_MAX]; /* with the request's name, if it has one */
	int path_error;
	int fd; /* the request's handle, if it has one */
	union {
		struct {
			struct fuse_entry_out entry;
			struct fuse_open_out created;
		};
		struct fuse_attr_out attributes;
		struct fuse_open_out opened;
		struct fuse_write_out written;
		struct fuse_statfs_out statfs;
		struct fuse_init_out init;
		char bytes[MAX_FILE_DATA];
	} * reply;
};

/* A function of this type returns the size of its reply, or a negative errno. */
typedef ssize_t file_operation_fn(struct file_call *call);

/* file_entries.c has the operations on names and attributes. */
file_operation_fn file_lookup, file_getattr, file_setattr, file_readlink, file_make, file_link,
	file_remove, file_rename, file_access, file_statfs;

/* file_contents.c has those on open files. */
file_operation_fn file_open, file_create, file_read_data, file_write_data, file_readdir, file_sync,
	file_allocate, file_flush, file_release;

/* Fills in call->reply->entry for a file that is at the request's name. Returns its node. */
struct file_node *file_reply_entry(struct file_call *call, struct stat *status);

/* Returns an inode number that no file on another of the host's file systems is likely to have. */
uint64_t file_inode_number(dev_t device, uint64_t inode);

/* Whether the guest sees the path only through its overlay, where no change reaches the host. */
bool file_is_in_lower_layer(const struct file_server *server, const char *path);

/* Whether the file appears empty: see `for_root`. */
bool file_appears_empty(const struct file_server *server, const char *path,
                        const struct stat *status);

/* Has the guest drop the attributes that it has cached. */
void file_server_invalidate(const struct file_server *server, const struct file_node *node);

/* Serves until the socket is closed, and returns the process's exit status. */
int file_server_main(int socket, const strings *settings);
