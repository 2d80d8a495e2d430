// SPDX-License-Identifier: GPL-2.0-only

#include "isolation/microvm/kernel.h"

#include "base/file.h"
#include "base/log.h"
#include <sys/stat.h>
#include <sys/utsname.h>

#define MAX_FILE (64 << 20)

/* These are from the kernel's Documentation/arch/x86/boot.rst. */
#define HEADER_MAGIC_AT 0x202
#define VERSION_POINTER_AT 0x20e
#define VERSION_BASE 0x200
#define MAX_RELEASE 128

static const char *const needed_modules[] = {"virtio_mmio", "virtio_console", "virtio_net", "fuse",
                                             "overlay"};

static char *find_hosts_image(void)
{
	struct utsname system;
	char *path;

	uname(&system);
	path = xformat("/lib/modules/%s/vmlinuz", system.release);
	if (access(path, F_OK) < 0)
		replace(&path, xformat("/boot/vmlinuz-%s", system.release));
	return path;
}

static int read_release(const char *image, char ret[MAX_RELEASE])
{
	_cleanup_close_ int fd = open(image, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	char magic[4] = "";
	uint16_t pointer;

	if (fd < 0)
		return log_error(
			errno,
			"cannot read the kernel %s: %m; name one that you can read with --kernel",
			image);
	memset(ret, 0, MAX_RELEASE);
	if (pread(fd, magic, sizeof(magic), HEADER_MAGIC_AT) < 0 ||
	    memcmp(magic, "HdrS", sizeof(magic)) != 0 ||
	    pread(fd, &pointer, sizeof(pointer), VERSION_POINTER_AT) != sizeof(pointer) ||
	    pread(fd, ret, MAX_RELEASE - 1, VERSION_BASE + pointer) <= 0)
		return log_error(ENOEXEC, "%s is no kernel image for x86-64, as a vmlinuz is",
		                 image);
	ret[strcspn(ret, " /")] = 0;
	return 0;
}

/* They lie beside the image, or where its package was unpacked, or where the host has them. */
static char *find_modules(const char *image, const char *release)
{
	_cleanup_free_ char *directory = path_parent(image);
	_cleanup_(strings_clear) strings places = {};

	vec_push(&places, xstrdup(directory));
	vec_push(&places, xformat("%s/../usr/lib/modules/%s", directory, release));
	vec_push(&places, xformat("%s/../lib/modules/%s", directory, release));
	vec_push(&places, xformat("/lib/modules/%s", release));
	for_each(place, &places) {
		_cleanup_free_ char *list = xformat("%s/modules.dep", *place);

		if (access(list, F_OK) == 0)
			return realpath(*place, NULL);
	}
	return NULL;
}

int guest_kernel_find(const char *named, struct guest_kernel *ret)
{
	_cleanup_free_ char *given = named ? xstrdup(named) : find_hosts_image();
	char release[MAX_RELEASE];
	int r = read_release(given, release);

	if (r < 0)
		return r;
	ret->image = realpath(given, NULL);
	if (!ret->image)
		return log_error(errno, "cannot find %s: %m", given);
	ret->modules = find_modules(ret->image, release);
	return 0;
}

void guest_kernel_clear(struct guest_kernel *kernel)
{
	free(TAKE_PTR(kernel->image));
	free(TAKE_PTR(kernel->modules));
}

/* A line of modules.dep names a module, and then all that it needs, of which the last comes first.
 */
static void add_module(const char *list, const char *name, strings *out)
{
	_cleanup_free_ char *wanted = xformat("/%s.ko", name), *copy = xstrdup(list);
	char *rest = copy;

	for (char *line; (line = strsep(&rest, "\n"));) {
		const char *found = strstr(line, wanted);
		char *colon = strchr(line, ':');

		if (!found || !colon || found > colon)
			continue;
		memmove(colon, colon + 1, strlen(colon));
		for (char *space = line; space;) {
			space = strrchr(line, ' ');
			if (!strings_have(out, space ? space + 1 : line))
				vec_push(out, xstrdup(space ? space + 1 : line));
			if (space)
				*space = 0;
		}
	}
}

/* This is cpio's "newc" format, in which names and contents are padded to four bytes. */
static void add_entry(FILE *archive, const char *name, mode_t mode, const char *bytes, size_t size)
{
	fprintf(archive, "070701%08X%08X%08X%08X%08X%08X%08zX%032X%08zX%08X%s%c", 0, mode, 0, 0, 1,
	        0, size, 0, strlen(name) + 1, 0, name, 0);
	fwrite("\0\0\0", 1, -ftell(archive) & 3, archive);
	fwrite(bytes, 1, size, archive);
	fwrite("\0\0\0", 1, -size & 3, archive);
}

static int add_file(FILE *archive, const char *name, const char *path)
{
	_cleanup_free_ char *bytes = NULL;
	size_t size;
	int r = file_read(path, MAX_FILE, &bytes, &size);

	if (r < 0)
		return log_error(r, "cannot read %s: %m", path);
	add_entry(archive, name, S_IFREG | 0755, bytes, size);
	return 0;
}

/* A module that is not listed is taken to be built in. If it is not, init says what it lacks. */
static int add_modules(FILE *archive, const char *directory)
{
	_cleanup_free_ char *path = xformat("%s/modules.dep", directory), *list = NULL;
	_cleanup_(strings_clear) strings modules = {};
	int r = file_read(path, MAX_FILE, &list, NULL);

	if (r < 0)
		return log_error(r, "cannot read %s: %m", path);
	for (size_t i = 0; i < ELEMENTS(needed_modules); i++)
		add_module(list, needed_modules[i], &modules);
	add_entry(archive, "modules", S_IFDIR | 0755, "", 0);
	for (size_t i = 0; r >= 0 && i < modules.count; i++) {
		_cleanup_free_ char *name =
			xformat("modules/%02zu-%s", i, basename(modules.items[i]));

		replace(&path, path_absolute(directory, modules.items[i]));
		r = add_file(archive, name, path);
	}
	return r;
}

int guest_kernel_make_initramfs(const struct guest_kernel *kernel, const char *init)
{
	_cleanup_free_ char *bytes = NULL;
	size_t size;
	FILE *archive = must(open_memstream(&bytes, &size));
	int r = add_file(archive, "init", init);

	if (r >= 0 && kernel->modules)
		r = add_modules(archive, kernel->modules);
	add_entry(archive, "TRAILER!!!", 0, "", 0);
	must(fclose(archive) == 0 ? bytes : NULL);
	if (r < 0)
		return r;
	r = memfd_with(bytes, size);
	return r < 0 ? log_error(r, "cannot make the initramfs: %m") : r;
}
