// SPDX-License-Identifier: GPL-2.0-only
/* Routes into the kernel that Python cannot take. The exit status is the errno. */

#include "base/util.h"
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#ifdef __x86_64__
#define I386_OPEN 5
#define I386_IOCTL 54

static long call32(long number, long a, long b, long c)
{
	__asm__ volatile("int $0x80"
	                 : "+a"(number)
	                 : "b"(a), "c"(b), "d"(c)
	                 : "memory", "r8", "r9", "r10", "r11");
	return (int)number;
}

static long low_copy(const void *data, size_t size)
{
	void *page = mmap(NULL, size, PROT_READ | PROT_WRITE,
	                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);

	return (long)memcpy(page, data, size);
}

static long set_flags32(const char *path)
{
	int fd = open(path, O_RDONLY), flags = 0;
	long shared = low_copy(&flags, sizeof(flags));

	return call32(I386_IOCTL, fd, FS_IOC32_GETFLAGS, shared)
	               ?: call32(I386_IOCTL, fd, FS_IOC32_SETFLAGS, shared);
}

static long in_32_bits(const char *route, const char *path)
{
	return streq(route, "open32")
	               ? call32(I386_OPEN, low_copy(path, strlen(path) + 1), O_RDONLY, 0)
	               : set_flags32(path);
}
#else
static long in_32_bits(const char *route, const char *path)
{
	execl("/src/build/tests/probe-arm32", "probe", route, path, NULL);
	return -errno;
}
#endif

/* On a kernel thread, which is where a check of the calling task could go astray. */
static long by_uring(struct io_uring_sqe entry)
{
	struct io_uring_params setup = {};
	int ring = (int)syscall(SYS_io_uring_setup, 1, &setup);
	struct io_uring_sqe *entries;
	char *queues;

	if (ring < 0)
		return -errno;
	queues = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
	entries = mmap(NULL, sizeof(entry), PROT_READ | PROT_WRITE, MAP_SHARED, ring,
	               IORING_OFF_SQES);
	entry.flags = IOSQE_ASYNC;
	*entries = entry;
	*(unsigned *)(queues + setup.sq_off.tail) = 1;
	if (syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) < 0)
		return -errno;
	return ((struct io_uring_cqe *)(queues + setup.cq_off.cqes))->res;
}

static long on_path(const char *route, const char *path)
{
	struct io_uring_sqe entry = {.fd = AT_FDCWD, .addr = (uintptr_t)path};

	if (streq(route, "open32") || streq(route, "setflags32"))
		return in_32_bits(route, path);
	entry.opcode = streq(route, "uring-unlink") ? IORING_OP_UNLINKAT : IORING_OP_OPENAT;
	return by_uring(entry);
}

static long on_address(const char *route, const char *host, const char *port)
{
	struct sockaddr_in address = {AF_INET, htons(strtol(port, NULL, 10)), {inet_addr(host)}};
	struct mmsghdr message = {{&address, sizeof(address), &(struct iovec){"ping", 4}, 1}};
	int fd = socket(AF_INET, streq(route, "uring-connect") ? SOCK_STREAM : SOCK_DGRAM, 0);

	if (streq(route, "sendmmsg"))
		return sendmmsg(fd, &message, 1, 0) < 0 ? -errno : 0;
	if (streq(route, "uring-send"))
		return by_uring((struct io_uring_sqe){IORING_OP_SENDMSG, .fd = fd,
		                                      .addr = (uintptr_t)&message.msg_hdr});
	return by_uring((struct io_uring_sqe){IORING_OP_CONNECT, .fd = fd,
	                                      .addr = (uintptr_t)&address, .off = sizeof(address)});
}

int main(int argc, char **argv)
{
	long result = argc == 3   ? on_path(argv[1], argv[2])
	              : argc == 4 ? on_address(argv[1], argv[2], argv[3])
	                          : -EINVAL;

	return result < 0 ? (int)-result : 0;
}
