/* SPDX-License-Identifier: MIT */
/* Regions that keep their chunks packed, and the public call that hashes a buffer. */
#include <sys/mman.h>

#include "lib/base/pages.h"
#include "lib/mover/chunk/model.h"
#include "tests/conformance/kernel-rig.h"
#include "tests/support/array-mix.h"
#include "tests/support/file-faults.h"
#include "tests/support/matrices.h"

static bool unpacks(void)
{
	return !is_backend("opencl") && !getenv("CUDA_DISABLE_PTX_JIT");
}

static struct array *new_packed(enum storage storage, size_t size, size_t budget)
{
	static struct array array;

	array = (struct array){ { .extent = { size } }, storage, .is_packed = true };
	OK(gputopo_device_set_budget(rig.device, budget));
	array_start(&array, rig.context, 2);
	return &array;
}

static bool range_matches(const struct array *array, size_t offset, size_t size)
{
	AUTO_FREE char *seen = malloc(size);

	OK(device_read(array->region, rig.queue, offset, size, seen));
	OK(gputopo_queue_finish(rig.queue));
	return memcmp(seen, array->plain + offset, size) == 0;
}

/* Returns the bytes that crossed the link. */
static size_t sweep(const struct array *array)
{
	const uint64_t before = stats_of(array->region).bytes_uploaded;

	for (size_t at = 0; at < array->size; at += CHUNK) {
		ck_assert(range_matches(array, at, min_size(CHUNK, array->size - at)));
		settle_prefetch();
	}
	return stats_of(array->region).bytes_uploaded - before;
}

static size_t resident_bytes(const struct gputopo_region *region)
{
	size_t bytes = 0;

	for (size_t at = 0; at < region->size; at += page_size())
		bytes += page_is_resident(region->host + at) ? page_size() : 0;
	return bytes;
}

START_TEST(fewer_bytes_cross_the_link_and_more_fit)
{
	for (enum storage storage = 0; storage < STORAGES; storage++) {
		struct array *array = new_packed(storage, 10 * CHUNK, 9 * CHUNK);
		const size_t first = sweep(array);
		const struct gputopo_region_stats stats = stats_of(array->region);

		ck_assert_uint_le(first, array->size * 3 / 4);
		ck_assert_uint_eq(first, stats.packed_size);
		ck_assert_uint_eq(first + stats.bytes_saved_uploading, array->size);
		ck_assert_uint_eq(stats.bytes_packed, array->size);
		ck_assert_uint_ge(stats.bytes_saved_on_devices, array->size / 5);
		ck_assert_uint_eq(sweep(array), 0);
		ck_assert(all_matches(array));
		if (storage == IN_LIBRARY)
			ck_assert_uint_eq(resident_bytes(array->region), 0);
		free_array(array);
	}
}

START_TEST(a_stream_is_prefetched_packed_and_never_mapped)
{
	struct array *array = new_packed(IN_LIBRARY, 24 * CHUNK, 6 * CHUNK);
	uint64_t misses;

	/* If the distance grew, one sweep would count uploads that belong to the next. */
	OK(gputopo_region_set_prefetch(array->region, GPUTOPO_PREFETCH_MODE_FIXED));
	OK(gputopo_region_flush(array->region));
	ck_assert_int_eq(array->region->chunks->packer != NULL, !is_backend("host"));
	sweep(array);
	sweep(array);
	misses = stats_of(array->region).misses;
	ck_assert_uint_le(sweep(array), stats_of(array->region).packed_size * 9 / 10);
	ck_assert_uint_le(stats_of(array->region).misses, misses + 1);
	for (size_t i = 0; i < 24; i++)
		ck_assert_uint_eq(array->region->mappings->replicas[i].entry.used_at, 0);
	free_array(array);
}

