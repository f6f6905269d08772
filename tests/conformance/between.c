/* SPDX-License-Identifier: MIT */
/* This device with every other that the machine has, in whatever runtime. */
#include <sys/mman.h>

#include "tests/conformance/suites.h"

static void set_up(void)
{
	rig_start("staging-chunk=64K,async-threshold=1K");
}

void open_every_device(struct mix *mix)
{
	const char *backend;

	for (size_t i = 0; (backend = gputopo_backend_name(i)); i++)
		for (int index = 0; index < 2 && (is_backend(backend) || i == 0 ||
						  getenv("CONFORMANCE_EVERYTHING"));
		     index++)
			mix->device_count +=
				gputopo_device_open_index(rig.context, backend, index,
							  &mix->devices[mix->device_count]) == 0;
}

START_TEST(a_random_mix_of_copies_matches_a_plain_model)
{
	struct mix mix = { .threads = 3, .steps = 150 };

	open_every_device(&mix);
	mix_copies(&mix);
}

START_TEST(a_staged_copy_does_not_block_and_keeps_its_place)
{
	struct gputopo_buffer *first = new_buffer(MIB), *second = new_buffer(MIB);
	char *from = new_pinned(MIB), *to = new_pinned(MIB);
	struct gputopo_copy_stats stats;
	atomic_bool go = false;

	fill(from, 0, MIB, 1);
	OK(gputopo_copy(rig.queue, gputopo_place_in(second, 0), gputopo_place_in(first, 0), MIB,
			GPUTOPO_STAGED, NULL));
	hold_until(rig.queue, &go);
	OK(gputopo_upload(rig.queue, first, 0, from, MIB, 0, NULL));
	OK(gputopo_copy(rig.queue, gputopo_place_in(second, 0), gputopo_place_in(first, 0), MIB,
			GPUTOPO_STAGED, NULL));
	OK(gputopo_download(rig.queue, to, second, 0, MIB, 0, NULL));
	usleep(20000);
	go = true;
	OK(gputopo_queue_finish(rig.queue));
	ck_assert(matches(to, 0, MIB, 1));
	OK(gputopo_device_get_copy_stats(rig.device, &stats, sizeof(stats)));
	ck_assert_uint_eq(stats.bytes_staged, 2 * MIB);
}

START_TEST(places_that_overlap_are_refused)
{
	struct gputopo_buffer *buffer = new_buffer(64);
	char own[16];

	FAILS(gputopo_copy(rig.queue, gputopo_place_in(buffer, 7), gputopo_place_in(buffer, 0), 8,
			   0, NULL),
	      -EINVAL, "overlap");
	FAILS(gputopo_copy(rig.queue, gputopo_place_at(own), gputopo_place_at(own + 7), 8, 0, NULL),
	      -EINVAL, "overlap");
	FAILS(gputopo_copy(rig.queue, gputopo_place_at(own), gputopo_place_at(own + 8), SIZE_MAX, 0,
			   NULL),
	      -ERANGE, "end of memory");
	OK(gputopo_copy(rig.queue, gputopo_place_in(buffer, 8), gputopo_place_in(buffer, 0), 8, 0,
			NULL));
}

#define PERIOD (48 * MIB) /* which does not divide 4 GiB, so a size that wraps shows */
#define HUGE_SIZE (86 * PERIOD)

/* The same pages over and over, but for the last period. */
static char *map_huge(void)
{
	char *memory = mmap(NULL, HUGE_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	AUTO_CLOSE int file = memfd_create("period", 0);

	ck_assert(memory != MAP_FAILED && ftruncate(file, PERIOD) == 0);
	for (size_t at = 0; at < HUGE_SIZE - PERIOD; at += PERIOD)
		ck_assert(mmap(memory + at, PERIOD, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
			       file, 0) != MAP_FAILED);
	return memory;
}

static struct gputopo_buffer *huge_buffer(void)
{
	struct gputopo_buffer *buffer;

	if (!is_backend("host"))
		return new_buffer(HUGE_SIZE);
	OK(gputopo_buffer_wrap(rig.device, map_huge(), HUGE_SIZE, &buffer));
	return buffer;
}

START_TEST(sizes_above_4_gib_work)
{
	struct gputopo_buffer *first = huge_buffer(), *second = huge_buffer();
	char *from = map_huge(), *to = map_huge();

	fill(from, 0, PERIOD, 1);
	fill(from + HUGE_SIZE - PERIOD, 0, PERIOD, 2);
	OK(gputopo_upload(rig.queue, first, 0, from, HUGE_SIZE, 0, NULL));
	OK(gputopo_copy(rig.queue, gputopo_place_in(second, 0), gputopo_place_in(first, 0),
			HUGE_SIZE, GPUTOPO_STAGED, NULL));
	OK(gputopo_copy(rig.queue, gputopo_place_in(first, 0), gputopo_place_in(second, 0),
			HUGE_SIZE, 0, NULL));
	OK(gputopo_download(rig.queue, to, first, 0, HUGE_SIZE, 0, NULL));
	ck_assert(matches(to, 0, PERIOD, 1) && matches(to + HUGE_SIZE - PERIOD, 0, PERIOD, 2));
}

Suite *between_suite(void)
{
	return SUITE("between", set_up, a_random_mix_of_copies_matches_a_plain_model,
		     a_staged_copy_does_not_block_and_keeps_its_place,
		     places_that_overlap_are_refused);
}

Suite *huge_suite(void)
{
	return SUITE("huge", rig_set_up, sizes_above_4_gib_work);
}
