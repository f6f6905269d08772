/* SPDX-License-Identifier: MIT */
#ifndef GPUTOPO_CHECKPOINT_H
#define GPUTOPO_CHECKPOINT_H

#include <gputopo.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/*
 * gputopo-checkpoint(3): saving the arrays of many ranks together, and restoring them on any number
 *
 * These calls are declared in gputopo-checkpoint.h. A checkpoint is one step of a job, in the
 * folder FOLDER/step-N. Each rank writes its boxes of the job's arrays to a file of its own, in the
 * background. After the caller's barrier, one rank commits the checkpoint, which writes its record:
 * the arrays' names, types and shapes, where each box lies, and the files' checksums. Until then
 * the checkpoint does not exist, and whatever happens, the earlier ones stay whole. The library
 * never waits for another rank. All ranks must see the same folder.
 *
 * gputopo_checkpoint_poll(), gputopo_checkpoint_wait() and gputopo_checkpoint_free() serve these
 * checkpoints too, and so do gputopo_flush() and a normal exit. One thread at a time builds and
 * starts a checkpoint. A record or a file that is damaged gives -EBADMSG.
 */

#define GPUTOPO_DIMENSIONS_MAX 12

struct gputopo_restore;

/* A box of a global array, and the memory that holds it. What does not apply is left as zeros. */
struct gputopo_array {
	const char *name; /* any text of up to 4095 bytes */
	const char *type; /* such as "float64", which is only compared; or NULL */
	size_t element_size; /* in bytes */
	int dimensions; /* 0 for a single element */
	enum gputopo_order order;
	size_t extent[GPUTOPO_DIMENSIONS_MAX]; /* of the global array */
	size_t start[GPUTOPO_DIMENSIONS_MAX]; /* of the box in it, from 0 */
	size_t count[GPUTOPO_DIMENSIONS_MAX];

	/* The local array starts at memory, or with a region, at memory.offset in that. */
	struct gputopo_region *region;
	struct gputopo_place memory;
	/* With ghost cells. An extent of 0 is the region's if that has a shape, or else count. */
	size_t local_extent[GPUTOPO_DIMENSIONS_MAX];
	size_t local_start[GPUTOPO_DIMENSIONS_MAX]; /* of the box in the local array */
};

/*
 * Begins this rank's share of a checkpoint, and makes the folder if it is missing. Every rank gives
 * the same step, from 0 up, and the same number of ranks. A step may be saved again, and then
 * replaces the older one at its commit; no rank may begin that before the last commit of the step
 * has returned. It fails with -EBUSY while another process writes as this rank.
 */
int gputopo_checkpoint_begin(struct gputopo *context, const char *folder, int64_t step, int rank,
			     int ranks, struct gputopo_checkpoint **checkpoint);

/*
 * Adds a box, which may be empty, and returns its offset in this rank's file. There its elements
 * lie without gaps, in the array's order, directly after what was added before. Nothing is read
 * yet, so the memory must last. Between them, the ranks must add each element of an array exactly
 * once. With GPUTOPO_ASYNC, the caller leaves the memory unchanged until the event of
 * gputopo_checkpoint_start(), so that its copy can overlap other work. A region needs no such care.
 */
int64_t gputopo_checkpoint_add(struct gputopo_checkpoint *checkpoint,
			       const struct gputopo_array *array, unsigned int flags);

/* The same for bytes that belong to no array, such as another format's header. It copies them. */
int64_t gputopo_checkpoint_add_bytes(struct gputopo_checkpoint *checkpoint, const void *bytes,
				     size_t size);

/* The name of this rank's file, relative to the folder. */
const char *gputopo_checkpoint_get_file(const struct gputopo_checkpoint *checkpoint);

/*
 * Limits the memory that the snapshot takes on the device, or with NULL on the host. The default is
 * this rank's share of half of what is free at the start, within the job's cgroup. The host always
 * gives 32 MiB. A program that will soon need more of the device than it has now must say how much
 * is spare, unless it allocates from the library, for which the snapshot makes way.
 */
int gputopo_checkpoint_set_budget(struct gputopo_checkpoint *checkpoint,
				  struct gputopo_device *device, size_t bytes);

/*
 * Gives the default budget on a device, for a program that will soon need so many more bytes of it:
 * this rank's share of half of what would then be free.
 */
int gputopo_checkpoint_get_spare_memory(struct gputopo_device *device, size_t needed,
					size_t *bytes);

