/* SPDX-License-Identifier: MIT */
/* Writes the report when a process that has used CUDA exits. It calls no driver. */
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <signal.h>

#include "lib/base/printable.h"
#include "preload/formats.h"

typedef void (*format_fn)(FILE *stream, const struct summary *summary);

/* Made whole before it is written, so that the ranks' reports do not mix. NULL without memory. */
static char *render(format_fn format, const struct summary *summary)
{
	char *text = NULL;
	size_t size = 0;
	FILE *stream = open_memstream(&text, &size);

	if (!stream)
		return NULL;
	format(stream, summary);
	fclose(stream);
	return text;
}

static bool write_all(int fd, const char *text)
{
	for (size_t left = strlen(text); left;) {
		const ssize_t written = write(fd, text, left);

		if (written < 0 && errno != EINTR)
			return false;
		text += written > 0 ? written : 0;
		left -= written > 0 ? (size_t)written : 0;
	}
	return true;
}

static void format_path(FILE *stream, const struct summary *summary)
{
	for (const char *at = process.report_file; *at; at++) {
		if (*at != '%' || !at[1] || !strchr("hrp%", at[1]))
			fputc(*at, stream);
		else if (*++at == 'h')
			fputs(summary->host, stream);
		else if (*at == 'r')
			fprintf(stream, "%ld", summary->rank < 0 ? 0 : summary->rank);
		else if (*at == 'p')
			fprintf(stream, "%d", (int)getpid());
		else
			fputc('%', stream);
	}
}

/*
 * Any number of processes may share the file. The lock is for NFS, where appending is not atomic.
 */
static void append_to_file(const struct summary *summary)
{
	AUTO_FREE char *path = render(format_path, summary);
	AUTO_FREE char *line = render(format_json, summary);
	const int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY;
	const int fd = path && line ? open(path, flags, 0666) : -1;
	int failure = fd < 0 ? errno : 0;

	if (fd >= 0) {
		fcntl(fd, F_SETLKW, &(struct flock){ .l_type = F_WRLCK });
		failure = write_all(fd, line) ? 0 : errno;
		if (close(fd) < 0 && !failure)
			failure = errno;
	}
	if (failure && path) {
		make_printable(path);
		dprintf(STDERR_FILENO,
			"gpu-topo: cannot write the report to %s: %s; name another file\n", path,
			strerror(failure));
	}
}

static void write_reports(void)
{
	AUTO_FREE char *text = NULL;
	struct summary summary;

	summary_make(&summary);
	text = process.prints_report ? render(format_text, &summary) : NULL;
	if (text)
		write_all(STDERR_FILENO, text);
	if (process.report_file)
		append_to_file(&summary);
}

/* A closed pipe, or a limit on files, must not turn the program's exit into a death by signal. */
static void without_signals(void (*function)(void))
{
	sigset_t held, before;

	sigemptyset(&held);
	sigaddset(&held, SIGPIPE);
	sigaddset(&held, SIGXFSZ);
	pthread_sigmask(SIG_BLOCK, &held, &before);
	function();
	while (sigtimedwait(&held, NULL, &(struct timespec){ 0 }) > 0)
		continue;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

__attribute__((destructor)) static void report(void)
{
	locale_t plain, before;

	if (!process.counts || !tally.has_used_cuda)
		return;
	/* The program's locale may write a decimal comma. */
	plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
	before = uselocale(plain);
	without_signals(write_reports);
	uselocale(before);
	if (plain)
		freelocale(plain);
}
