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

The *topology* has the accelerators, NICs, PCI tree and NUMA nodes. Loading it starts
no driver. *gputopo_accel_get_number*() and *gputopo_accel_get_text*() read an
accelerator's descriptor, *gputopo_topology_get_path*() describes the way between two
places, and a *monitor* gives a descriptor to poll for devices that come and go.

*gputopo_host_alloc*() gives pinned memory on a device's NUMA node, and
*gputopo_buffer_new*() device memory, both from pools whose frees are in queue order.
*gputopo_device_get_limit*() says how much can be had, and
*gputopo_pointer_get_info*() what any pointer is.

*gputopo_copy*() copies between any two places by the best route that works, and
*gputopo_copy_pieces*() and *gputopo_copy_block*() do many small copies as one. A *region* may be larger than the device: acquire a *view* of a range,
queue a kernel on it, and release it, while the next range is already on its way.

The contract of each function is in _gputopo.h_.

# ERRORS

A function that returns int gives a negative errno on failure, and
*gputopo_error_message*() then names the cause and the fix. The library never exits
or aborts. It does not fall back in silence: *GPUTOPO_STRICT* turns a fallback into
an error, and without it the first is logged as a warning.

# THREADS AND FORK

Any function may be called from any thread. Handles that a child inherits through
*fork*(2) fail with *-ECHILD*, and the child does not have the pinned pages.

# SEE ALSO

*gpu-topo*(1), *gputopo-fields*(7), *gputopo-settings*(7)
