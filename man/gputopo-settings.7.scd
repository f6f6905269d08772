gputopo-settings(7)

# NAME

gputopo-settings - the settings of libgputopo

# SYNOPSIS

*GPUTOPO_CONFIG*="_key_=_value_,_key_=_value_"

*gputopo_config_set*(_config_, "_key_", "_value_");

# DESCRIPTION

The environment overrides the program. Letter case and spaces do not matter. Sizes
are in powers of 1024, and may be typed 2G, 2GiB or 2 g. An unknown key or a bad
value is an error that names it.

# SETTINGS

*backend* (auto)
	What the default device is. *auto* takes the first GPU that the process can see,
	and the CPU only on a machine without one. *host* takes the CPU. *cuda* takes a
	CUDA device or fails.

*log-level* (warning)
	*none*, *warning* or *info*. The first fallback of each kind is a warning, and
	later ones are information.

*threads* (16)
	The most threads for each device that touch new pages and stage copies, from 1
	to 256. There are never more than the process has CPUs near the device.

*staging-chunk* (4M)
	The pieces in which pageable memory is staged: a power of two from 64K to 64M.
	A thread pins two of them when it first stages, and keeps them.

*region-budget* (auto)
	The device memory that a device's regions share. *auto* is half of what is free
	at first use.

*region-chunk* (auto)
	The unit in which regions move: a power of two from 64K to 1G, rounded up to the
	device's page, which is 2M on CUDA. *auto* is a 32nd of the budget, up to 32M.

*prefetch* (on)
	Whether new regions fetch ahead: *on* or *off*.

*prefetch-distance* (2)
	How many accesses to fetch ahead, from 1 to 64. Guesses never take more than
	half of the budget.

*topology*
	hwloc XML, NCCL XML or a folder that holds _sys/_, to use in place of this
	machine's topology.

*hint*
	A cloud vendor's NCCL XML, to lay over a virtual machine's flat PCI tree, so that
	memory is placed on the right node. See *--hint* in *gpu-topo*(1).

# SEE ALSO

*gpu-topo*(1), *libgputopo*(3)
