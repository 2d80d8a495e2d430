// SPDX-License-Identifier: GPL-2.0-only
/*
 * An execve() can bring a file's contents into a process in four ways: as the program, as its ELF
 * loader, as a descriptor for an interpreter of binfmt_misc, and as the argument in a #! line.
 */

#include "gate/exec_image.h"

#include "base/file.h"
#include "gate/file_rule.h"
#include "gate/report.h"
#include <elf.h>

#define AUXV_ENTRIES 64

/* Returns how many bytes could be read. */
static size_t read_some_memory(pid_t pid, uint64_t address, void *ret, size_t size)
{
	struct iovec local = {.iov_base = ret, .iov_len = size},
		     remote = call_buffer(address, size);
	ssize_t got = process_vm_readv(pid, &local, 1, &remote, 1, 0);

	return got < 0 ? 0 : got;
}

void checked_exec_set_name(struct checked_exec *exec, int dirfd, const char *path)
{
	_cleanup_free_ char *by_fd = xformat("/dev/fd/%d/%s", dirfd, path);

	memcpy(exec->known.name, path, strnlen(path, HEADER_SIZE));
	memcpy(exec->known.name_by_fd, by_fd, strnlen(by_fd, HEADER_SIZE));
}

void checked_exec_read_arguments(struct checked_exec *exec, const struct call *call, uint64_t argv)
{
	uint64_t pointers[PREFIX_ARGUMENTS] = {};

	read_some_memory(call->tid, argv, pointers, sizeof(pointers));
	for (size_t i = 0; i < ELEMENTS(pointers) && pointers[i]; i++)
		read_some_memory(call->tid, pointers[i], exec->known.arguments[i], HEADER_SIZE);
}

void checked_exec_clear(struct checked_exec *exec)
{
	for (size_t i = 0; i < ELEMENTS(exec->files); i++)
		file_clear(&exec->files[i]);
}

/* Reads the start of a file in /proc/PID. Returns its size, which is 0 on failure. */
static size_t read_proc_file(pid_t pid, const char *file, void *ret, size_t size)
{
	_cleanup_free_ char *name = xformat("%d/%s", pid, file);
	_cleanup_close_ int fd = openat(gate.proc, name, O_RDONLY | O_CLOEXEC);
	ssize_t got = read(fd, ret, size);

	return got < 0 ? 0 : got;
}

/* Returns NULL if there is no such entry. A 32-bit program's are not found. */
static const Elf64_auxv_t *auxv_find(const Elf64_auxv_t auxv[AUXV_ENTRIES], uint64_t type)
{
	for (size_t i = 0; i < AUXV_ENTRIES && auxv[i].a_type != AT_NULL; i++)
		if (auxv[i].a_type == type)
			return &auxv[i];
	return NULL;
}

int exec_image_id(pid_t pid, struct image_id *ret)
{
	Elf64_auxv_t auxv[AUXV_ENTRIES] = {};
	const Elf64_auxv_t *random;

	read_proc_file(pid, "auxv", auxv, sizeof(auxv));
	random = auxv_find(auxv, AT_RANDOM);
	if (!random || read_some_memory(pid, random->a_un.a_val, ret, sizeof(*ret)) != sizeof(*ret))
		return -EFAULT;
	return 0;
}

static bool refuse_unknown(struct call *call, const char *path)
{
	refuse_always(call, (struct event){.op = OP_EXEC, .rule = BUILTIN_NO_PATH, .path = path},
	              -ENOENT);
	return false;
}

static bool file_is_allowed(struct call *call, const struct checked_exec *exec,
                            const struct file *file)
{
	for (const struct file *each = exec->files;
	     each < exec->files + ELEMENTS(exec->files) && each->fd >= 0; each++)
		if (is_same_inode(&each->status, &file->status))
			return true;
	return file_check(call, &(struct file_request){.file = file, .access = ACCESS_READ},
	                  OP_EXEC) >= 0;
}

/* `link` is one such as "exe", in /proc/PID. */
static int open_proc_link(pid_t pid, const char *link, struct file *ret)
{
	_cleanup_free_ char *name = xformat("%d/%s", pid, link);

	return file_from_fd((int)or_errno(openat(gate.proc, name, O_PATH | O_CLOEXEC)), ret);
}

/*
 * On btrfs and overlays, a mapping shows other numbers than stat() does. Then the path decides. One
 * with a backslash could be the kernel's spelling of another path, with a newline.
 */
