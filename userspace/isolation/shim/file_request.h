/* SPDX-License-Identifier: GPL-2.0-only */
/* Parses the FUSE requests of a guest, which may send anything. Nothing here logs. */
#pragma once

#include "base/util.h"
#include "isolation/link/files.h"

/* The pointers lead into the message. */
struct file_request {
	struct fuse_in_header header;
	union {
		struct fuse_init_in init;
		struct fuse_forget_in forget;
		struct fuse_batch_forget_in batch_forget;
		struct fuse_setattr_in setattr;
		struct fuse_mknod_in mknod;
		struct fuse_mkdir_in mkdir;
		struct fuse_rename2_in rename; /* without flags for FUSE_RENAME */
		struct fuse_link_in link;
		struct fuse_open_in open;
		struct fuse_create_in create;
		struct fuse_read_in read;
		struct fuse_write_in write;
		struct fuse_release_in release;
		struct fuse_fsync_in fsync;
		struct fuse_flush_in flush;
		struct fuse_access_in access;
		struct fuse_fallocate_in fallocate;
		uint64_t handle; /* comes first in each request that has one */
	};
	const char *name, *new_name; /* each is one name in a directory, and not . or .. */
	const char *target;          /* of a symbolic link */
	const char *data;            /* of a write, or the entries of a batch */
};

/*
 * Returns -ENOSYS for an operation that is not served, and -EBADMSG for a malformed request. The
 * header is set in either case, unless the message is shorter than that.
 */
int file_request_parse(const char *bytes, size_t size, struct file_request *ret);
