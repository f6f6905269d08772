/* SPDX-License-Identifier: MIT */
#include "tests/conformance/file-faults.h"

#include <errno.h>
#include <fcntl.h>

#include "lib/base/util.h"

static atomic_int for_all, for_direct;
static atomic_uint most, calls;

void file_faults_fail_all(int code)
{
	for_all = code;
}

void file_faults_fail_direct(int code)
{
	for_direct = code;
}

void file_faults_hinder(unsigned int bytes)
{
	most = bytes;
}

static bool fails(int fd, size_t *size)
{
	int code = for_direct && fcntl(fd, F_GETFL) & O_DIRECT ? for_direct : for_all;

	if (most) {
		*size = min_size(*size, most);
		code = calls++ % 2 ? EINTR : code;
	}
	errno = code;
	return code;
}

#define WRAP(name, buffer_type)                                                           \
	ssize_t real_##name(int, buffer_type, size_t, off_t) __asm__("__real_" #name);    \
	ssize_t wrapped_##name(int, buffer_type, size_t, off_t) __asm__("__wrap_" #name); \
	ssize_t wrapped_##name(int fd, buffer_type buffer, size_t size, off_t offset)     \
	{                                                                                 \
		return fails(fd, &size) ? -1 : real_##name(fd, buffer, size, offset);     \
	}

#pragma GCC visibility push(default)
WRAP(pread, void *)
WRAP(pwrite, const void *)