static bool is_mapping_of(const struct file *file, const struct statx *mapped, const char *path)
{
	char own_path[PATH_MAX] = "";

	if (file->fd < 0 || is_same_inode(&file->status, mapped))
		return file->fd >= 0;
	if (strchr(path, '\\') && file->status.stx_ino != mapped->stx_ino)
		return false;
	return readlinkat(AT_FDCWD, fd_path(file->fd).text, own_path, sizeof(own_path) - 1) > 0 &&
	       streq(own_path, path);
}

static bool mapping_is_allowed(struct call *call, const struct checked_exec *exec,
                               const struct file *program, const struct statx *mapped,
                               const char *path)
{
	_cleanup_(file_clear) struct file file = FILE_NONE;

	if (is_mapping_of(program, mapped, path))
		return true;
	for (size_t i = 0; i < ELEMENTS(exec->files); i++)
		if (is_mapping_of(&exec->files[i], mapped, path))
			return true;
	file_from_fd(file_openat2(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_SYMLINKS), &file);
	return is_mapping_of(&file, mapped, path) ? file_is_allowed(call, exec, &file)
	                                          : refuse_unknown(call, path);
}

/* A line has the addresses, the access, the offset, MAJOR:MINOR, the inode's number and the path.
 */
static bool mappings_are_allowed(struct call *call, pid_t pid, const struct checked_exec *exec,
                                 const struct file *program)
{
	_cleanup_free_ char *name = xformat("%d/maps", pid), *text = NULL;
	const char *previous = "";

	if (file_read_at(gate.proc, name, &text) < 0 || !*text)
		return false;
	for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;) {
		struct statx mapped = {};

		for (int i = 0; i < 3; i++)
			strsep(&line, " ");
		if (!line)
			return false;
		mapped.stx_dev_major = strtoul(line, &line, 16);
		mapped.stx_dev_minor = strtoul(line + (*line == ':'), &line, 16);
		mapped.stx_ino = strtoull(line, &line, 10);
		line += strspn(line, " ");
		if (mapped.stx_ino && (!streq(line, previous) || strchr(line, '\\')) &&
		    !mapping_is_allowed(call, exec, program, &mapped, line))
			return false;
		previous = line;
	}
	return true;
}

/*
 * For a script the kernel puts the words of its #! line first. Nothing tells where those end, so
 * each word that could be one must be known to the caller. The first is exempt: it names the
 * interpreter, which /proc/PID/exe shows to any process.
 */
static bool arguments_are_known(struct call *call, pid_t pid, const struct checked_exec *exec)
{
	char arguments[(PREFIX_ARGUMENTS + 1) * HEADER_SIZE] = "";
	size_t size = read_proc_file(pid, "cmdline", arguments, sizeof(arguments) - 1);
	const char *word = arguments;

	for (int i = 0; i < PREFIX_ARGUMENTS && word < arguments + size; i++) {
		size_t length = strlen(word);

		if (length >= HEADER_SIZE)
			break;
		if (i && !memmem(&exec->known, sizeof(exec->known), word, length))
			return refuse_unknown(call, NULL);
		word += length + 1;
	}
	return size > 0;
}

static bool descriptor_is_allowed(struct call *call, pid_t pid, const struct checked_exec *exec,
                                  int fd)
{
	_cleanup_(file_clear) struct file file = FILE_NONE;
	_cleanup_free_ char *link = xformat("fd/%d", fd);

	return open_proc_link(pid, link, &file) >= 0 && file_is_allowed(call, exec, &file);
}

bool exec_image_is_allowed(struct call *call, pid_t pid, const struct checked_exec *exec)
{
	_cleanup_(file_clear) struct file program = FILE_NONE;
	Elf64_auxv_t auxv[AUXV_ENTRIES] = {};
	const Elf64_auxv_t *fd;

	if (open_proc_link(pid, "exe", &program) < 0)
		return refuse_unknown(call, NULL);
	if (!file_is_allowed(call, exec, &program) ||
	    !mappings_are_allowed(call, pid, exec, &program))
		return false;
	read_proc_file(pid, "auxv", auxv, sizeof(auxv));
	fd = auxv_find(auxv, AT_EXECFD);
	if (!auxv_find(auxv, AT_EXECFN) ||
	    (fd && !descriptor_is_allowed(call, pid, exec, (int)fd->a_un.a_val)))
		return false;
	return arguments_are_known(call, pid, exec);
}
