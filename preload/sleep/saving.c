/* SPDX-License-Identifier: MIT */
#include "preload/sleep/saving.h"

#include "lib/base/fork.h"
#include "preload/capture.h"
#include "preload/library.h"
#include "preload/sleep/mappings.h"
#include "preload/stack.h"

/* It is taken before memory_lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gputopo *context;
static struct gputopo_sleep_group *group;
static struct gputopo_device *devices[DEVICES_MAX];
static size_t needs[DEVICES_MAX];
static bool is_in_use, is_unmapped;

IN_EACH_CHILD(forget_group)
{
	if (!driver->library)
		return;
	pthread_mutex_init(&lock, NULL);
	context = NULL;
}

static CUdevice home_of(const struct backing *backing)
{
	return backing->kind.location.id;
}

/* Memory that the program has mapped more than once is saved through one mapping. */
static bool is_saved_through(const struct mapping *mapping)
{
	return mapping->backing->saved_through == mapping;
}

static bool can_save_through(const struct mapping *mapping, uint64_t active)
{
	const struct backing *backing = mapping->backing;

	return !backing->stay && !backing->is_imported && !backing->saved_through &&
	       mapping->size == backing->size &&
	       mapping->writers & active & device_bit(home_of(backing));
}

static void free_context(void *unused)
{
	library->sleep_group_free(steal(&group));
	library->free(steal(&context));
	memset(devices, 0, sizeof(devices));
}

static const char *start(void)
{
	const char *problem = library_open();

	if (problem || (library_new_context(&context) == 0 &&
			library->sleep_group_new(context, 0, &group) == 0 &&
			library->sleep_group_set_storage(group, process.sleep_memory,
							 process.sleep_folder) == 0))
		return problem;
	free_context(NULL);
	return library->error_message();
}

/* Returns NULL, or what went wrong. */
static const char *adopt(CUdevice home, CUdeviceptr address, size_t size)
{
	const char *problem = context ? NULL : start();

	if (problem)
		return problem;
	if ((!devices[home] &&
	     library->device_open_index(context, "cuda", home, &devices[home]) < 0) ||
	    library->sleep_group_adopt(group, devices[home], (void *)(uintptr_t)address, size) < 0)
		return library->error_message();
	return NULL;
}

static void find_samples(uint64_t active, CUdeviceptr samples[DEVICES_MAX])
{
	struct mapping *mapping;
	LOCKED(&memory_lock);

	mappings_foreach (mapping)
		if (can_save_through(mapping, active))
			samples[home_of(mapping->backing)] = mapping->address;
}

/* The first memory on each device makes the library load its kernels. */
void saving_start(uint64_t active)
{
	CUdeviceptr samples[DEVICES_MAX] = { 0 };
	LOCKED(&lock);

	find_samples(active, samples);
	for (CUdevice device = 0; device < DEVICES_MAX; device++)
		if (samples[device] && !devices[device] &&
		    !adopt(device, samples[device], page_size()))
			library->sleep_group_release(group, (void *)(uintptr_t)samples[device]);
}

static void release_all(void)
{
	struct mapping *mapping;

	mappings_foreach (mapping) {
		if (!is_saved_through(mapping))
			continue;
		library->sleep_group_release(group, (void *)(uintptr_t)mapping->address);
		mapping->backing->saved_through = NULL;
	}
	memset(needs, 0, sizeof(needs));
	channel->bytes_asleep = channel->host_bytes = channel->file_bytes = 0;
	is_in_use = is_unmapped = false;
}

#define BOTH_LOCKED()                                                     \
	CLEANUP(unlock_at) pthread_mutex_t *outer_lock = lock_now(&lock); \
	LOCKED(&memory_lock)

static void publish_gpus(uint64_t active)
{
	unsigned int count = 0;

	for (CUdevice device = 0; device < DEVICES_MAX; device++)
		if (active & device_bit(device))
			channel->gpus[count++] = (struct channel_gpu){
				device,
				(uint32_t)attribute_of(device, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)
						<< 16 |
					(uint32_t)attribute_of(device,
							       CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)
						<< 8 |
					(uint32_t)attribute_of(device,
							       CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID),
				needs[device]
			};
	channel->gpu_count = count;
}

