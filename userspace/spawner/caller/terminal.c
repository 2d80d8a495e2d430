// SPDX-License-Identifier: GPL-2.0-only

#include "spawner/caller/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define DEV_PTMX makedev(5, 2)

/* A terminal that is not the controlling one has no foreground, and can always be used. */
static bool is_in_foreground(const struct terminal *terminal)
{
	pid_t group = tcgetpgrp(terminal->input);

	return group < 0 || group == getpgrp();
}

void terminal_find(struct terminal *terminal, bool wanted, struct spawn_request *request)
{
	*terminal = (struct terminal){.input = -EBADF,
	                              .output = -EBADF,
	                              .controlling = -EBADF,
	                              .master = -EBADF,
	                              .keys = RELAY_NONE,
	                              .screen = RELAY_NONE};
	if (!wanted)
		return;
	for (int fd = STDERR_FILENO; fd >= STDIN_FILENO; fd--) {
		if (!isatty(fd))
			continue;
		request->streams[fd] = STREAM_TERMINAL;
		*(fd == STDIN_FILENO ? &terminal->input : &terminal->output) = fd;
	}
	terminal->shared = terminal->output != STDOUT_FILENO;
	/* In a pipeline, the command gets the keys only once it tries to use the terminal. */
	request->in_foreground = terminal->input >= 0 && !terminal->shared;
	if (terminal->input < 0 || terminal->output < 0)
		terminal->controlling = open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (terminal->input < 0)
		terminal->input =
			terminal->controlling >= 0 ? terminal->controlling : terminal->output;
	if (terminal->output < 0)
		terminal->output =
			terminal->controlling >= 0 ? terminal->controlling : terminal->input;
	if (terminal->input < 0)
		return;
	request->has_terminal = true;
	request->in_foreground &= is_in_foreground(terminal);
	tcgetattr(terminal->input, &request->terminal);
	ioctl(terminal->output, TIOCGWINSZ, &request->window);
}

int terminal_attach(struct terminal *terminal, int master, bool is_relayed)
{
	struct stat status;

	if (terminal->input < 0 || terminal->master >= 0 || fstat(master, &status) < 0)
		return -ENOTTY;
	if (is_relayed ? !S_ISSOCK(status.st_mode)
	               : !S_ISCHR(status.st_mode) || status.st_rdev != DEV_PTMX)
		return -ENOTTY;
	terminal->master = master;
	fcntl(master, F_SETFL, O_NONBLOCK);
	relay_open(&terminal->screen, master, terminal->output);
	relay_open(&terminal->keys, -EBADF, master);
	return 0;
}

bool terminal_take(struct terminal *terminal)
{
	struct termios raw;

	if (terminal->master < 0 || !is_in_foreground(terminal))
		return false;
	if (terminal->taken || tcgetattr(terminal->input, &terminal->saved) < 0)
		return true;
	raw = terminal->saved;
	cfmakeraw(&raw);
	if (terminal->shared)
		raw.c_oflag = terminal->saved.c_oflag;
	tcsetattr(terminal->input, TCSANOW, &raw);
	terminal->taken = true;
	terminal->keys.from = terminal->input;
	return true;
}

void terminal_release(struct terminal *terminal)
{
	if (TAKE_AS(terminal->taken, false) && is_in_foreground(terminal))
		tcsetattr(terminal->input, TCSANOW, &terminal->saved);
	terminal->keys.from = -EBADF;
}

void terminal_step_keys(struct terminal *terminal)
{
	size_t size = relay_step(&terminal->keys);
	cc_t last;

	if (!size)
		return;
	last = (cc_t)terminal->keys.bytes[size - 1];
	terminal->typed_signal = last == terminal->saved.c_cc[VINTR]   ? SIGINT
	                         : last == terminal->saved.c_cc[VSUSP] ? SIGTSTP
	                                                               : 0;
}

/* Unless the caller's terminal is raw, it puts a carriage return before each newline itself. */
size_t terminal_step_screen(struct terminal *terminal)
{
	struct relay *screen = &terminal->screen;
	size_t size = relay_step(screen), kept = 0;

	if (!size || (terminal->taken && !terminal->shared))
		return size;
	for (size_t i = 0; i < size; i++)
		if (screen->bytes[i] != '\r' || i + 1 == size || screen->bytes[i + 1] != '\n')
			screen->bytes[kept++] = screen->bytes[i];
	screen->end = kept;
	return size;
}

void terminal_clear(struct terminal *terminal)
{
	terminal_release(terminal);
	relay_close(&terminal->keys);
	relay_close(&terminal->screen);
	closep(&terminal->master);
	closep(&terminal->controlling);
}
