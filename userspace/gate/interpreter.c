// SPDX-License-Identifier: GPL-2.0-only

#include "gate/interpreter.h"

#include <elf.h>
#include <fcntl.h>

#ifdef __aarch64__
#define NATIVE_MACHINE EM_AARCH64
#elif defined(__x86_64__)
#define NATIVE_MACHINE EM_X86_64
#endif

static int parse_script_line(const char *line, char ret_path[PATH_MAX])
{
	const char *name = line + strspn(line, " \t");
	size_t length = strcspn(name, " \t\n");

	if (!length)
		return INTERPRETER_NONE;
	*(char *)mempcpy(ret_path, name, length) = 0;
	return INTERPRETER_SCRIPT;
}

/* The kernel refuses to execute a file whose headers cannot be read, so that needs no error here.
 */
static int read_elf_loader(int fd, const Elf64_Ehdr *header, char ret_path[PATH_MAX])
{
	for (size_t i = 0; i < header->e_phnum; i++) {
		Elf64_Phdr segment;
		ssize_t size = pread(fd, &segment, sizeof(segment),
		                     (off_t)(header->e_phoff + i * sizeof(segment)));

		if (size != sizeof(segment))
			break;
		if (segment.p_type != PT_INTERP)
			continue;
		size = pread(fd, ret_path, PATH_MAX, (off_t)segment.p_offset);
		return size > 0 && memchr(ret_path, 0, size) ? INTERPRETER_ELF : INTERPRETER_NONE;
	}
	return INTERPRETER_NONE;
}

int interpreter_read(const struct file *program, char ret_path[PATH_MAX],
                     char ret_header[HEADER_SIZE])
{
	_cleanup_close_ int fd = open(fd_path(program->fd).text, O_RDONLY | O_CLOEXEC);
	union {
		char text[HEADER_SIZE];
		Elf64_Ehdr elf;
	} start = {.text = ""};

	if (fd < 0 || read(fd, start.text, HEADER_SIZE - 1) < 0)
		return last_error();
	memcpy(ret_header, start.text, HEADER_SIZE);
	if (startswith(start.text, "#!"))
		return parse_script_line(start.text + strlen("#!"), ret_path);
	/* Another machine's program goes to an emulator, which finds its loader elsewhere. */
	if (startswith(start.text, ELFMAG) && start.elf.e_machine == NATIVE_MACHINE)
		return read_elf_loader(fd, &start.elf, ret_path);
	return INTERPRETER_NONE;
}
