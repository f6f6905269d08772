/* SPDX-License-Identifier: MIT */
/*
 * Each test needs one of the library's waits. It makes the earlier step slow, and the later one a
 * small copy that would overtake it. Only the fake driver can slow the library's own copies.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "tests/conformance/suites.h"
#include "tests/fake-cuda/control.h"
#include "tests/support/array.h"
#include "tests/support/file-faults.h"

#define SMALL 4096
#define SLOW_MILLISECONDS 100

static struct gputopo_region *region;
static char *seen, *second, *third;

static void set_up(void)
{
	rig_start("prefetch=off,staging-chunk=1M,threads=1");
	region = new_region(2 * CHUNK, 1, 1);
	seen = new_pinned(SMALL);
	fill(second = new_pinned(SMALL), 0, SMALL, 2);
	fill(third = new_pinned(SMALL), 0, SMALL, 3);
}

/* Whether the driver can. */
static bool slow_down(enum direction direction)
{
	void *driver = is_backend("cuda") ? dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) : NULL;
	__typeof__(fake_cuda_slow_down) *function = NULL;

	if (driver)
		*(void **)&function = dlsym(driver, "fake_cuda_slow_down");
	if (function)
		function(direction, SLOW_MILLISECONDS);
	return function;
}

static void assert_seen(struct gputopo_queue *queue, unsigned int seed)
{
	OK(gputopo_queue_finish(queue));
	ck_assert(matches(seen, 0, SMALL, seed));
}

static void read_late(void)
{
	stall(rig.queue);
	OK(device_read(region, rig.queue, 0, SMALL, seen));
}

static void write_late(void)
{
	stall(rig.queue);
	OK(device_write(region, rig.queue, 0, SMALL, second));
}

static void evict(void)
{
	OK(device_read(region, rig.other_queue, CHUNK, SMALL, third));
	OK(gputopo_queue_finish(rig.other_queue));
}

START_TEST(a_read_follows_the_arrival)
{
	slow_down(UPLOAD);
	OK(device_read(region, rig.queue, 0, SMALL, seen));
	assert_seen(rig.queue, 1);
}

START_TEST(a_read_follows_another_queues_write)
{
	write_late();
	OK(device_read(region, rig.other_queue, 0, SMALL, seen));
	assert_seen(rig.other_queue, 2);
}

START_TEST(a_write_follows_another_queues_read)
{
	read_late();
	OK(device_write(region, rig.other_queue, 0, SMALL, second));
	assert_seen(rig.queue, 1);
}

START_TEST(a_write_follows_another_queues_write)
{
	write_late();
	OK(device_write(region, rig.other_queue, 0, SMALL, third));
	ck_assert(host_matches(region, 0, SMALL, 3));
}

START_TEST(a_write_follows_a_write_back_that_has_begun)
{
	/* The sequence that starts on another region has this chunk saved, to make room. */
	struct gputopo_region *swept = new_region(2 * CHUNK, 2, 4);
	const char *pages = pages_of(region);
	const bool is_slow = slow_down(DOWNLOAD);
	struct gputopo_view *view;

	OK(device_write(region, rig.queue, 0, SMALL, second));
	OK(gputopo_queue_finish(rig.queue));
	OK(gputopo_region_set_prefetch(swept, GPUTOPO_PREFETCH_MODE_ADAPTIVE));
	OK(gputopo_region_acquire(swept, rig.queue, 0, CHUNK, GPUTOPO_READ, &view));
	ck_assert_uint_gt(stats_of(region).bytes_downloaded, 0);
	OK(device_write(region, rig.queue, 0, SMALL, third));
	OK(gputopo_queue_finish(rig.queue));
	/* At full speed the chunk may be on its way back a second time. */
	if (is_slow)
		ck_assert(matches(pages, 0, SMALL, 2));
	ck_assert(host_matches(region, 0, SMALL, 3));
}

START_TEST(a_host_read_follows_the_write_and_its_write_back)
{
	slow_down(DOWNLOAD);
	write_late();
	ck_assert(host_matches(region, 0, SMALL, 2));
}