bool saving_prepare(uint64_t active)
{
	struct mapping *mapping;
	BOTH_LOCKED();

	mappings_foreach (mapping) {
		struct backing *backing = mapping->backing;
		const char *problem;

		if (!can_save_through(mapping, active))
			continue;
		problem = adopt(home_of(backing), mapping->address, mapping->size);
		if (problem) {
			refuse("%s", problem);
			release_all();
			return false;
		}
		backing->saved_through = mapping;
		needs[home_of(backing)] += mapping->size;
		is_in_use = true;
	}
	publish_gpus(active);
	return true;
}

bool saving_save(void)
{
	struct gputopo_sleep_stats stats = { 0 };
	BOTH_LOCKED();

	if (!is_in_use)
		return true;
	if (library->sleep_group_sleep(group, 0) < 0) {
		refuse("%s", library->error_message());
		release_all();
		return false;
	}
	library->sleep_group_get_stats(group, NULL, &stats, sizeof(stats));
	channel->host_bytes = stats.host_bytes;
	channel->file_bytes = stats.file_bytes;
	return true;
}

static void unmap_all(void)
{
	struct mapping *mapping;

	mappings_foreach (mapping)
		if (mapping->backing->saved_through && !mapping->is_unmapped)
			mapping->is_unmapped =
				cuda.cuMemUnmap(mapping->address, mapping->size) == CUDA_SUCCESS;
	mappings_foreach (mapping)
		if (is_saved_through(mapping))
			backing_release(mapping->backing);
	is_unmapped = true;
}

void saving_unmap(void)
{
	BOTH_LOCKED();

	unmap_all();
	for (CUdevice device = 0; device < DEVICES_MAX; device++) {
		channel->bytes_asleep += needs[device];
		if (devices[device])
			library->pool_trim(devices[device]);
	}
}

/* Taking what there is, only to give it back, could make another program run out. */
static bool has_room(void)
{
	for (CUdevice device = 0; device < DEVICES_MAX; device++) {
		size_t room;

		if (needs[device] && library->device_get_free_memory(devices[device], &room) == 0 &&
		    room < needs[device])
			return refuse(LACKS_ROOM, divide_up(needs[device], MIB), device,
				      room / MIB);
	}
	return true;
}

static CUresult create_in(CUcontext primary, struct backing *backing)
{
	TRY_IN_CONTEXT(primary);
	return backing_create(backing);
}

/* The driver may want a context of the device to be current. */
static CUresult create(struct backing *backing)
{
	CUcontext primary;
	CUresult result;

	TRY(driver->cuDevicePrimaryCtxRetain(&primary, home_of(backing)));
	result = create_in(primary, backing);
	driver->cuDevicePrimaryCtxRelease(home_of(backing));
	return result;
}

static CUresult map_all(void)
{
	struct mapping *mapping;

	mappings_foreach (mapping)
		if (is_saved_through(mapping))
			TRY(create(mapping->backing));
	mappings_foreach (mapping) {
		if (!mapping->backing->saved_through)
			continue;
		/* One that could not be unmapped still has the old memory. */
		if (!mapping->is_unmapped)
			TRY(cuda.cuMemUnmap(mapping->address, mapping->size));
		mapping->is_unmapped = true;
		TRY(cuda.cuMemMap(mapping->address, mapping->size, mapping->offset,
				  mapping->backing->handle, 0));
		mapping->is_unmapped = false;
		TRY(mapping_grant(mapping));
	}
	return CUDA_SUCCESS;
}

bool saving_restore(void)
{
	CUresult result;
	BOTH_LOCKED();

	if (is_unmapped && !has_room())
		return false;
	result = is_unmapped ? map_all() : CUDA_SUCCESS;
	if (result == CUDA_SUCCESS && (!is_in_use || library->sleep_group_wake(group, 0) == 0)) {
		release_all();
		return true;
	}
	refuse("its memory cannot be put back yet: %s",
	       result == CUDA_SUCCESS ? library->error_message() : describe(result));
	unmap_all();
	return false;
}

void saving_stop(void)
{
	INSIDE();
	LOCKED(&lock);

	if (!context || is_in_use)
		return;
	CAPTURE_RELAXED();

	if (!stack_call(free_context, NULL))
		free_context(NULL);
}
