// SPDX-License-Identifier: GPL-2.0-only
/*
 * idle OBJECT COMMAND...: runs a command while each hook that a BPF object uses has a program
 * that does nothing. No enforcer on those hooks can cost less.
 */

#include "base/util.h"
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sys/wait.h>

static int need(int result)
{
	if (result < 0) {
		perror("idle");
		exit(1);
	}
	return result;
}

static void attach_like(const struct bpf_program *program, int cgroup)
{
	const char *section = bpf_program__section_name(program);
	bool on_cgroup = startswith(section, "cgroup");
	LIBBPF_OPTS(bpf_prog_load_opts, options,
	            .expected_attach_type = bpf_program__expected_attach_type(program));
	const struct bpf_insn allow[] = {
		{.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = on_cgroup},
		{.code = BPF_JMP | BPF_EXIT},
	};
	int fd;

	if (!on_cgroup) {
		int id = libbpf_find_vmlinux_btf_id(strchr(section, '/') + 1,
		                                    options.expected_attach_type);

		if (id == -ESRCH || id == -ENOENT) /* an older kernel lacks some */
			return;
		options.attach_btf_id = need(id);
	}
	fd = need(bpf_prog_load(bpf_program__type(program), "idle", "GPL", allow, ELEMENTS(allow),
	                        &options));
	need(on_cgroup ? bpf_link_create(fd, cgroup, options.expected_attach_type, NULL)
	               : bpf_raw_tracepoint_open(NULL, fd));
}

int main(int argc, char **argv)
{
	struct bpf_object *object = argc > 2 ? bpf_object__open(argv[1]) : NULL;
	int cgroup = need(open("/sys/fs/cgroup", O_RDONLY | O_CLOEXEC));
	struct bpf_program *program;
	int status;

	need(object ? 0 : -1);
	libbpf_set_print(NULL);
	bpf_object__for_each_program(program, object)
		if (!strstr(bpf_program__name(program), "_before_"))
			attach_like(program, cgroup);
	if (!need(fork()))
		need(execvp(argv[2], argv + 2));
	need(wait(&status));
	return status != 0;
}