START_TEST(any_range_has_the_plain_bytes_between_any_writes)
{
	uint64_t state = 7;

	for (unsigned int round = 0; round < 2 * STORAGES; round++) {
		struct array *array = new_packed(round % STORAGES, 4 * CHUNK + 777, 5 * CHUNK);
		void *address;

		if (round >= STORAGES && !getenv("FAKE_CUDA_REFUSES"))
			OK(gputopo_region_get_address(array->region, rig.device, &address));
		for (unsigned int step = 0; step < 40; step++) {
			const size_t size = 1 + next_random(&state) % (step % 8 ? 9000 : CHUNK);
			const size_t edge = (1 + next_random(&state) % 4) * CHUNK;
			const size_t at = min_size(edge - next_random(&state) % (2 * size) / 2,
						   array->size - size);
			const unsigned int action = next_random(&state) % 8;

			if (action < 2)
				array_change(array, action ? rig.queue : NULL,
					     (struct gputopo_box){ { at }, { size } }, step);
			if (action == 2)
				OK(gputopo_region_flush(array->region));
			ck_assert_msg(range_matches(array, at, size), "round %u, step %u", round,
				      step);
		}
		ck_assert(all_matches(array) && stats_of(array->region).bytes_saved_uploading);
		free_array(array);
	}
}

START_TEST(a_late_unpacking_still_finds_its_packed_bytes)
{
	struct array *array = new_packed(IN_LIBRARY, 4 * CHUNK, CHUNK);
	char *seen = new_pinned(2 * PACKING_TILE);

	OK(gputopo_region_flush(array->region));
	OK(gputopo_region_set_prefetch(array->region, GPUTOPO_PREFETCH_MODE_OFF));
	stall(rig.queue);
	OK(device_read(array->region, rig.queue, 0, PACKING_TILE, seen));
	OK(device_read(array->region, rig.other_queue, CHUNK, PACKING_TILE, seen + PACKING_TILE));
	OK(gputopo_queue_finish(rig.other_queue));
	OK(gputopo_queue_finish(rig.queue));
	ck_assert_uint_eq(stats_of(array->region).evictions, 1);
	ck_assert_mem_eq(seen, array->plain, PACKING_TILE);
	ck_assert_mem_eq(seen + PACKING_TILE, array->plain + CHUNK, PACKING_TILE);
	free_array(array);
}

START_TEST(zeros_take_almost_no_room)
{
	const size_t size = 16 * CHUNK;
	struct array array = { .size = size, .plain = calloc(1, size) };

	OK(gputopo_device_set_budget(rig.device, 2 * CHUNK));
	OK(gputopo_region_new(rig.context, size, GPUTOPO_PACKED, &array.region));
	ck_assert(all_matches(&array));
	ck_assert_uint_eq(resident_bytes(array.region), 0);
	ck_assert_uint_le(sweep(&array), size / 200);
	ck_assert_uint_eq(sweep(&array), 0);
	ck_assert_uint_eq(resident_bytes(array.region), 0);
	OK(gputopo_region_write(array.region, NULL, 0, size, gputopo_place_at(array.plain), 0,
				NULL));
	ck_assert_uint_eq(resident_bytes(array.region), size);
	OK(gputopo_region_flush(array.region));
	ck_assert_uint_eq(resident_bytes(array.region), 0);
	free(array.plain);
}

START_TEST(data_that_does_not_shrink_goes_as_it_is)
{
	struct array *array = new_packed(IN_LIBRARY, 3 * CHUNK, 4 * CHUNK);
	struct gputopo_view *view;

	array_change(array, NULL, shape_whole(&array->shape), 5);
	ck_assert_uint_eq(sweep(array), array->size);
	ck_assert_uint_eq(stats_of(array->region).bytes_packed, 0);
	OK(gputopo_region_acquire(array->region, rig.queue, 0, CHUNK, GPUTOPO_READ, &view));
	ck_assert(!gputopo_view_is_copy(view));
	OK(gputopo_view_release(view));
	free_array(array);
}