START_TEST(a_write_back_follows_the_write)
{
	write_late();
	ck_assert(host_matches(region, 0, SMALL, 2));
}

START_TEST(a_host_write_follows_the_upload)
{
	slow_down(UPLOAD);
	OK(device_read(region, rig.queue, 0, SMALL, seen));
	host_write(region, 0, SMALL, 2);
	assert_seen(rig.queue, 1);
}

START_TEST(a_second_upload_follows_the_reads_of_the_first)
{
	read_late();
	host_write(region, 0, SMALL, 2);
	OK(device_read(region, rig.other_queue, 0, SMALL, third));
	assert_seen(rig.queue, 1);
}

START_TEST(eviction_follows_the_reads)
{
	read_late();
	evict();
	assert_seen(rig.queue, 1);
}

START_TEST(eviction_follows_the_arrival_of_a_prefetch)
{
	struct gputopo_view *view;

	slow_down(UPLOAD);
	OK(gputopo_region_prefetch(region, rig.queue, 0, CHUNK, GPUTOPO_STRATEGY_RANDOM));
	ck_assert_uint_eq(stats_of(region).prefetches_issued, 1);
	OK(gputopo_region_acquire(region, rig.queue, CHUNK, CHUNK, GPUTOPO_WRITE | GPUTOPO_DISCARD,
				  &view));
	OK(gputopo_view_release(view));
	OK(device_write(region, rig.queue, CHUNK, SMALL, second));
	usleep(2 * SLOW_MILLISECONDS * 1000);
	OK(device_read(region, rig.queue, CHUNK, SMALL, seen));
	assert_seen(rig.queue, 2);
}

START_TEST(eviction_follows_the_write_back)
{
	slow_down(DOWNLOAD);
	write_late();
	evict();
	ck_assert(host_matches(region, 0, SMALL, 2));
}

START_TEST(freeing_a_region_follows_its_reads)
{
	read_late();
	OK(gputopo_region_free(region));
	assert_seen(rig.queue, 1);
}

START_TEST(freeing_a_region_follows_its_writes)
{
	struct gputopo_event *written;
	atomic_bool reached = false;

	stall_then_set(rig.queue, &reached);
	OK(device_write(region, rig.queue, 0, SMALL, second));
	OK(gputopo_queue_record(rig.queue, &written));
	OK(gputopo_region_free(region));
	ck_assert(reached);
	OK(gputopo_event_wait(written));
}

static void copy_out(struct gputopo_queue *queue, struct gputopo_place to)
{
	OK(gputopo_region_read(region, queue, 0, SMALL, to, 0, NULL));
}

static void copy_in(struct gputopo_queue *queue, const char *from)
{
	OK(gputopo_region_write(region, queue, 0, SMALL, gputopo_place_at(from), 0, NULL));
}

START_TEST(a_copy_follows_the_work_on_its_bytes)
{
	for (size_t i = 0; i < 2; i++) {
		struct gputopo_queue *queue = i ? rig.other_queue : NULL;

		write_late();
		copy_out(queue, gputopo_place_at(memset(seen, 0, SMALL)));
		assert_seen(rig.other_queue, 2);
		read_late();
		copy_in(queue, third);
		assert_seen(rig.queue, 2);
		OK(gputopo_queue_finish(rig.other_queue));
	}
}

START_TEST(a_copy_follows_its_queue_and_the_arrival)
{
	struct gputopo_buffer *buffer = new_buffer(SMALL);

	OK(gputopo_upload(rig.queue, buffer, 0, second, SMALL, 0, NULL));
	stall(rig.queue);
	OK(gputopo_download(rig.queue, third, buffer, 0, SMALL, 0, NULL));
	copy_in(rig.queue, third);
	ck_assert(host_matches(region, 0, SMALL, 2));

	slow_down(UPLOAD);
	OK(device_read(region, rig.other_queue, 0, SMALL, third));
	copy_out(rig.queue, gputopo_place_in(buffer, 0));
	OK(gputopo_download(rig.queue, seen, buffer, 0, SMALL, 0, NULL));
	assert_seen(rig.queue, 2);
}

