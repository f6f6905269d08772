/* SPDX-License-Identifier: MIT */
#include "lib/checkpoint/memory.h"

#include "lib/base/pages.h"
#include "lib/base/text.h"
#include "lib/context/context.h"
#include "lib/mover/chunk/backing.h"
#include "lib/mover/file/file-io.h"
#include "lib/mover/region/checkpoint.h"

/* The windows that a context keeps. They stand among its checkpoints, under the regions' lock. */
struct kept_windows {
	struct checkpoint_entry entry;
	struct list windows;
	size_t size;
};

void window_free(struct window *window)
{
	if (!window)
		return;
	event_drop(&window->filled);
	if (window->device)
		device_report(window->device,
			      gputopo_host_free(window->device, window->allocation, NULL));
	else
		pages_unmap(window->bytes, window->capacity);
	free(window);
}

static void free_all(struct list *windows)
{
	for (struct list *link; (link = list_pop(windows));)
		window_free(container_of(link, struct window, entry));
}

static void free_kept(struct checkpoint_entry *entry)
{
	struct kept_windows *kept = container_of(entry, struct kept_windows, entry);

	free_all(&kept->windows);
	free(kept);
}

/* Returns NULL only if there is no memory. */
static struct kept_windows *kept_of(struct region_manager *manager)
{
	struct checkpoint_entry *first = checkpoint_entry_of(manager->checkpoints.next);
	struct kept_windows *kept;

	if (!list_empty(&manager->checkpoints) && first->free == free_kept)
		return container_of(first, struct kept_windows, entry);
	kept = calloc(1, sizeof(*kept));
	if (!kept)
		return NULL;
	kept->entry.free = free_kept;
	list_init(&kept->windows);
	list_prepend(&manager->checkpoints, &kept->entry.entry);
	return kept;
}

size_t windows_kept_size(struct region_manager *manager)
{
	MANAGER_LOCKED_WITH_PRIORITY(manager);
	const struct kept_windows *kept = kept_of(manager);

	return kept ? kept->size : 0;
}

/* Leaves in the list what is to be freed. */
static void keep(struct region_manager *manager, struct list *windows, size_t most)
{
	MANAGER_LOCKED_WITH_PRIORITY(manager);
	struct kept_windows *kept = kept_of(manager);

	list_foreach (link, windows) {
		const struct window *window = container_of(link, struct window, entry);

		if (kept && window->device && window->capacity == WINDOW_SIZE) {
			list_remove(link);
			list_append(&kept->windows, link);
			kept->size += WINDOW_SIZE;
		}
	}
	for (; kept && kept->size > most; kept->size -= WINDOW_SIZE)
		list_append(windows, list_pop(&kept->windows));
}

void windows_keep(struct region_manager *manager, struct list *windows, size_t most)
{
	keep(manager, windows, most);
	free_all(windows);
}

int gputopo_checkpoint_trim(struct gputopo *context)
{
	struct list none;
	const int r = context_check(context);

	list_init(&none);
	if (r == 0)
		windows_keep(context->manager, &none, 0);
	return r;
}

static struct window *take_kept(struct region_manager *manager, const struct gputopo_device *device)
{
	MANAGER_LOCKED_WITH_PRIORITY(manager);
	struct kept_windows *kept = kept_of(manager);

	if (!kept)
		return NULL;
	list_foreach (link, &kept->windows) {
		struct window *window = container_of(link, struct window, entry);

		if (window->device == device) {
			list_remove(link);
			kept->size -= WINDOW_SIZE;
			return window;
		}
	}
	return NULL;
}

/* A large block is mostly aligned already, and padding it would waste a huge page. */
static int take_from_pool(struct window *window)
{
	int r = gputopo_host_alloc(window->device, window->capacity, 0, &window->allocation);

	if (r == 0 && (uintptr_t)window->allocation % FILE_ALIGNMENT &&
	    (r = gputopo_host_free(window->device, window->allocation, NULL)) == 0)
		r = gputopo_host_alloc(window->device, window->capacity + FILE_ALIGNMENT, 0,
				       &window->allocation);
	if (r == 0)
		window->bytes = (char *)window->allocation +
				-(uintptr_t)window->allocation % FILE_ALIGNMENT;
	return r;
}