START_TEST(a_chunk_that_keeps_changing_is_seldom_packed)
{
	struct array *array = new_packed(IN_LIBRARY, CHUNK, 4 * CHUNK);
	size_t packings = 0;

	for (unsigned int i = 0; i < 10; i++) {
		OK(try_box(array, NULL, shape_whole(&array->shape), GPUTOPO_READ | GPUTOPO_WRITE));
		sweep(array);
		packings += stats_of(array->region).bytes_packed > 0;
	}
	ck_assert_uint_eq(packings, 2);
	free_array(array);
}

START_TEST(a_request_packs_and_then_fetches)
{
	struct array *array = new_packed(IN_FILE, 3 * CHUNK, 8 * CHUNK);

	OK(gputopo_region_prefetch(array->region, rig.queue, 0, array->size, 0));
	settle_prefetch();
	ck_assert_uint_eq(sweep(array), 0);
	ck_assert_uint_eq(stats_of(array->region).bytes_packed, array->size);
	free_array(array);
}

START_TEST(packed_forms_of_a_file_keep_within_the_host_budget)
{
	struct array *array = new_packed(IN_FILE, 10 * CHUNK, 3 * CHUNK);

	OK(gputopo_set_host_budget(rig.context, 16 * CHUNK));
	sweep(array);
	sweep(array);
	ck_assert_uint_eq(stats_of(array->region).file_bytes_read, array->size);
	OK(gputopo_set_host_budget(rig.context, 3 * CHUNK));
	sweep(array);
	ck_assert_uint_le(array->region->group->host.resident_bytes, 3 * CHUNK);
	ck_assert_uint_le(stats_of(array->region).packed_size, 3 * CHUNK);
	free_array(array);
}

START_TEST(a_group_keeps_packed_chunks_resident)
{
	static struct array array;
	struct gputopo_group *group;
	void *address;

	array = (struct array){ { .extent = { 16 * CHUNK } }, IN_WRAPPED, .is_packed = true };
	array_start(&array, rig.context, 2);
	OK(gputopo_group_new(rig.context, &group));
	OK(gputopo_group_set_budget(group, rig.device, 14 * CHUNK));
	OK(gputopo_region_set_group(array.region, group));
	if (!getenv("FAKE_CUDA_REFUSES"))
		OK(gputopo_region_get_address(array.region, rig.device, &address));
	OK(gputopo_group_keep_resident(group, rig.device, CHUNK));
	ck_assert_uint_eq(sweep(&array) + sweep(&array), 0);
	free_array(&array);
}

START_TEST(resident_packed_chunks_hold_no_more_of_the_pool_than_their_budget)
{
	static struct array array;
	struct gputopo_pool_stats pool;
	struct gputopo_group *group;

	array = (struct array){ { .extent = { 24 * CHUNK } }, IN_WRAPPED, .is_packed = true };
	array_start(&array, rig.context, 2);
	OK(gputopo_group_new(rig.context, &group));
	OK(gputopo_region_set_group(array.region, group));
	for (size_t budget = 14 * CHUNK; budget >= 7 * CHUNK; budget /= 2) {
		OK(gputopo_group_set_budget(group, rig.device, budget));
		OK(gputopo_group_keep_resident(group, rig.device, CHUNK));
		sweep(&array);
		sweep(&array);
		OK(gputopo_pool_get_stats(rig.device, GPUTOPO_KIND_DEVICE, GPUTOPO_NODE_NEAR, &pool,
					  sizeof(pool)));
		/* The device has also had room to pack a chunk in. */
		ck_assert_uint_le(pool.bytes_held, budget + 2 * CHUNK);
	}
	free_array(&array);
}

