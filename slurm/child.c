/* SPDX-License-Identifier: MIT */
#include "slurm/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#include "lib/base/clock.h"
#include "lib/base/util.h"

#define REPORT_MAX (16 * MIB)
#define EXIT_POLL_MS 2
#define EXIT_WAIT_MS 1000

#define FAIL(child, ...) snprintf((child)->failure, sizeof((child)->failure), __VA_ARGS__)

/* The task's input and output are the program's, so the child gets only stderr. */
static int spawn(const struct child *child, int report_fd, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	int r = posix_spawn_file_actions_init(&actions);

	if (r != 0)
		return r;
	r = posix_spawn_file_actions_adddup2(&actions, report_fd, REPORT_FD);
	if (r == 0)
		r = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY,
						     0);
	if (r == 0)
		r = posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
	if (r == 0)
		r = posix_spawn(pid, child->arguments[0], &actions, NULL, child->arguments,
				child->environment);
	posix_spawn_file_actions_destroy(&actions);
	return r;
}

static int64_t milliseconds(void)
{
	return (int64_t)(seconds_now() * 1000);
}

static bool read_all(int fd, void *data, size_t size, int64_t deadline)
{
	for (size_t done = 0; done < size;) {
		const int64_t left = deadline - milliseconds();
		const int ready = left > 0 ? poll(&(struct pollfd){ fd, POLLIN }, 1, (int)left) : 0;
		const ssize_t got = ready > 0 ? read(fd, (char *)data + done, size - done) : ready;

		if (got == 0 || (got < 0 && errno != EINTR))
			return false;
		done += got > 0 ? (size_t)got : 0;
	}
	return true;
}

static struct report *receive(int fd, int64_t deadline)
{
	AUTO_FREE struct report *report = NULL;
	struct report head;

	if (!read_all(fd, &head, sizeof(head), deadline) || head.size < sizeof(head) ||
	    head.size > REPORT_MAX)
		return NULL;
	report = calloc(1, head.size + 1);
	if (!report || !read_all(fd, report + 1, head.size - sizeof(head), deadline))
		return NULL;
	*report = head;
	return steal(&report);
}

/* For a limited time, since a process that is stuck in a driver survives even SIGKILL. */
static bool reap(pid_t pid, int *status)
{
	for (int waited = 0; waited < EXIT_WAIT_MS; waited += EXIT_POLL_MS) {
		if (waitpid(pid, status, WNOHANG) != 0)
			return true;
		poll(NULL, 0, EXIT_POLL_MS);
	}
	return false;
}

struct report *child_run(struct child *child)
{
	const int64_t deadline = milliseconds() + (int64_t)child->timeout * 1000;
	struct report *report;
	int ends[2], writer, status = 0, r;
	bool is_late;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC) < 0) {
		FAIL(child, "cannot make a pipe: %s", strerror(errno));
		return NULL;
	}
	/* Above REPORT_FD: a dup2() onto itself would leave it to be closed by the exec. */
	writer = fcntl(ends[1], F_DUPFD_CLOEXEC, REPORT_FD + 1);
	r = writer < 0 ? errno : spawn(child, writer, &pid);
	close(ends[1]);
	if (writer >= 0)
		close(writer);
	report = writer >= 0 && r == 0 ? receive(ends[0], deadline) : NULL;
	close(ends[0]);
	if (writer < 0 || r != 0) {
		FAIL(child, "cannot run %.160s: %s", child->arguments[0], strerror(r));
		return NULL;
	}
	is_late = !report && milliseconds() >= deadline;
	if (is_late || !reap(pid, &status)) {
		kill(pid, SIGKILL);
		reap(pid, &status);
	}
	if (is_late)
		FAIL(child, "gpu-topo run did not answer within %d s", child->timeout);
	else if (WIFSIGNALED(status))
		FAIL(child, "gpu-topo run died of signal %d", WTERMSIG(status));
	else
		FAIL(child, "gpu-topo run ended with status %d, and without a binding",
		     WEXITSTATUS(status));
	return report;
}
