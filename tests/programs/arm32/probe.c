// SPDX-License-Identifier: GPL-2.0-only
/*
 * The 32-bit routes of ../probe.c on arm64, where only a 32-bit program can take them. It has no C
 * library. The exit status is the errno.
 */

enum {
	EXIT = 1,
	OPEN = 5,
	IOCTL = 54
};

#define FS_IOC32_GETFLAGS 0x80046601
#define FS_IOC32_SETFLAGS 0x40046602

static long call(long number, long a, long b, long c)
{
	register long r7 __asm__("r7") = number, r0 __asm__("r0") = a, r1 __asm__("r1") = b,
			 r2 __asm__("r2") = c;

	__asm__ volatile("svc 0" : "+r"(r0) : "r"(r7), "r"(r1), "r"(r2) : "memory");
	return r0;
}

/* The stack has argc, the program's name, "open32" or "setflags32", and a path. */
void start(char **stack)
{
	long fd = call(OPEN, (long)stack[3], 0, 0), result = fd;
	int flags = 0;

	if (fd >= 0 && stack[2][0] == 's')
		result = call(IOCTL, fd, FS_IOC32_GETFLAGS, (long)&flags)
		                 ?: call(IOCTL, fd, FS_IOC32_SETFLAGS, (long)&flags);
	call(EXIT, result < 0 ? -result : 0, 0, 0);
}

__asm__(".globl _start\n_start: mov r0, sp\nb start");