START_TEST(a_retired_host_view_keeps_the_plain_pages)
{
	struct array *array = new_packed(IN_LIBRARY, CHUNK, 4 * CHUNK);
	struct gputopo_view *view;

	OK(gputopo_region_acquire(array->region, NULL, 0, CHUNK, GPUTOPO_READ, &view));
	OK(gputopo_view_retire(view));
	ck_assert_uint_lt(sweep(array), CHUNK);
	OK(gputopo_region_flush(array->region));
	ck_assert(memcmp(gputopo_view_get_pointer(view), array->plain, CHUNK) == 0);
	OK(gputopo_view_release(view));
	OK(gputopo_region_flush(array->region));
	ck_assert_uint_eq(resident_bytes(array->region), 0);
	free_array(array);
}

START_TEST(a_random_mix_of_packed_arrays_matches_plain_ones)
{
	struct mix all = { 0 };

	open_every_device(&all);
	mix_arrays_in_rounds(&(struct array_mix){ rig.context, all.devices, all.device_count,
						  .threads = 3, .steps = 25 },
			     FIRST_PACKED_SEED, IS_SANITIZED ? 4 : 12);
	rig.warnings = 0;
}

START_TEST(a_buffer_hashes_as_the_cpu_does)
{
	const size_t size = 3 * 8192 + 5, offset = 32;
	struct gputopo_buffer *buffer = new_buffer(offset + size);
	struct gputopo_digest digests[4] = { 0 };
	char *bytes = new_pinned(size);
	static struct hash_key key;

	hash_key_fixed(&key);
	fill(bytes, 0, size, 1);
	memset(bytes + 8192, 0, 8192);
	stall(rig.queue);
	OK(gputopo_upload(rig.queue, buffer, offset, bytes, size, 0, NULL));
	for (size_t block = 0; block <= 8192; block += 8192) {
		const size_t step = block ? block : size;

		OK(gputopo_buffer_hash(buffer, rig.queue, offset, size, block,
				       gputopo_place_at(digests), 0, NULL));
		OK(gputopo_queue_finish(rig.queue));
		for (size_t at = 0; at < size; at += step) {
			const struct digest wanted =
				cpu_hash(&key, bytes + at, min_size(step, size - at));

			ck_assert_mem_eq(&digests[at / step], &wanted, sizeof(wanted));
		}
	}
	ck_assert(!digests[0].is_zero && digests[1].is_zero);
	FAILS(gputopo_buffer_hash(buffer, rig.queue, 8, 16, 0, gputopo_place_at(digests), 0, NULL),
	      -EINVAL, "multiples of 16");
	FAILS(gputopo_buffer_hash(buffer, rig.queue, offset, size + 1, 0, gputopo_place_at(digests),
				  0, NULL),
	      -ERANGE, "");
}

START_TEST(a_device_without_the_kernels_says_so_and_gets_plain_chunks)
{
	struct array *array = new_packed(IN_LIBRARY, 2 * CHUNK, 4 * CHUNK);
	struct gputopo_region *strict;
	struct gputopo_digest digest;
	char byte;

	OK(gputopo_region_flush(array->region));
	ck_assert_uint_eq(sweep(array), array->size);
	expect_warnings(1, "go there unpacked");
	free_array(array);
	OK(gputopo_region_new(rig.context, CHUNK, GPUTOPO_PACKED | GPUTOPO_STRICT, &strict));
	FAILS(device_read(strict, rig.queue, 0, 1, &byte), -ENOTSUP, "drop GPUTOPO_PACKED");
	FAILS(gputopo_buffer_hash(new_buffer(16), rig.queue, 0, 16, 0, gputopo_place_at(&digest), 0,
				  NULL),
	      -ENOTSUP, "kernel that hashes");
}

static void *flush(void *region)
{
	OK(gputopo_region_flush(region));
	return NULL;
}

