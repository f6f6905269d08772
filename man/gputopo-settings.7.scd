gputopo-settings(7)

# NAME

gputopo-settings - the settings of libgputopo

# SYNOPSIS

*GPUTOPO_CONFIG*="_key_=_value_,_key_=_value_"

*gputopo_config_set*(_config_, "_key_", "_value_");

# DESCRIPTION

Later sources win: the preset, the site's _SYSCONFDIR/gputopo.conf_, the program,
*GPUTOPO_CONFIG*, and then the options of *gpu-topo*(1). *gpu-topo config* shows each value and its source.

The file has one _key_=_value_ to a line, *#* begins a comment, and the limit is 64K.
*GPUTOPO_CONFIG_FILE* names another file.

Letter case, spaces and quotes around a value do not matter. Sizes are in powers of 1024, and may be typed
2G, 2GiB or 2 g. Times are like 500ms, 90s, 10min or 2h. A list has commas between its
items, in *GPUTOPO_CONFIG* too, and replaces an earlier source's. An unknown key or a bad value
is an error that names it. In the site's file, such a line is an error only for *gpu-topo config*.
The library and the other commands warn of it and ignore it, so that it fails no job and drains no node.

# PRESETS

*preset* (default)
	Gives the values that nothing else sets.

[[ setting
:[ default
:[ development
:[ large-buffers
:[ low-latency
|  small-threshold
:  4K
:  4K
:  16K
:  2K
|  medium-threshold
:  64K
:  32K
:  256K
:  32K
|  large-threshold
:  1M
:  512K
:  4M
:  256K
|  keep-oversize
:  on
:  off
:  on
:  on
|  pool-max
:  1G
:  256M
:  2G
:  512M
|  alignment
:  128
:  64
:  256
:  128
|  idle-timeout
:  10min
:  2min
:  30min
:  15min
|  pinned-memory
:  on
:  off
:  on
:  on
|  peer-to-peer
:  on
:  off
:  on
:  on
|  zero-copy
:  on
:  off
:  off
:  on
|  async-threshold
:  64K
:  32K
:  256K
:  16K
|  statistics
:  off
:  on
:  off
:  off

# GENERAL

*backend* (auto)
	What the default device is. *auto* takes the first GPU that the process can see,
	and the CPU only on a machine without one. *host* takes the CPU, and plans ranks
	without GPUs. *cuda* and *opencl* take a device of that runtime or fail.

*log-level* (warning)
	*none*, *warning* or *info*. The first fallback of each kind is a warning, and
	later ones are information.

*strict* (off)
	Turns every fallback into an error, as *GPUTOPO_STRICT* does for one call. Copies
	from pageable memory still work.

*statistics*
	Whether pools count hits, misses and peaks. Fallbacks are always counted.

*report* (off)
	Logs a summary when the context ends: the binding, peaks, fallbacks and routes.

*threads* (24)
	The most threads that a context starts, from 1 to 256. They do all its work:
	they touch new pages, stage copies, read and write files, lead copies that have
	*GPUTOPO_ASYNC*, prefetch, write checkpoints and give memory back. They start when
	they are first needed. With 1, no copy or allocation has a second thread, but
	the context may still start two: one for disks, and one for the rest.

	One copy uses up to 16 threads, counting its caller, or all but 8 of a setting above
	24. It never has more than the process has CPUs near the device, nor than its even
	share of CPUs that the node's other ranks have too, or of its cgroup's CPU
	quota. Files get four threads even on fewer CPUs, if this allows it, since a
	disk needs several requests at once.

	Disks never have the last thread, and one disk never has the last two. So a disk that
	hangs stops no copy that does not use it. Only with a setting of 1 or 2 does the
	background work on other disks stall too, such as their checkpoints.

	The setting does not count a driver's threads, nor those that stand in for them:
	the host back end has one for each queue, and OpenCL one for each function of
	*gputopo_queue_call*() while that runs. A process that exits with unsaved regions
	starts one more to save them, since the others may be stuck.

*topology*
	hwloc XML, NCCL XML or a folder that holds _sys/_, to use in place of this
	machine's topology.

*hint*
	A cloud vendor's NCCL XML, to lay over a virtual machine's flat PCI tree, so that
	memory is placed on the right node. See *--hint* in *gpu-topo*(1).

# MEMORY

*pooling* (on)
	Whether freed memory is kept for reuse.

*small-threshold*, *medium-threshold*, *large-threshold*
	The largest block of each tier: from 256 up, and rising. A pool grows by 64, 32 or 8
	such blocks at a time. A larger request gets memory of its own size.

*keep-oversize*
	Whether blocks above the large threshold are kept too.

*pool-max*
	The most that each pool keeps idle, from 1M up. Past it the oldest goes, once
	the device is idle or the pool has to grow.

*idle-timeout*
	After this long, idle memory goes at the first free or copy that finds the device
	idle.

*alignment*
	Of every block: a power of two from 16 up. It is raised to the device's own.

*pinned-memory*
	With *off*, host memory is pageable, which counts as a fallback.

*pinned-max* (auto)
	The most that a process pins, over all its contexts and beside their staging
	memory. *auto* is half of the job's memory, divided among the node's ranks.

*zero-copy*
	Whether a buffer may be host memory that the device uses in place.

# COPIES

*peer-to-peer*
	With *off*, every copy between GPUs is staged.

*async-threshold*
	A smaller copy on an idle queue is done when the call returns.

*staging-chunk* (4M)
	The pieces in which copies are staged and relayed: a power of two from 64K to 64M.
	A device keeps up to two of them for each thread, and a queue four for each place
	that it passes through.

# REGIONS

*region-budget* (auto)
	The device memory that a device's regions share. *auto* is half of what is free
	at first use, divided among the ranks that share the device.

*region-host-budget* (auto)
	The host memory that regions in files share. *auto* is half of what the machine
	and the job's cgroup have left at first use, divided among the node's ranks. It is
	half of that again where a device's memory is the host's.

*region-chunk* (auto)
	The unit in which regions move: a power of two from 64K to 1G, rounded up to the
	device's page, which is 2M wherever CUDA's driver is installed.
	*auto* is a 32nd of the region, or of the
	smallest budget if that is less, up to 32M.

*prefetch* (on)
	Whether new regions fetch ahead. *on* adapts the distance to the times of copies and
	kernels, and *fixed* does not. With *off*, eviction is least recently used.

*prefetch-distance* (2)
	How many accesses to fetch ahead, from 1 to 64, with *fixed* and until times are
	known. Guesses never take more than half of the budget.

*prefetch-min-distance* (1), *prefetch-max-distance* (4)
	The limits of the adapted distance. It drops to the least while the link is busy.

# RANKS

These change the rules under *RANKS* in *gpu-topo*(1).

*gpus-per-rank* (auto)
	How many GPUs each rank gets, from 1 to 1024, in place of an even share. Ranks share
	if there are too few for all, and more than are visible is an error. A value from the site's
	file does not apply to a node's only rank, which may be a launcher.

*keep-mask* (auto)
	With *on*, the other ranks' GPUs stay visible, and a rank is bound near the GPU of its own
	index. *auto* is on if *LOCAL_RANK* is set, or if the Slurm plugin acts by the site's default.
	Only a job can choose *off*: in the site's file it means *auto*.

*near-cores-only* (off)
	Gives a rank only cores near its GPUs, in place of an even share of the job's. Other cores stay
	idle, and a rank may have fewer than it asked Slurm for.

*bind-memory* (off)
	Allows a rank's memory on its own NUMA nodes only. A process is then killed when those
	are full, whatever the others have free.

*nic-variables* (off)
	Whether *gpu-topo run* names the rank's NICs to UCX and libfabric, which then use no others,
	and the node's fast NICs to NCCL.

*reserved-cpus*
	CPUs, such as 0-3,64, whose whole cores no rank gets. A rank that its launcher has bound
	to those alone keeps them, and so does one that would else have fewer CPUs than it asked Slurm for.

*excluded-nics*
	NICs that no rank gets and *gpu-topo doctor* does not check: a list of ids, names or
	PCI addresses.

# UNCHANGED PROGRAMS

Only *gpu-topo run* and *gpu-topo accelerate* read these. They put _libgputopo-preload.so_ first in
*LD_PRELOAD* if any is set. Where that library is missing they warn, or with *strict* fail.

*accelerate* (off)
	Sends the command's large pageable CUDA copies and pinned allocations through the library.
	Set to *off* in *GPUTOPO_CONFIG* or by an option, it also stops a library that is preloaded
	already.

*transfer-report* (off)
	Has each process that used CUDA print, when it exits, where its transfer time went.

*transfer-report-file*
	A file to which each such process adds the same as one line of JSON. In its name *%r* is
	the rank in the job, *%h* the node's name, *%p* the process id, and *%%* a percent sign.

# RECORDS

*record-folder*
	A folder with the mode 1777, in which each task that *gpu-topo* or its Slurm plugin starts keeps a
	record for *gpu-topo report*. By default there is none. See *gputopo-record*(5).

*record-transfers*
	*on* or *off*. It is on by default, and a recorded task then has the preloaded library count its
	time in CUDA's copies and pinning.

# DOCTOR

*silenced-checks*
	A list of the checks that *gpu-topo doctor* leaves out. An entry such as ecc:gpu3 or
	port-flap:0000:3b:00.0 leaves one out for that device only. A name that is no check fails
	*gpu-topo config*, and is a warning elsewhere.

*expect*
	A snapshot of a good node of this kind, which *gpu-topo doctor* holds the node against. See
	*--expect* in *gpu-topo*(1).

# SEE ALSO

*gpu-topo*(1), *libgputopo*(3)
