// SPDX-License-Identifier: GPL-2.0-only
/* These threads must use no path from the root, as they would wait for themselves there. */

#include "isolation/init/file_relay.h"

#include "base/file.h"
#include "base/log.h"
#include "checked/caller.h"
#include "isolation/link/files.h"
#include <fcntl.h>
#include <pthread.h>
#include <sys/mount.h>
#include <sys/stat.h>

static struct {
	int fuse, port, proc;
} relay;

static bool may_be_checked(const struct fuse_in_header *header)
{
	uint32_t opcode = header->opcode;

	if (opcode == FUSE_OPEN)
		return ((const struct fuse_open_in *)(header + 1))->flags & O_TRUNC;
	return opcode == FUSE_CREATE || opcode == FUSE_RENAME || opcode == FUSE_LINK ||
	       opcode == FUSE_UNLINK || opcode == FUSE_MKDIR || opcode == FUSE_RMDIR ||
	       opcode == FUSE_SYMLINK || opcode == FUSE_SETATTR;
}

static enum file_caller classify(const struct fuse_in_header *header)
{
	char process[16];

	snprintf(process, sizeof(process), "%u", header->pid);
	if (!may_be_checked(header) || !caller_is_git(relay.proc, process))
		return FILE_CALLER_ANY;
	if (header->opcode == FUSE_RENAME && caller_is_in_install_script(relay.proc, process))
		return FILE_CALLER_GIT_IN_SCRIPT;
	return FILE_CALLER_GIT;
}

static void *copy_requests(void *unused)
{
	static union {
		struct fuse_in_header header;
		char bytes[MAX_FILE_MESSAGE];
	} request;

	for (;;) {
		ssize_t size = read(relay.fuse, &request, sizeof(request));

		/* ENOENT means that a request was interrupted before it could be read. */
		if (size < 0 && (errno == ENOENT || errno == EINTR))
			continue;
		if (size < 0)
			return NULL;
		request.header.pid = classify(&request.header);
		if (stream_write(relay.port, &request, size) < 0)
			return NULL;
	}
}

/* /dev/fuse takes each reply in one write. It refuses one whose caller has died, which is no error.
 */
static void *copy_replies(void *unused)
{
	static union {
		struct fuse_out_header header;
		char bytes[MAX_FILE_MESSAGE];
	} reply;
	size_t held = 0;

	for (;;) {
		ssize_t size = read(relay.port, reply.bytes + held, sizeof(reply) - held);

		if (size <= 0)
			return NULL;
		held += size;
		while (held >= sizeof(reply.header) && held >= reply.header.len) {
			size_t length = reply.header.len;

			stream_write(relay.fuse, &reply, length);
			held -= length;
			memmove(reply.bytes, reply.bytes + length, held);
		}
	}
}

int file_relay_start(const char *path, int port, int proc)
{
	_cleanup_free_ char *options = NULL;
	pthread_t thread;
	int r;

	relay.fuse = open("/dev/fuse", O_RDWR | O_CLOEXEC);
	relay.port = port;
	relay.proc = proc;
	if (relay.fuse < 0)
		return log_error(errno, "cannot open /dev/fuse: %m");
	/* The host checks each access, so the guest's kernel need not. */
	options =
		xformat("fd=%d,rootmode=%o,user_id=0,group_id=0,allow_other", relay.fuse, S_IFDIR);
	mkdir(path, 0755);
	if (mount("host", path, "fuse", MS_NOSUID | MS_NODEV, options) < 0)
		return log_error(errno, "cannot mount the host's files: %m");
	r = pthread_create(&thread, NULL, copy_requests, NULL);
	if (!r)
		r = pthread_create(&thread, NULL, copy_replies, NULL);
	return r ? log_error(r, "cannot start a thread: %m") : 0;
}
