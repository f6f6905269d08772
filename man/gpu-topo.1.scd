gpu-topo(1)

# NAME

gpu-topo - show a GPU node's topology, and measure libgputopo on it

# SYNOPSIS

*gpu-topo* [*show*] [*-J*] [*-i* _folder_]

*gpu-topo bench* [*-J*] [*-d* _device_] [*--size* _size_] [*--rounds* _n_] [_case_...]

Options go before or after the command.

# COMMANDS

*show*
	The accelerators, the NICs, the NUMA nodes, and the part of the PCI tree that
	leads to them. It starts no driver and needs no privilege. What is unknown is
	shown as *-*.

	Accelerators are *gpu0*, *gpu1*, ... in PCI order, which need not be CUDA's
	order, and then *cpu0*. An accelerator's CPUs are the nearest ones, even if its
	own node has none. An idle GPU slows its link, so a speed below the maximum is
	no fault.

*bench* [_case_...]
	Times the library beside the vendor's own call, in turns, and checks the data
	that each moved. With no case it runs them all. Without a GPU it runs on the
	CPU, against memcpy(3). It takes at most half of the free memory, and reports a
	case that does not fit as skipped. A ratio above 1 means that ours is faster.

	- *pin-cold*: allocating pinned memory
	- *upload-pageable*, *download-pageable*: copying from and to malloc(3) memory
	- *upload-pinned*, *download-pinned*: copying from and to pinned memory
	- *prefetch-stream*: a kernel over data that is four times the device's budget

# OPTIONS

*-J*, *--json*
	Print JSON.

*-i*, *--input* _folder_
	Show a recorded machine: a folder that holds _sys/_, and perhaps _proc/_. It may
	be partial. The limits are 8192 CPUs, 65536 PCI functions and 64 levels.

*-d*, *--device* _device_
	Measure this accelerator, not the first GPU that the process can see.

*--size* _size_
	The most to move in one copy, from 16M up, rounded down to a power of two. The
	default is 1G.

*--rounds* _n_
	Timed rounds for each side, from 1 to 1000. Each case has its own default.

*-h*, *--help*
	Print a summary.

*-V*, *--version*
	Print the version, and the back ends in this build.

# JSON

What is unknown is *null*. A CPU list is a string in the kernel's form, "0-3,8".
Later releases may add keys.

*show* prints *format* (1) and these arrays:

*numa_nodes*
	*id*, *cpus*, *memory_bytes*, and *distances* to each node in this array's order.

*accelerators*
	*id*, *type* ("gpu" or "cpu"), *name*, *pci*, *partition*, *numa_node*, *cpus*,
	*device_files*, and *link* with *gts*, *width*, *max_gts* and *max_width*.

*nics*
	*id*, *name*, *pci*, *numa_node*.

*pci*
	*address*, *parent*, *root*, *class*, *vendor_id*, *device_id*, *model*,
	*driver*, *numa_node*, *link*.

*cores*
	*cpus*, *package*, *numa_node*.

*bench* prints *cases*. Each has *name*, *device*, *backend*, *status* ("ok",
"skipped" or "failed"), *unit* ("s" or "GB/s"), the medians *ours* and *baseline*,
*baseline_name*, *ratio*, the least and the most in *ours_range* and
*baseline_range*, *bytes*, *rounds*, and a *note* that gives the reason if it did
not run.

# ENVIRONMENT

*GPUTOPO_CONFIG*
	Settings for the library; see *gputopo-settings*(7).

# EXIT STATUS

0 if all went well, 1 after an error or wrong data, and 2 for a bad command line.

# SEE ALSO

*libgputopo*(3), *gputopo-settings*(7)