/*
 * Takes the snapshot, and starts to write it. Buffers are saved as the queue's work so far leaves
 * them, host memory as it is now, and regions with all that released views and copies have written.
 * The queue may be NULL if no box is in a buffer.
 *
 * When the call returns, the CPU and the queue's later work may change all that was added without
 * GPUTOPO_ASYNC. What fits the device's budget is copied there, in queue order and with no wait.
 * The rest goes to host memory at the link's rate, and past that budget at the disk's. The event
 * completes when all memory may be changed or freed, by any queue. Without an event, GPUTOPO_ASYNC
 * has no effect. An exit cancels a checkpoint that still needs the application's own memory.
 *
 * It fails with -EBUSY while a view of one of the regions is held for writing, or another
 * checkpoint of that region runs. It takes no flags yet. After a failure, free the checkpoint.
 */
int gputopo_checkpoint_start(struct gputopo_checkpoint *checkpoint, struct gputopo_queue *queue,
			     unsigned int flags, struct gputopo_event **event);

/*
 * Makes the checkpoint exist, durably and for all ranks at once. One rank calls it, once every rank
 * has waited for its own share. If a share is missing or has failed, or the ranks disagree on an
 * array, or its boxes overlap or leave a gap, it fails and removes the shares. A checkpoint of one
 * rank commits itself in the background, and this call then just waits for it.
 */
int gputopo_checkpoint_commit(struct gputopo_checkpoint *checkpoint);

/*
 * Of the folder's checkpoints up to that step, removes all but the newest keep. It also removes
 * what killed or failed saves of earlier steps have left, as each commit does. Other files stay.
 */
int gputopo_checkpoint_prune(struct gputopo *context, const char *folder, int64_t step,
			     size_t keep);

/*
 * Returns the highest step, up to the given one, whose record is intact and whose files are all
 * there at their size. With GPUTOPO_READ it also reads them, and checks every byte. It warns of
 * each step that it passes over. It gives -ENOENT if there is no checkpoint, and the newest one's
 * failure if none is whole.
 */
int64_t gputopo_checkpoint_find(struct gputopo *context, const char *folder, int64_t step,
				unsigned int flags);

/* Frees the pinned memory that the context keeps from one checkpoint for the next. */
int gputopo_checkpoint_trim(struct gputopo *context);

/* Reads a checkpoint's record; -ENOENT if there is none. Any threads may use the result. */
int gputopo_restore_open(struct gputopo *context, const char *folder, int64_t step,
			 struct gputopo_restore **restore);

/* The caller frees it, before the context. */
void gputopo_restore_free(struct gputopo_restore *restore);

/*
 * Describes an array, with all of it as the box and no memory. The texts are borrowed. Arrays count
 * from 0 in the order of their names, and past the last this gives -ENODATA.
 */
int gputopo_restore_get_array(const struct gputopo_restore *restore, size_t index,
			      struct gputopo_array *array);

/*
 * Fills any boxes of the arrays, after the queue's earlier work, and is done when it returns. It
 * reads only the blocks that hold them, and no byte reaches a box before its checksum has passed.
 * The queue may be NULL if no box is in a buffer. It takes no flags yet.
 *
 * If an array is missing, or has another type, element size, order or extent, the call fails with
 * -EINVAL and names it, and nothing has changed. A type of NULL matches any. After a failure to
 * read, or a wrong checksum, the boxes are part old and part new.
 */
int gputopo_restore_read(struct gputopo_restore *restore, struct gputopo_queue *queue,
			 const struct gputopo_array *arrays, size_t count, unsigned int flags);

/*
 * Names the type of a region's elements, in up to 31 bytes. gputopo_region_checkpoint() records it,
 * and gputopo_region_restore() refuses another.
 */
int gputopo_region_set_type(struct gputopo_region *region, const char *type);

/*
 * As gputopo_region_checkpoint() and gputopo_region_restore(), for a region that holds an array
 * without having its shape. Of the array, they take the type, element size, dimensions, order and
 * extents. NULL is the region's own.
 */
int gputopo_region_checkpoint_as(struct gputopo_region *region, const struct gputopo_array *array,
				 const char *path, unsigned int flags,
				 struct gputopo_checkpoint **checkpoint);
int gputopo_region_restore_as(struct gputopo_region *region, const struct gputopo_array *array,
			      const char *path);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