static void copy_in_late(struct gputopo_buffer *buffer)
{
	stall(rig.queue);
	OK(gputopo_region_write(region, rig.queue, 0, SMALL, gputopo_place_in(buffer, 0), 0, NULL));
}

START_TEST(an_upload_and_a_write_back_follow_a_copy_to_the_host)
{
	struct gputopo_buffer *buffer = new_buffer(SMALL);
	char *whole = new_pinned(CHUNK);

	OK(gputopo_upload(rig.queue, buffer, 0, second, SMALL, 0, NULL));
	copy_in_late(buffer);
	OK(device_read(region, rig.other_queue, 0, SMALL, seen));
	assert_seen(rig.other_queue, 2);

	evict();
	copy_in_late(buffer);
	fill(whole, 0, CHUNK, 4);
	OK(device_write(region, rig.other_queue, 0, CHUNK, whole));
	ck_assert(host_matches(region, 0, SMALL, 4));
	OK(gputopo_queue_finish(rig.queue));
	ck_assert(host_matches(region, 0, SMALL, 4));
}

static bool file_starts_with(int fd, unsigned int seed)
{
	return pread(fd, seen, SMALL, 0) == SMALL && matches(seen, 0, SMALL, seed);
}

START_TEST(a_flush_and_a_checkpoint_follow_the_write_back)
{
	struct gputopo_checkpoint *checkpoint;
	const char *pages = pages_of(region);
	char path[PATH_MAX];

	slow_down(DOWNLOAD);
	write_late();
	OK(gputopo_region_flush(region));
	ck_assert(matches(pages, 0, SMALL, 2));

	close(make_file(path, NULL));
	OK(device_write(region, rig.queue, 0, SMALL, third));
	OK(gputopo_region_checkpoint(region, path, 0, &checkpoint));
	OK(gputopo_checkpoint_free(checkpoint));
	ck_assert(file_starts_with(open(path, O_RDONLY | O_CLOEXEC), 3) && remove_checkpoint(path));
}

/* The host's write must not set the chunk aside before the write-back has brought it there. */
START_TEST(setting_a_chunk_aside_follows_its_write_back)
{
	struct gputopo_checkpoint *checkpoint;
	char path[PATH_MAX];

	close(make_file(path, NULL));
	OK(device_write(region, rig.queue, 0, SMALL, second));
	OK(gputopo_queue_finish(rig.queue));
	slow_down(DOWNLOAD);
	file_faults_hold(CALL_GROW);
	OK(gputopo_region_checkpoint(region, path, 0, &checkpoint));
	host_write(region, 0, SMALL, 3);
	file_faults_hold(0);
	OK(gputopo_checkpoint_free(checkpoint));
	ck_assert(file_starts_with(open(path, O_RDONLY | O_CLOEXEC), 2) && remove_checkpoint(path));
}

/* Either replica may be the one that is written back, so both devices come first once. */
START_TEST(a_write_back_follows_the_arrival_from_another_device)
{
	struct gputopo_device *peer;
	struct gputopo_queue *on_peer;

	if (gputopo_device_open_index(rig.context, rig.backend, !rig.index, &peer) < 0) {
		fprintf(stderr, "%s is skipped: it needs two GPUs\n", tcase_name());
		return;
	}
	OK(gputopo_queue_new(peer, 0, &on_peer));
	slow_down(UPLOAD);
	/* The first copy between two devices tests their link, and so is waited for. */
	for (int i = 0; i < 3; i++) {
		struct gputopo_view *view;

		OK(gputopo_region_free(region));
		region = new_region(CHUNK, 1, 1);
		OK(device_read(region, i % 2 ? on_peer : rig.queue, 0, SMALL, seen));
		OK(device_write(region, on_peer, 0, SMALL, second));
		OK(gputopo_queue_finish(on_peer));
		OK(gputopo_region_acquire(region, rig.queue, 0, SMALL, GPUTOPO_READ, &view));
		ck_assert(host_matches(region, 0, SMALL, 2));
		OK(gputopo_view_release(view));
	}
}

