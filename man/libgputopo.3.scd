libgputopo(3)

# NAME

libgputopo - find a node's accelerators, and put data next to them

# SYNOPSIS

*#include <gputopo.h>*

cc app.c $(pkg-config --cflags --libs gputopo)

# DESCRIPTION

libgputopo maps a node's GPUs, NICs and NUMA nodes, binds each rank next to its GPU,
and moves data between files, host memory and GPUs.

A *context* holds the machine's topology, and owns the objects that are made from it.
A *device* is an accelerator whose driver has been started. A *queue* runs work in
order, on the library's stream or on one of yours.

The pages below are the sections of the library's headers. *man*(1) also finds each
page by the name of any of its functions.

*gputopo-conventions*(3)
	Names, errors, ownership, threads and versions. Read this page first.

*gputopo-context*(3)
	Making a context, with settings and a hook for its log.

*gputopo-topology*(3), *gputopo-descriptor*(3), *gputopo-path*(3)
	The accelerators, NICs, PCI tree and NUMA nodes, what is known of each accelerator, and
	the path between two of them. Loading a topology starts no driver.

*gputopo-monitor*(3)
	A file descriptor to poll for devices that are added or removed.

*gputopo-binding*(3)
	Binding a rank to its GPU, cores and NUMA node.

*gputopo-device*(3), *gputopo-queue*(3)
	Devices, queues and events, over CUDA, OpenCL or the CPU.

*gputopo-memory*(3), *gputopo-pool*(3)
	Allocating pinned host memory and device memory from stream-ordered pools, asking
	how much is available, and finding out what memory a pointer refers to.

*gputopo-copy*(3)
	Copies between host memory and any devices, by the best route that works, and
	batches of small copies.

*gputopo-file*(3)
	Reading a file into buffers or host memory, and writing a file from them.

*gputopo-commit*(3)
	Replacing one or several files atomically.

*gputopo-region*(3), *gputopo-prefetch*(3)
	A *region* holds data that may be larger than the device. You acquire a *view* of a
	range, queue a kernel and release the view, while the library prefetches the next range.

*gputopo-array*(3)
	Making a region a tiled array, and acquiring or copying a *box*, which is a
	rectangular part of the array.

*gputopo-storage*(3)
	Regions in files that are larger than host memory, and checkpoints.

*gputopo-checkpoint*(3)
	In _gputopo-checkpoint.h_: saving the arrays of many ranks together, and restoring
	them on any number of ranks.

*gputopo-sleep*(3)
	Saving and freeing device memory, and restoring it later at the same addresses.

_gputopo-device.h_ is for kernels in CUDA, OpenCL C or C, and needs no library. Its functions
*gputopo_prefetch_l1*(_address_) and *gputopo_prefetch_l2*(_address_) start to load a cache
line, and do not wait for it.

# EXAMPLE

This program lists the machine's accelerators.

```
#include <gputopo.h>
#include <stdio.h>

int main(void)
{
    const struct gputopo_accel *accel;
    struct gputopo *context;

    if (gputopo_new(NULL, &context) < 0) {
        fprintf(stderr, "%s\\n", gputopo_error_message());
        return 1;
    }
    gputopo_foreach (accel, gputopo_get_topology(context), accel)
        puts(gputopo_accel_get_id(accel));
    gputopo_free(context);
    return 0;
}
```

# SEE ALSO

*gpu-topo*(1), *gputopo-fields*(7), *gputopo-settings*(7)

A guide to porting, _applications.md_, is installed in _share/doc/gpu-topo/docs_.
