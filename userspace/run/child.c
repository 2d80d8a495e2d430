// SPDX-License-Identifier: GPL-2.0-only

#include "run/child.h"

#include "audit/event_decoder.h"
#include "base/file.h"
#include "base/process.h"
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

static bool send_value(int channel, int value)
{
	return send(channel, &value, sizeof(value), MSG_NOSIGNAL) == sizeof(value);
}

/* Logs nothing if the other process has gone, as that one has said why. */
static bool receive_value(int channel, int *ret)
{
	ssize_t size = recv(channel, ret, sizeof(*ret), 0);

	if (size < 0 && errno != ECONNRESET)
		log_message(errno, "cannot read from the child process's socket: %m");
	return size == sizeof(*ret);
}

static int prepare(const struct command *command, int channel, int *ret_spawner)
{
	const struct user *user = &command->plan->user;
	int r = command->overlays ? overlays_mount(command->overlays, channel) : 0;

	if (r < 0)
		return r;
	*ret_spawner = spawner_open(command->spawner);
	/* This ends by setting no_new_privs again. To the BPF programs that ends the set-up. */
	r = user_become(user);
	return r < 0 ? log_error(r, "cannot become %s: %m", user->name) : 0;
}

/* The shim starts with all signals blocked, and passes those that wait on to the command. */
static int become_shim(const struct command *command, int program, int channel)
{
	int r;

	if (command->ignores_children)
		signal(SIGCHLD, SIG_IGN);
	r = program < 0 ? program
	                : isolation_exec_shim(command->isolation, program,
	                                      command->spawner->child_socket,
	                                      command->is_spawner ? channel : command->monitor,
	                                      command->arguments, command->environment);
	log_message(r, "cannot start %s: %m", command->spawner->path);
	send_value(channel, r);
	return EXIT_CORDON;
}

static int child_main(const struct command *command, int channel, pid_t parent)
{
	const struct backend_sandbox *sandbox = command->sandbox;
	const int keep[] = {channel,
	                    sandbox->child_fds[0],
	                    sandbox->child_fds[1],
	                    command->spawner->child_socket,
	                    command->monitor,
	                    command->isolation->settings_fd,
	                    command->isolation->memory,
	                    command->isolation->state};
	int r = fds_close_others(keep, ELEMENTS(keep)), word, spawner;
	pid_t self = getpid();

	if (r < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || !send_value(channel, 0) ||
	    !receive_value(channel, &word) || prepare(command, channel, &spawner) < 0)
		return EXIT_CORDON;
	if (sandbox->backend->enter && sandbox->backend->enter(sandbox, command->plan) < 0)
		return EXIT_CORDON;
	if (getpid() != self)
		parent = self;
	if (!send_value(channel,
	                mkdir(sandbox->backend->self_test_path, 0700) < 0 ? last_error() : 0))
		return EXIT_CORDON;
	/* A change of user clears the parent-death signal, so this comes after it. */
	r = prctl(PR_SET_PDEATHSIG, SIGKILL) < 0
	            ? log_error(errno, "cannot tie the command to cordon: %m")
	            : 0;
	if (r < 0 || getppid() != parent || !receive_value(channel, &word))
		return EXIT_CORDON;
	if (command->isolation->runtime)
		return become_shim(command, spawner, channel);
	if (command->is_spawner) {
		r = spawner_become(command->spawner, spawner, command->environment);
		log_message(r, "cannot start %s: %m", command->spawner->path);
		send_value(channel, r);
		return EXIT_CORDON;
	}
	if (!command->arguments)
		return EXIT_SUCCESS;

	spawner_start_beside(command->spawner, spawner, command->environment);
	if (command->ignores_children)
		signal(SIGCHLD, SIG_IGN);
	sigprocmask(SIG_SETMASK, &command->signal_mask, NULL);
	environ = command->environment;
	execvp(command->arguments[0], command->arguments);
	r = log_error(errno, "%s: %m", command->arguments[0]);
	return r == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

int child_fork(const struct command *command, struct child *ret)
{
	pid_t parent = getpid();
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return log_error(errno, "cannot make a socket: %m");
	ret->channel = ends[0];
	ret->pid = fork();
	if (!ret->pid)
		_exit(child_main(command, ends[1], parent));
	closep(&ends[1]);
	ret->pidfd = ret->pid < 0 ? last_error() : process_open(ret->pid);
	if (ret->pidfd < 0 || !receive_value(ret->channel, &(int){0}))
		return log_error(ret->pidfd < 0 ? ret->pidfd : ECHILD, "cannot fork: %m");
	return 0;
}

int child_prepare(const struct child *child, const struct command *command, int *ret_result)
{
	/* A self-test that once got through must not make this one fail for another reason. */
	rmdir(command->sandbox->backend->self_test_path);
	if (!send_value(child->channel, 0) ||
	    (command->overlays && overlays_receive(command->overlays, child->channel) < 0) ||
	    !receive_value(child->channel, ret_result))
		return log_error(ECHILD, "the sandbox could not be set up, so nothing was started");
	return 0;
}

int child_exec(struct child *child, const struct command *command)
{
	int r;

	if (!send_value(child->channel, 0))
		return log_error(errno, "cannot start the command: %m");
	/* A successful exec closes the channel. */
	if (command->is_spawner && receive_value(child->channel, &r))
		return r;
	closep(&child->channel);
	return 0;
}

void child_clear(struct child *child)
{
	closep(&child->pidfd);
	if (child->channel < 0)
		return;
	closep(&child->channel);
	if (child->pid > 0 && kill(child->pid, SIGKILL) == 0)
		waitpid(child->pid, NULL, 0);
}
