// SPDX-License-Identifier: GPL-2.0-only

#include "cli/keyboard.h"

#include "base/process.h"
#include <ctype.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

#define DEAF_MS 300
#define USUAL_COLUMNS 80

static struct termios original, single_keys;

static void restore_and_die(int number)
{
	tcsetattr(STDIN_FILENO, TCSAFLUSH, &original);
	raise(number);
}

/* A shell resets the terminal when it stops a job. */
static void resume(int number)
{
	tcsetattr(STDIN_FILENO, TCSAFLUSH, &single_keys);
}

void keyboard_open(struct keyboard *keyboard)
{
	static const int fatal[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

	if (!isatty(STDOUT_FILENO) || tcgetattr(STDIN_FILENO, &original) < 0 ||
	    ioctl(STDIN_FILENO, TIOCGDEV, &keyboard->device) < 0)
		return;
	single_keys = original;
	single_keys.c_lflag &= ~(ICANON | ECHO);
	single_keys.c_cc[VMIN] = 1;
	single_keys.c_cc[VTIME] = 0;
	for (size_t i = 0; i < ELEMENTS(fatal); i++)
		sigaction(fatal[i],
		          &(struct sigaction){.sa_handler = restore_and_die,
		                              .sa_flags = SA_RESETHAND},
		          NULL);
	signal(SIGCONT, resume);
	keyboard->is_open = tcsetattr(STDIN_FILENO, TCSAFLUSH, &single_keys) == 0;
}

void keyboard_close(struct keyboard *keyboard)
{
	if (!TAKE_AS(keyboard->is_open, false))
		return;
	signal(SIGCONT, SIG_DFL);
	tcsetattr(STDIN_FILENO, TCSAFLUSH, &original);
}

void keyboard_ignore_briefly(struct keyboard *keyboard)
{
	keyboard->deaf_until = monotonic_now() + DEAF_MS;
}

int keyboard_read(struct keyboard *keyboard)
{
	unsigned char bytes[256];
	ssize_t size = read(STDIN_FILENO, bytes, sizeof(bytes));

	if (size <= 0)
		return size < 0 && errno == EINTR ? 0 : -EIO;
	if (size == 1 && isalpha(bytes[0]) && monotonic_now() >= keyboard->deaf_until)
		return bytes[0];
	/* The rest of a sequence may come later, and a key that is held down repeats. */
	keyboard_ignore_briefly(keyboard);
	return 0;
}

unsigned keyboard_columns(void)
{
	struct winsize size = {};

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	return size.ws_col ?: USUAL_COLUMNS;
}
