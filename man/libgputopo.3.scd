libgputopo(3)

# NAME

libgputopo - find a node's accelerators, and put data next to them

# SYNOPSIS

*#include <gputopo.h>*

cc app.c $(pkg-config --cflags --libs gputopo)

# DESCRIPTION

A *context* holds the machine's topology, and owns all that is made from it. A
*device* is an accelerator whose driver has been started. A *queue* runs work in
order, on a stream of the library's or of the application's.

Each of these pages is a section of _gputopo.h_, and opens by the name of any of its
functions too.

*gputopo-conventions*(3)
	Names, errors, ownership, threads and versions. Read it first.

*gputopo-context*(3)
	Making a context, with settings and a hook for its log.

*gputopo-topology*(3), *gputopo-descriptor*(3), *gputopo-path*(3)
	The accelerators, NICs, PCI tree and NUMA nodes, what is known of each accelerator, and
	the way between two places. Loading them starts no driver.

*gputopo-monitor*(3)
	A descriptor to poll for devices that come and go.

*gputopo-binding*(3)
	Binding a rank to its GPU, cores and NUMA node.

*gputopo-device*(3), *gputopo-queue*(3)
	Devices, queues and events, over CUDA, OpenCL or the CPU.

*gputopo-memory*(3), *gputopo-pool*(3)
	Pinned memory on a device's node, and device memory, from pools whose frees are in
	queue order; how much can be had; and what any pointer is.

*gputopo-copy*(3)
	Copies between any two places by the best route that works, and many small ones as one.

*gputopo-file*(3)
	Reading a file into buffers or host memory, and writing one.

*gputopo-commit*(3)
	Replacing one file or many as a whole.

*gputopo-region*(3), *gputopo-prefetch*(3)
	A *region* may be larger than the device: acquire a *view* of a range, queue a kernel
	on it, and release it, while the next range is already on its way.

*gputopo-array*(3)
	Giving a region a shape and tiles, and acquiring or copying a *box* of it.

*gputopo-storage*(3)
	Regions in files that are larger than host memory, and checkpoints.

*gputopo-checkpoint*(3)
	In _gputopo-checkpoint.h_: saving the arrays of many ranks together, and restoring
	them on any number.

*gputopo-sleep*(3)
	Device memory that is given back for a while, and returns at the same addresses.

_gputopo-device.h_ is for kernels in CUDA, OpenCL C or C, and needs no library.
*gputopo_prefetch_l1*(_address_) and *gputopo_prefetch_l2*(_address_) start to load a cache
line, and do not wait for it.

# EXAMPLE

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
