// SPDX-License-Identifier: GPL-2.0-only
/* `diff`, `apply`, `snapshot` and `restore`. run/ephemeral/job.h says how they are served. */

#include "cli/commands.h"

#include "base/file.h"
#include "base/message.h"
#include "base/text.h"
#include "run/control_client.h"

static int copy_to(int fd, FILE *out)
{
	char bytes[1 << 16];

	for (off_t at = 0;;) {
		ssize_t size = pread(fd, bytes, sizeof(bytes), at);

		if (size <= 0)
			return size < 0 ? log_error(errno, "cannot read the answer: %m") : 0;
		if (fwrite(bytes, size, 1, out) != 1)
			return 0; /* main() reports this */
		at += size;
	}
}

static int run_job(const struct command_line *line, json_t *request)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data files = {};
	const char *id = line->arguments[0];
	_cleanup_close_ int channel = -EBADF;
	json_auto_t *unused = NULL;
	int status;

	json_object_set_new(request, "job", json_string(line->command->name));
	json_object_set_new(request, "json", json_boolean(option_is_given(line, OPTION_JSON)));
	json_object_set_new(request, "force", json_boolean(option_is_given(line, OPTION_FORCE)));
	channel = control_open_channel(id, request, &unused);
	if (channel < 0)
		return EXIT_FAILURE;
	if (message_receive(channel, &status, sizeof(status), &files, 0) != sizeof(status) ||
	    files.count != 2) {
		log_notice("the %s in sandbox %s was killed%s", line->command->name, id,
		           streq(line->command->name, "apply")
		                   ? "; the next apply in this project undoes what it had begun"
		                   : "");
		return EXIT_FAILURE;
	}
	if (copy_to(files.fds[0], stdout) < 0)
		status = EXIT_FAILURE;
	fflush(stdout);
	copy_to(files.fds[1], stderr);
	return status;
}

int command_changes(const struct command_line *line)
{
	json_auto_t *request = must(json_pack("{s[]}", "paths"));
	_cleanup_free_ char *here = getcwd(NULL, 0), *digits = text_hex(here ?: "/");

	json_object_set_new(request, "directory", json_string(digits));
	for (int i = 1; i < line->argument_count; i++) {
		replace(&digits, text_hex(line->arguments[i]));
		json_array_append_new(json_object_get(request, "paths"), json_string(digits));
	}
	return run_job(line, request);
}

int command_restore(const struct command_line *line)
{
	_cleanup_free_ char *name = text_utf8(line->arguments[1]);
	json_auto_t *request = must(json_pack("{ss}", "snapshot", name));

	return run_job(line, request);
}
