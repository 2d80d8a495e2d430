// SPDX-License-Identifier: GPL-2.0-only
/* The file server, with a guest whose kernel has been taken over. */

#include "test.h"

#include "base/file.h"
#include "isolation/shim/file_server.h"
#include <pthread.h>
#include <sys/socket.h>

struct guest {
	int ends[2];
	pthread_t server;
	struct fuse_entry_out entry; /* the last reply */
};

static void *serve(void *guest)
{
	int socket = ((struct guest *)guest)->ends[1];

	file_server_main(socket, &(strings){});
	close(socket);
	return NULL;
}

/* Returns 0 or a negative errno. */
static int ask(struct guest *guest, uint32_t opcode, uint64_t node, const void *body, size_t size)
{
	struct fuse_in_header in = {
		.len = sizeof(in) + size, .opcode = opcode, .unique = 1, .nodeid = node};
	struct fuse_out_header out = {};
	char reply[sizeof(guest->entry) + sizeof(struct fuse_open_out)];

	stream_write(guest->ends[0], &in, sizeof(in));
	send(guest->ends[0], body, size, MSG_NOSIGNAL);
	while (!out.unique)
		if (stream_read(guest->ends[0], &out, sizeof(out)) < 0 ||
		    stream_read(guest->ends[0], reply, out.len - sizeof(out)) < 0)
			return -EPIPE;
	if (out.len >= sizeof(out) + sizeof(guest->entry))
		memcpy(&guest->entry, reply, sizeof(guest->entry));
	return out.error;
}

static int look_up(struct guest *guest, uint64_t node, const char *name)
{
	return ask(guest, FUSE_LOOKUP, node, name, strlen(name) + 1);
}

static uint64_t walk(struct guest *guest, const char *path)
{
	char *rest = keep(xstrdup(path + 1));

	guest->entry.nodeid = FUSE_ROOT_ID;
	for (const char *name; (name = strsep(&rest, "/"));)
		CU_ASSERT_EQUAL(look_up(guest, guest->entry.nodeid, name), 0);
	return guest->entry.nodeid;
}

TEST(a_guest_cannot_reach_the_memory_of_the_sandboxes_processes)
{
	const struct fuse_open_in read_write = {.flags = O_RDWR};
	const struct {
		struct fuse_create_in in;
		char name[4];
	} create = {.in = {.flags = O_RDWR}, .name = "mem"};
	const char *directory = keep(xformat("%s/directory", keep(getcwd(NULL, 0)))),
		   *file = keep(xformat("%s/mem", directory));
	struct guest guest = {};
	uint64_t directory_node, file_node;

	CU_ASSERT_FATAL(socketpair(AF_UNIX, SOCK_STREAM, 0, guest.ends) == 0 &&
	                pthread_create(&guest.server, NULL, serve, &guest) == 0);
	CU_ASSERT(mkdir(directory, 0700) == 0 && file_replace(file, "", 0) == 0);
	directory_node = walk(&guest, directory);
	file_node = walk(&guest, file);
	CU_ASSERT_EQUAL(ask(&guest, FUSE_OPEN, file_node, &read_write, sizeof(read_write)), 0);
	CU_ASSERT_EQUAL(look_up(&guest, walk(&guest, "/proc"), "self"), -ENOENT);

	/* The nodes stay, and their paths now lead to a file that this process can open. */
	CU_ASSERT(tree_remove(directory) == 0 && symlink("/proc/self", directory) == 0);
	CU_ASSERT_EQUAL(close(open(file, O_RDWR | O_CLOEXEC)), 0);
	CU_ASSERT_EQUAL(look_up(&guest, directory_node, "mem"), -ENOENT);
	CU_ASSERT_EQUAL(ask(&guest, FUSE_OPEN, file_node, &read_write, sizeof(read_write)),
	                -EACCES);
	CU_ASSERT_EQUAL(ask(&guest, FUSE_CREATE, directory_node, &create, sizeof(create)), -EACCES);

	/* A handle is no way to the server's other descriptors, and a name has no slash. */
	CU_ASSERT_EQUAL(ask(&guest, FUSE_READ, file_node,
	                    &(struct fuse_read_in){.fh = guest.ends[1]},
	                    sizeof(struct fuse_read_in)),
	                -EBADF);
	CU_ASSERT_EQUAL(look_up(&guest, FUSE_ROOT_ID, "proc/self"), -EPIPE);
	close(guest.ends[0]);
	pthread_join(guest.server, NULL);
}
