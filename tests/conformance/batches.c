/* SPDX-License-Identifier: MIT */
#include <sys/mman.h>

#include "lib/base/pages.h"
#include "tests/conformance/suites.h"

#define SIZE (4 * MIB)

static struct gputopo_buffer *buffer;
static char *from, *to;

static void set_up(void)
{
	rig_set_up();
	buffer = new_buffer(SIZE);
	fill(from = new_pinned(SIZE), 0, SIZE, 1);
	fill(to = new_pinned(SIZE), 0, SIZE, 2);
}

static void allow_fallback(void)
{
	expect_warnings(is_backend("opencl"), is_backend("opencl") ? "piece by piece" : "");
}

/* Every pair of alignments, with lengths around each unit, up and then down. */
static void check_alignments(const char *source, char *target)
{
	static const size_t lengths[] = { 1, 3, 4, 15, 17, 35, 2063, 4100 };
	const size_t count = 256 * ARRAY_SIZE(lengths);
	AUTO_FREE struct gputopo_piece *pieces = calloc(2 * count, sizeof(*pieces));
	AUTO_FREE char *expected = memcpy(malloc(SIZE), target, SIZE);

	for (size_t i = 0, at = 0; i < count; i++) {
		size_t length = lengths[i / 256], own = at + i % 16, other = at + i / 16 % 16;

		pieces[i] = (struct gputopo_piece){ gputopo_place_in(buffer, own),
						    gputopo_place_at(source + other), length };
		pieces[count + i] = (struct gputopo_piece){ gputopo_place_at(target + other),
							    pieces[i].to, length };
		memcpy(expected + other, source + other, length);
		at += round_up(length + 32, 16);
	}
	OK(gputopo_copy_pieces(rig.queue, pieces, count, 0, NULL));
	OK(gputopo_copy_pieces(rig.queue, pieces + count, count, 0, NULL));
	OK(gputopo_queue_finish(rig.queue));
	ck_assert(memcmp(target, expected, SIZE) == 0);
}

START_TEST(pieces_arrive_at_any_alignment)
{
	AUTO_FREE char *pageable = calloc(2, SIZE);

	check_alignments(from, to);
	fill(pageable, 0, SIZE, 3);
	check_alignments(pageable, pageable + SIZE);
	allow_fallback();
}

/* Enough for the pages of later pieces to be made ahead of the copy. */
START_TEST(pieces_into_new_memory_touch_nothing_between_them)
{
	struct gputopo_piece pieces[12];
	const size_t size = SIZE - 7, step = SIZE + 3 * MIB / 2, room = ARRAY_SIZE(pieces) * step;
	char *fresh = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	ck_assert_ptr_ne(fresh, MAP_FAILED);
	madvise(fresh, room, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++)
		pieces[i] = (struct gputopo_piece){ gputopo_place_at(fresh + i * step + 3),
						    gputopo_place_in(buffer, 0), size };
	OK(gputopo_upload(rig.queue, buffer, 0, from, SIZE, 0, NULL));
	OK(gputopo_copy_pieces(rig.queue, pieces, ARRAY_SIZE(pieces), 0, NULL));
	OK(gputopo_queue_finish(rig.queue));
	for (size_t at = 0; at < room; at += step)
		ck_assert(matches(fresh + at + 3, 0, size, 1));
	for (size_t at = 0; at < room; at += page_size())
		if (at % step >= SIZE && page_is_resident(fresh + at))
			ck_abort_msg("it made the page at %zu", at);
	munmap(fresh, room);
	allow_fallback();
}

/* More than fill one table, and more tables than are kept. */
START_TEST(very_many_pieces_keep_their_place_in_the_queue)
{
	const size_t count = is_backend("opencl") ? 5000 : 100000;
	AUTO_FREE struct gputopo_piece *pieces = calloc(count, sizeof(*pieces));

	for (size_t i = 0; i < count; i++)
		pieces[i] = (struct gputopo_piece){ gputopo_place_in(buffer, 5 * i),
						    gputopo_place_at(from + 5 * i), 5 };
	OK(gputopo_copy_pieces(rig.queue, pieces, 1, 0, NULL));
	stall(rig.queue);
	OK(gputopo_copy_pieces(rig.queue, pieces, count, 0, NULL));
	memset(pieces, 0, count * sizeof(*pieces));
	OK(gputopo_download(rig.queue, to, buffer, 0, 5 * count, 0, NULL));
	OK(gputopo_queue_finish(rig.queue));
	ck_assert(matches(to, 0, 5 * count, 1));
	allow_fallback();
}

START_TEST(a_halo_is_exchanged_inside_one_buffer_without_blocking)
{
	const size_t edge = 32, row = edge * sizeof(double), plane = edge * row;
	const struct gputopo_block face = { sizeof(double), edge, edge, row, plane, row, plane };
	struct gputopo_event *done;
	atomic_bool go = false;

	OK(gputopo_copy_block(rig.queue, gputopo_place_in(buffer, 0), gputopo_place_at(from), &face,
			      GPUTOPO_STRICT, NULL));
	hold_until(rig.queue, &go);
	OK(gputopo_copy_block(rig.queue, gputopo_place_in(buffer, row - 8),
			      gputopo_place_in(buffer, 0), &face, GPUTOPO_STRICT, NULL));
	OK(gputopo_copy_block(rig.queue, gputopo_place_at(to), gputopo_place_in(buffer, row - 8),
			      &face, GPUTOPO_STRICT, &done));
	go = true;
	OK(gputopo_event_wait(done));
	for (size_t at = 0; at < edge * plane; at += row)
		ck_assert(matches(to + at, at, 8, 1) && matches(to + at + 8, at + 8, row - 8, 2));
}

START_TEST(bad_batches_are_refused_before_anything_moves)
{
	struct gputopo_piece pieces[] = { { gputopo_place_at(to), gputopo_place_in(buffer, 0), 8 },
					  { gputopo_place_in(buffer, SIZE - 7),
					    gputopo_place_at(from), 8 } };
	struct gputopo_place own = gputopo_place_in(buffer, 0), host = gputopo_place_at(from);
	char pageable[8];

	FAILS(gputopo_copy_pieces(rig.queue, pieces, 2, 0, NULL), -ERANGE, "piece 1: ");
	ck_assert(matches(to, 0, 8, 2));
	pieces[0].to.host = pageable;
	FAILS(gputopo_copy_pieces(rig.queue, pieces, 1, GPUTOPO_STRICT, NULL), -ENOTSUP,
	      is_backend("opencl") ? "one operation" : "pinned");
	FAILS(gputopo_copy_block(rig.queue, own, host, &(struct gputopo_block){ 8, 2, 1, 4, 0, 8 },
				 0, NULL),
	      -EINVAL, "stride");
	FAILS(gputopo_copy_block(rig.queue, own, host,
				 &(struct gputopo_block){ 8, 2, 1, SIZE, 0, 8 }, 0, NULL),
	      -ERANGE, "fit");
	FAILS(gputopo_copy_block(rig.queue, own, host,
				 &(struct gputopo_block){ 8, SIZE_MAX, 1, 8, 0, 8 }, 0, NULL),
	      -ERANGE, "larger than memory");
	OK(gputopo_copy_pieces(rig.queue, NULL, 0, 0, NULL));
}

Suite *batch_suite(void)
{
	return SUITE("batch", set_up, pieces_arrive_at_any_alignment,
		     pieces_into_new_memory_touch_nothing_between_them,
		     very_many_pieces_keep_their_place_in_the_queue,
		     a_halo_is_exchanged_inside_one_buffer_without_blocking,
		     bad_batches_are_refused_before_anything_moves);
}
