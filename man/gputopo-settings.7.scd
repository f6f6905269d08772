gputopo-settings(7)

# NAME

gputopo-settings - the settings of libgputopo

# SYNOPSIS

*GPUTOPO_CONFIG*="_key_=_value_,_key_=_value_"

*gputopo_config_set*(_config_, "_key_", "_value_");

# DESCRIPTION

These settings tune libgputopo and *gpu-topo*(1). Each of these sources overrides those before it: the
preset, the site's file _SYSCONFDIR/gputopo.conf_, the program, *GPUTOPO_CONFIG*, and the options
of *gpu-topo*. *gpu-topo config* shows each value and its source.

The site's file has one _key_=_value_ on each line, and at most 64K in all. *#* begins a comment.
*GPUTOPO_CONFIG_FILE* names another file to read instead.

Letter case, spaces and quotes around a value do not matter. Sizes are in powers of 1024, and may be typed
2G, 2GiB or 2 g. Times are like 500ms, 90s, 10min or 2h. A list has commas between its
items, in *GPUTOPO_CONFIG* too, and replaces any list from an earlier source.

An unknown key or a bad value is an error. In the site's file, such a line is an error only
for *gpu-topo config*. The library and the other commands warn and ignore the line, so that a typo
fails no job and drains no node.

Below, a setting's default is in parentheses, or in the table of presets.

# PRESETS

*preset* (default)
	Chooses a column of this table. Any other source overrides the column's values.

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
	Chooses the default device. *auto* takes the first GPU that the process can see,
	or the CPU on a machine without a GPU. *host* takes the CPU, and binds ranks
	without GPUs. *cuda* and *opencl* take a device of that runtime, or fail.

*log-level* (warning)
	*none*, *warning* or *info*. A _fallback_ is when the library gives you the next best
	thing, such as pageable memory in place of pinned. The first fallback of each kind is logged
	as a warning, and later ones as information.

*strict* (off)
	Turns every fallback into an error, as *GPUTOPO_STRICT* does for one call. Copies
	from pageable memory still work.

*statistics*
	Whether pools count hits, misses and peaks. Fallbacks are always counted.

*report* (off)
	Logs a summary when the context ends: the binding, peaks, fallbacks and routes.

*threads* (24)
	The most threads that a context starts, from 1 to 256. The threads start when they are
	first needed. They touch new pages, stage copies, read and write files, run copies with
	*GPUTOPO_ASYNC*, prefetch, write checkpoints and return memory to the driver. With a
	setting of 1, no copy or allocation uses a second thread, but the context may still start
	two threads: one for disks, and one for other work.

	One copy uses up to 16 threads, counting its caller. With a setting above 24, it uses
	up to the setting minus 8. A copy is also limited to the process's CPUs near the device, to
	an even share of any CPUs that other ranks have too, and to its share of the cgroup's CPU
	quota. File I/O gets four threads even on fewer CPUs, if the setting allows, since a
	disk needs several requests at once.

	Disk I/O never takes the last thread, and one disk never takes the last two. So a hung
	disk stops only the copies that use it. With a setting of 1 or 2, background work on
	other disks, such as a checkpoint, stalls too.

	The setting does not count a driver's threads, nor the library's stand-ins for them:
	the host back end has a thread for each queue, and OpenCL has one for each running function
	from *gputopo_queue_call*(). A process that exits with unsaved regions starts one more
	thread to save them, since the other threads may be stuck.

*topology*
	hwloc XML, NCCL XML or a folder that holds _sys/_, to use in place of this
	machine's topology.

*hint*
	A cloud vendor's NCCL XML file, which supplies the real layout behind a virtual machine's flat
	PCI tree, so that memory is placed on the right NUMA node. See *--hint* in *gpu-topo*(1).

# MEMORY

*pooling* (on)
	Whether freed memory is kept for reuse.

*small-threshold*, *medium-threshold*, *large-threshold*
	The upper limits of three classes of allocation size, in rising order, from 256 to 1G. A pool
	grows by 64 times the small threshold, 32 times the medium one or 8 times the large one, according
	to the request's class. A large pool grows in larger steps. No step exceeds a quarter of
	*pool-max*, unless the request itself does.

*keep-oversize*
	Whether freed blocks above the large threshold are also kept for reuse.

*pool-max*
	The most unused memory that each pool keeps, from 1M up. Above this limit, the pool releases
	its oldest unused memory, once the device is idle or the pool has to grow.

*idle-timeout*
	Memory that has been unused for this long is released by the next free or copy that finds
	the device idle.

*alignment*
	The alignment of every allocation: a power of two from 16 up. If the device needs a larger
	alignment, that one is used.

*pinned-memory*
	With *off*, host memory is pageable, which counts as a fallback.

*pinned-max* (auto)
	The most memory that a process pins, over all its contexts, not counting the staging buffers
	for copies. *auto* is half of the job's memory, divided among the node's ranks.

*zero-copy*
	Whether a buffer may be host memory that the device uses in place.

# COPIES

