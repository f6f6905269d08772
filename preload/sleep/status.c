/* SPDX-License-Identifier: MIT */
#include "preload/sleep/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

#include "lib/base/fork.h"
#include "lib/base/printable.h"

static struct channel private_page;
static int file = -1;

_Atomic(struct channel *) channel = &private_page;

/* A child that kept the file would be taken for its parent. */
IN_EACH_CHILD(forget_channel)
{
	if (file < 0)
		return;
	munmap(atomic_exchange(&channel, &private_page), sizeof(struct channel));
	close(file);
	file = -1;
}

bool status_publish(void)
{
	AUTO_CLOSE int made = memfd_create(CHANNEL_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	struct channel *page;

	if (made < 0 || ftruncate(made, sizeof(*page)) < 0 ||
	    fcntl(made, F_ADD_SEALS, CHANNEL_SEALS) < 0)
		return false;
	page = mmap(NULL, sizeof(*page), PROT_READ | PROT_WRITE, MAP_SHARED, made, 0);
	if (page == MAP_FAILED)
		return false;
	page->version = CHANNEL_VERSION;
	page->pid = getpid();
	channel = page;
	file = made;
	made = -1;
	return true;
}

bool status_has_requester(void)
{
	struct flock lock = { .l_type = F_WRLCK };

	return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool refuse(const char *format, ...)
{
	char text[sizeof(channel->reason)] = "";
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	make_printable(text);
	memcpy(channel->reason, text, sizeof(text));
	return false;
}