START_TEST(a_disk_that_hangs_holds_up_no_packing)
{
	struct array *on_disk, *in_memory;
	pthread_t thread;

	rig_start("threads=3");
	on_disk = new_matrix(IN_FILE, 800, 100, 100, 0);
	in_memory = new_packed(IN_LIBRARY, 6 * CHUNK, 8 * CHUNK);
	for (size_t tile = 0; tile < 8; tile++)
		array_change(on_disk, NULL, tile_of(on_disk, tile), 3);
	file_faults_hold(CALL_WRITE);
	ck_assert_int_eq(pthread_create(&thread, NULL, flush, on_disk->region), 0);
	file_faults_wait_until_held();
	for (size_t at = 0; at < in_memory->size; at += CHUNK)
		ck_assert(range_matches(in_memory, at, CHUNK));
	ck_assert_uint_eq(stats_of(in_memory->region).bytes_packed, in_memory->size);
	file_faults_hold(0);
	pthread_join(thread, NULL);
	free_array(in_memory);
	free_array(on_disk);
}

#define LOOP_CHUNKS 48
#define LOOP_VIEW (CHUNK * 5 / 2)
#define LOOP_VIEWS (LOOP_CHUNKS * CHUNK / LOOP_VIEW)

static void use_in_loop(const struct array *array, size_t index)
{
	struct gputopo_view *view;

	OK(gputopo_region_acquire(array->region, rig.queue, index * LOOP_VIEW, LOOP_VIEW,
				  GPUTOPO_READ, &view));
	OK(gputopo_view_release(view));
	OK(gputopo_queue_finish(rig.queue));
	settle_prefetch();
}

static void *walk_down(void *array)
{
	for (size_t i = LOOP_VIEWS; i-- > 0;)
		use_in_loop(array, i);
	return NULL;
}

START_TEST(a_resident_loop_wastes_no_prefetch_on_its_way_up_or_down)
{
	struct array *array = new_packed(IN_LIBRARY, LOOP_CHUNKS * CHUNK, CHUNK);
	const size_t budget = 18 * CHUNK;
	struct gputopo_region_stats before = { 0 }, after;
	struct gputopo_group *group = array->region->group;

	OK(gputopo_group_set_budget(group, rig.device, budget));
	OK(gputopo_group_keep_resident(group, rig.device, 0));
	for (int pass = 0; pass < 4; pass++) {
		pthread_t thread;

		before = stats_of(array->region);
		for (size_t i = 0; i < LOOP_VIEWS; i++)
			use_in_loop(array, i);
		ck_assert_int_eq(pthread_create(&thread, NULL, walk_down, array), 0);
		pthread_join(thread, NULL);
	}
	after = stats_of(array->region);
	ck_assert_uint_le(after.prefetches_unused, before.prefetches_unused + 1);
	ck_assert_uint_le(after.misses, before.misses + 1);
	ck_assert(after.bytes_on_devices > budget / 2 && after.bytes_on_devices <= budget);
	ck_assert(after.bytes_on_host >= after.packed_size &&
		  after.bytes_on_host < array->size * 3 / 4);
	free_array(array);
}

Suite *packed_region_suite(void)
{
	if (!unpacks())
		return SUITE("packed", rig_set_up,
			     a_device_without_the_kernels_says_so_and_gets_plain_chunks);
	return SUITE("packed", rig_set_up, fewer_bytes_cross_the_link_and_more_fit,
		     a_stream_is_prefetched_packed_and_never_mapped,
		     any_range_has_the_plain_bytes_between_any_writes,
		     a_late_unpacking_still_finds_its_packed_bytes, zeros_take_almost_no_room,
		     data_that_does_not_shrink_goes_as_it_is,
		     a_chunk_that_keeps_changing_is_seldom_packed, a_request_packs_and_then_fetches,
		     packed_forms_of_a_file_keep_within_the_host_budget,
		     a_group_keeps_packed_chunks_resident, a_disk_that_hangs_holds_up_no_packing,
		     a_resident_loop_wastes_no_prefetch_on_its_way_up_or_down,
		     resident_packed_chunks_hold_no_more_of_the_pool_than_their_budget,
		     a_retired_host_view_keeps_the_plain_pages,
		     a_random_mix_of_packed_arrays_matches_plain_ones,
		     a_buffer_hashes_as_the_cpu_does);
}