/* The host has room for one chunk of the file. */
START_TEST(a_frame_goes_only_after_its_upload_and_its_write_back)
{
	AUTO_CLOSE int fd = memfd_create("order", MFD_CLOEXEC);
	struct gputopo_file *file;

	OK(gputopo_set_host_budget(rig.context, CHUNK));
	OK(gputopo_file_wrap(rig.context, fd, &file));
	OK(gputopo_region_open(file, 0, 2 * CHUNK, GPUTOPO_WRITE, &region));
	host_write(region, 0, CHUNK, 1);
	slow_down(UPLOAD);
	OK(device_read(region, rig.queue, 0, SMALL, seen));
	host_write(region, CHUNK, CHUNK, 4);
	assert_seen(rig.queue, 1);

	slow_down(DOWNLOAD);
	OK(device_write(region, rig.queue, 0, SMALL, second));
	OK(gputopo_queue_finish(rig.queue));
	/* A prefetch starts the write-back, and does not wait for it. */
	while (!stats_of(region).bytes_downloaded)
		OK(gputopo_region_prefetch(region, rig.queue, CHUNK, CHUNK,
					   GPUTOPO_STRATEGY_RANDOM));
	ck_assert(host_matches(region, CHUNK, CHUNK, 4));
	ck_assert(file_starts_with(fd, 2));
}

/* It copies a batch, because on one thread a single copy is left to the driver. */
static void copy_in_pieces(struct gputopo_buffer *buffer, char *pageable, enum direction direction)
{
	struct gputopo_piece pieces[3];

	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
		const struct gputopo_place host = gputopo_place_at(pageable + i * MIB);
		const struct gputopo_place device = gputopo_place_in(buffer, i * MIB);

		pieces[i] = direction == UPLOAD ? (struct gputopo_piece){ device, host, MIB } :
						  (struct gputopo_piece){ host, device, MIB };
	}
	slow_down(direction);
	OK(gputopo_copy_pieces(rig.queue, pieces, ARRAY_SIZE(pieces), 0, NULL));
	OK(gputopo_queue_finish(rig.queue));
}

/* With one thread there are two staging buffers, so the third piece reuses the first one's. */
START_TEST(staging_waits_for_each_buffer)
{
	struct gputopo_buffer *buffer = new_buffer(3 * MIB);
	AUTO_FREE char *pageable = malloc(3 * MIB);

	fill(pageable, 0, 3 * MIB, 1);
	copy_in_pieces(buffer, pageable, UPLOAD);
	copy_in_pieces(buffer, memset(pageable, 0, 3 * MIB), DOWNLOAD);
	ck_assert(matches(pageable, 0, 3 * MIB, 1));
	if (is_backend("opencl"))
		expect_warnings(1, "piece by piece");
}

Suite *order_suite(void)
{
	return SUITE("order", set_up, a_read_follows_the_arrival,
		     a_read_follows_another_queues_write, a_write_follows_another_queues_read,
		     a_write_follows_another_queues_write,
		     a_write_follows_a_write_back_that_has_begun,
		     a_host_read_follows_the_write_and_its_write_back,
		     a_write_back_follows_the_write, a_host_write_follows_the_upload,
		     a_second_upload_follows_the_reads_of_the_first, eviction_follows_the_reads,
		     eviction_follows_the_arrival_of_a_prefetch, eviction_follows_the_write_back,
		     freeing_a_region_follows_its_reads, freeing_a_region_follows_its_writes,
		     a_copy_follows_the_work_on_its_bytes, a_copy_follows_its_queue_and_the_arrival,
		     an_upload_and_a_write_back_follow_a_copy_to_the_host,
		     a_flush_and_a_checkpoint_follow_the_write_back,
		     setting_a_chunk_aside_follows_its_write_back,
		     a_write_back_follows_the_arrival_from_another_device,
		     a_frame_goes_only_after_its_upload_and_its_write_back,
		     staging_waits_for_each_buffer);
}