*peer-to-peer*
	With *off*, every copy between GPUs is staged through host memory.

*async-threshold*
	A contiguous copy below this size, on an idle queue, is finished when the call returns.
	*gputopo-copy*(3) has an exception for some OpenCL queues.

*staging-chunk* (4M)
	The size of the buffers through which copies are staged on the host or relayed by a third GPU:
	a power of two from 64K to 64M. A device keeps up to two such buffers for each thread. A queue
	keeps four in each place that its copies between GPUs pass through.

# REGIONS

*region-budget* (auto)
	The memory that regions may use on each device. *auto* is half of what is free
	at first use, divided among the ranks that share the device.

*region-host-budget* (auto)
	The host memory that regions in files may use. *auto* is half of what the machine
	and the job's cgroup have left at first use, divided among the node's ranks. That amount
	is halved again if a device shares the host's memory.

*region-chunk* (auto)
	The unit in which regions move: a power of two from 64K to 1G. It is rounded up to the
	device's page size, which is 2M wherever CUDA's driver is installed. *auto* is 1/32 of
	the region or of the smallest budget, whichever is less, and at most 32M.

*prefetch* (on)
	Whether new regions prefetch. *on* adapts the prefetch distance to the measured times of
	copies and kernels, and *fixed* keeps it constant. With *off*, nothing is prefetched, and the
	least recently used chunk is evicted.

*prefetch-distance* (2)
	How many accesses ahead to prefetch, from 1 to 64. It applies with *prefetch=fixed*, and
	otherwise until times have been measured. Predicted chunks never take over half of the budget.

*prefetch-min-distance* (1), *prefetch-max-distance* (4)
	The limits of the adapted distance. The distance drops to the minimum while the link is busy.

# RANKS

These settings change the rules under *RANKS* in *gpu-topo*(1).

*gpus-per-rank* (auto)
	How many GPUs each rank gets, from 1 to 1024, in place of an even share. Ranks share GPUs
	if there are too few for all. Asking for more GPUs than are visible is an error. A value from the
	site's file does not apply to a node's only rank, since that process may be a launcher.

*keep-mask* (auto)
	With *on*, the other ranks' GPUs stay visible, and each rank is bound near the GPU whose index
	is its local rank. *auto* means on if *LOCAL_RANK* is set, or if the Slurm plugin binds the job
	because of the site's default. Only a job can choose *off*: in the site's file, *off* means *auto*.

*near-cores-only* (off)
	Gives a rank only cores near its GPUs, in place of an even share of the job's cores. Other cores
	stay idle, and a rank may get fewer cores than it asked Slurm for.

*bind-memory* (off)
	Restricts a rank's memory to its own NUMA nodes. The process is then killed when those nodes
	are full, even if other nodes have free memory.

*nic-variables* (off)
	Whether *gpu-topo run* sets the variables that restrict UCX and libfabric to the rank's NICs,
	and that name the node's fast NICs to NCCL.

*reserved-cpus*
	A list of CPUs, such as 0-3,64. No rank gets any part of their cores, with two exceptions: a rank
	that its launcher has bound to reserved CPUs only, and a rank that would otherwise have fewer CPUs
	than it asked Slurm for.

*excluded-nics*
	NICs that no rank gets and *gpu-topo doctor* does not check: a list of ids, names or
	PCI addresses.

# UNCHANGED PROGRAMS

If any of these three settings is set, *gpu-topo run* and *gpu-topo accelerate* put
_libgputopo-preload.so_ first in *LD_PRELOAD*. If that library is missing, they warn, or with
*strict* they fail. The other commands ignore these settings.

*accelerate* (off)
	Sends the program's large pageable CUDA copies and its pinned allocations through libgputopo.
	Setting it to *off* in *GPUTOPO_CONFIG* or by an option also turns acceleration off where the
	library is already preloaded.

*transfer-report* (off)
	Makes each process that used CUDA print, when it exits, where its transfer time went.

*transfer-report-file*
	A file to which each process that used CUDA appends that report, as one line of JSON. In the file's
	name, *%r* is the rank in the job, *%h* the node's name, *%p* the process id, and *%%* a percent sign.

# RECORDS

*record-folder*
	A folder with the mode 1777. Each task that *gpu-topo* or its Slurm plugin starts keeps a record
	there, for *gpu-topo report*. By default no records are kept. See *gputopo-record*(5).

*record-transfers* (on)
	Whether a recorded task gets the preloaded library, which counts the task's time in CUDA's copies
	and pinning.

# DOCTOR

*silenced-checks*
	A list of the checks that *gpu-topo doctor* skips. An entry such as ecc:gpu3 or
	port-flap:0000:3b:00.0 skips a check for that device only. An unknown check is an error for
	*gpu-topo config*, and a warning elsewhere.

*expect*
	A snapshot of a good node of this kind. *gpu-topo doctor* compares the node with the snapshot. See
	*--expect* in *gpu-topo*(1).

# SEE ALSO

*gpu-topo*(1), *libgputopo*(3)