int window_take(struct region_manager *manager, struct gputopo_device *device, size_t capacity,
		struct window **window)
{
	struct window *kept = take_kept(manager, device);
	AUTO_FREE struct window *made = kept ? NULL : calloc(1, sizeof(*made));
	int r;

	if (!made) {
		*window = kept;
		return kept ? 0 : error_no_memory();
	}
	made->device = device;
	made->capacity = round_up(capacity, page_size());
	r = device ? take_from_pool(made) : backing_map(manager, made->capacity, &made->bytes);
	if (r == 0)
		*window = steal(&made);
	return r;
}

struct summing {
	const struct window *window;
	size_t block_size;
	const bool *is_wanted;
	uint64_t *checksums;
};

static int sum_blocks(struct job *job, void *data)
{
	const struct summing *summing = data;
	const struct window *window = summing->window;

	for (size_t i; job_next(job, &i);) {
		const size_t at = i * summing->block_size;
		const size_t block = window->range.offset / summing->block_size + i;

		if (!summing->is_wanted || summing->is_wanted[block])
			summing->checksums[block] = checksum_of(
				window->bytes + at,
				min_size(summing->block_size, window->range.length - at));
	}
	return 0;
}

int window_compute_checksums(const struct environment *environment, const struct window *window,
			     size_t block_size, size_t threads, const bool *is_wanted,
			     uint64_t *checksums)
{
	const size_t length = window->range.length;

	return workers_run(environment->workers, NULL, divide_up(length, block_size),
			   length > BLOCK_SIZE_MOST ? threads : 0, sum_blocks,
			   &(struct summing){ window, block_size, is_wanted, checksums });
}

int gputopo_checkpoint_get_spare_memory(struct gputopo_device *device, size_t needed, size_t *bytes)
{
	int r = bytes ? device_check(device) : error_null_argument();

	if (r == 0)
		r = device_free_memory(device, bytes);
	if (r == 0)
		*bytes = (*bytes - min_size(*bytes, needed)) / 2 / device_sharers(device);
	return r;
}

size_t scratch_default_size(struct gputopo_device *device)
{
	size_t bytes;

	return gputopo_checkpoint_get_spare_memory(device, 0, &bytes) == 0 ? bytes : 0;
}

static bool has_spaces(struct gputopo_device *device)
{
	MANAGER_LOCKED_WITH_PRIORITY(scheduler_of(device)->manager);

	return device_has_spaces(device);
}

static int map(struct gputopo_device *device, size_t wanted, size_t budget, struct span *span)
{
	size_t granule;
	void *address;
	int r = BACKEND(device, space_granule, &granule);

	if (r != 0)
		return r;
	span->size = min_size(round_up(wanted, granule), budget / granule * granule);
	if (!span->size)
		return error_set(-ENOMEM, "its budget is %s", SIZE_TEXT(budget));
	r = BACKEND(device, space_reserve, span->size, span->size, &address);
	if (r != 0)
		return r;
	span->address = address;
	r = BACKEND(device, span_commit, span);
	if (r != 0)
		device_report(device, BACKEND(device, space_free, address, span->size));
	return r;
}

/* A pool's memory would go back with cuMemFree(), which holds up the whole device. */
size_t scratch_take(struct gputopo_device *device, size_t wanted, size_t budget,
		    struct scratch *scratch)
{
	if (!wanted || device->traits.is_unified || !has_spaces(device))
		return 0;
	if (map(device, wanted, budget, &scratch->span) < 0) {
		log_info(&device->environment->log, "a checkpoint takes no memory on %s: %s",
			 device->id, error_message());
		return 0;
	}
	scratch->device = device;
	return scratch->span.size;
}

void scratch_free(struct scratch *scratch)
{
	struct gputopo_device *device = steal(&scratch->device);

	if (!device)
		return;
	device_report(device, BACKEND(device, span_decommit, &scratch->span));
	device_report(device,
		      BACKEND(device, space_free, scratch->span.address, scratch->span.size));
}
