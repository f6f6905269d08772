/* SPDX-License-Identifier: MIT */
#include "tools/bench/direct-loop.h"

#include <fcntl.h>
#include <math.h>

#include "lib/base/clock.h"

#define TUNING_SHARE 8

static int refused(const char *call)
{
	return error_set(-EIO, "%s failed: %s", call, strerror(errno));
}

static int move_blocks(struct job *job, void *data)
{
	const struct direct_loop *loop = data;

	for (size_t block; job_next(job, &block);) {
		const size_t at = block * loop->block,
			     size = min_size(loop->block, loop->size - at);
		ssize_t moved;

		errno = ENOSPC;
		moved = loop->writes ? pwrite(loop->fd, loop->memory + at, size, (off_t)at) :
				       pread(loop->fd, loop->memory + at, size, (off_t)at);
		if (moved != (ssize_t)size)
			return refused(loop->writes ? "pwrite" : "pread");
	}
	return 0;
}

int direct_loop_run(struct direct_loop *loop)
{
	int r;

	if (loop->writes)
		fallocate(loop->fd, 0, 0, (off_t)loop->size);
	r = workers_run(loop->workers, NULL, divide_up(loop->size, loop->block), loop->threads,
			move_blocks, loop);
	return r == 0 && loop->writes && fdatasync(loop->fd) < 0 ? refused("fdatasync") : r;
}

int direct_loop_tune(struct direct_loop *loop)
{
	static const size_t shapes[][2] = {
		{ 1, 16 * MIB }, { 1, 64 * MIB }, { 4, 4 * MIB }, { 16, MIB }, { 16, 8 * MIB }
	};
	double best = INFINITY;

	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		struct direct_loop tried = *loop;
		double start;
		int r = loop->writes && ftruncate(loop->fd, 0) < 0 ? refused("ftruncate") : 0;

		tried.size /= TUNING_SHARE;
		tried.threads = shapes[i][0];
		tried.block = shapes[i][1];
		start = seconds_now();
		if (r == 0)
			r = direct_loop_run(&tried);
		if (r < 0)
			return r;
		if (seconds_now() - start < best) {
			best = seconds_now() - start;
			loop->threads = tried.threads;
			loop->block = tried.block;
		}
	}
	return 0;
}
