gpu-topo(1)

# NAME

gpu-topo - show a GPU node's topology, and measure libgputopo on it

# SYNOPSIS

*gpu-topo* [*show* | *matrix* | *tree* | *draw*] [*-J*] [*-i* _input_] [*--hint* _file_]

*gpu-topo info* [_device_...]

*gpu-topo path* _a_ _b_

*gpu-topo route* [*--size* _size_] _from_ _to_

*gpu-topo watch* [*-J*] [*--count* _n_]

*gpu-topo limits* [*-J*] [*-d* _device_]

*gpu-topo config* [*-J*]

*gpu-topo bench* [*-J*] [*-d* _device_] [*--size* _size_] [*--rounds* _n_] [_case_...]

Options go before or after the command.

# COMMANDS

None needs privilege, but only root can read ACS. What is unknown is shown as *-*. On a
terminal the tables wrap to fit; in a pipe they are plain, a row to a line.

*show*
	The accelerators, the NICs, the NUMA nodes and the matrix. With *--json* it prints
	a snapshot. It starts neither CUDA nor OpenCL.

	Accelerators are *gpu0*, *gpu1*, ... in PCI order, which need not be any runtime's
	order, and then *cpu0*. Each partition of a card (AMD's, or MIG) is one. An
	accelerator's CPUs are the nearest ones, even if its own node has none. Its link
	is the slot's, also where the card has bridges of its own. An idle GPU slows its
	link, so a speed below the maximum is no fault.

*matrix*
	The label of the path between each two GPUs and NICs; see *PATHS*. With over 20 of
	a kind, a card's partitions share a row, and so do NICs that every GPU reaches in
	the same way.

*tree*
	Sockets, nodes, roots, switches and devices, with each one's link.

*info* [_device_...]
	Every field of *gputopo-fields*(7), from every driver that is installed. A device
	is an id, a PCI address, a UUID or a NIC's name. With none it shows all the
	accelerators, after a table of their indices in each runtime.

*path* _a_ _b_
	One path in full, between two of *gpu0*, *nic0*, *node0* and their like.

*route* _from_ _to_
	The way that the library would copy between two GPUs, or a GPU and a node's pinned
	memory, its expected rate, and why not a better one; see *ROUTES*.

*draw*
	Writes a self-contained SVG, in which a link's thickness shows its bandwidth.

*watch*
	Prints a line when an accelerator or NIC is added, removed, bound to a driver or
	unbound, with or without udevd. With *--json* each line is an object with
	*change*, *type* and *pci*.

*limits*
	For each device and node, how much of each kind of memory could be had now, the
	largest single piece, and what stops more: the *machine*, the *node*, the job's
	*cgroup*, the *cap* that pinned-max sets, the *device*, its *bar*, a *setting*, or
	a runtime in which the kind is *unsupported*. It starts each device's driver.

*config*
	Each setting that a program would get here, and where its value came from.

*bench* [_case_...]
	Times the library beside the vendor's own call, in turns, and checks the data
	that each moved. With no case it runs them all. Without a GPU it runs on the
	CPU, against memcpy(3). It takes at most half of the free memory, and reports a
	case that does not fit as skipped. A ratio above 1 means that ours is faster.

	- *pin-cold*: allocating pinned memory
	- *upload-pageable*, *download-pageable*: copying from and to malloc(3) memory
	- *upload-pinned*, *download-pinned*: copying from and to pinned memory
	- *prefetch-stream*: a kernel over data that is four times the device's budget
	- *alloc-device*, *alloc-pinned*, *alloc-threads*: warm allocate and free
	- *alloc-across-queues*, *alloc-upload*: the same, freed on another queue, or with a copy
	- *alloc-opencl*: the same, against clCreateBuffer
	- *pin-waste*: bytes asked for, over bytes held
	- *statistics*: allocate, copy and free with statistics on, against off
	- *scatter*: 4096 pieces of 4K as one batch
	- *staged-peer*: from buffer to buffer through the host
	- *upload-pageable-opencl*: against clEnqueueWriteBuffer
	- *copy-small*: 4K of pinned memory, to completion
	- *copy-sweep*: pageable memory at each size, both ways, on all CPUs and on one; the worst counts
	- *links*: each GPU's rate to each node and peer, marked if it is under 70% of what the
	  topology promises. Unless it is named, it runs only with several GPUs.
	- *load-topology*: loading the topology, against hwloc 2 if it is installed
	- *matrix*: this command, against nvidia-smi topo -m if it is installed

# OPTIONS

*-J*, *--json*
	Print JSON.

*-i*, *--input* _input_
	Show a recorded machine, and take nothing from this one. It is a snapshot, hwloc
	XML of format 1 to 3, NCCL or RCCL XML, a folder that holds _sys/_ and perhaps
	_proc/_, or a copy of KFD's _topology/_. It may be partial. *-* is standard input.

	The limits are 32 MiB, 500000 XML elements 128 deep, 8192 CPUs, 1024 NUMA nodes,
	65536 PCI functions 64 deep, 1024 accelerators and 4096 NICs. XML that declares
	entities is refused.

*--hint* _file_
	Lay a cloud vendor's NCCL XML over a virtual machine's flat tree. Each device that
	it names moves to its switch and NUMA node. One that is below a switch already
	stays there. A hint for another type of machine is an error.

*--runtimes*
	Let *show* start CUDA and OpenCL, so that a snapshot has their fields too.

*--count* _n_
	Let *watch* stop after that many changes.

*-d*, *--device* _device_
	The accelerator for *limits*, or for *bench* in place of the first GPU.

*--size* _size_
	The most to move in one copy, from 16M up, rounded down to a power of two. The
	default is 1G. For *route* it is the size of the copy, by default 64M.

*--rounds* _n_
	Timed rounds for each side, from 1 to 1000. Each case has its own default.

*-h*, *--help*
	Print a summary.

*-V*, *--version*
	Print the version, and the back ends in this build.

# PATHS

*NV#*
	That many bonded NVLinks. Through NVSwitches it is the lesser of the two GPUs' counts.

*XGMI*
	AMD's Infinity Fabric, also between the partitions of one card.

*PIX*, *PXB*
	At most one PCIe switch, and several. A card's own bridges are no switch.

*PHB*, *NODE*
	One host bridge, and two in the same NUMA node. NCCL XML has no roots, so there
	both are PHB. From a device to its own node is PHB too.

*SYS*
	From one NUMA node to another, even inside one socket.

The bandwidth is that of the narrowest link in one direction, after line coding. A PCIe
link counts at its present width, and at the speed that both its ends can reach. hwloc
XML has only the rate at the time of recording. Links inside and between CPUs are not
counted. Hops are counted as the kernel does: two devices on a switch are 4 apart.

Peer access is *direct*; *redirected*, if ACS on a switch port sends it through the host
bridge; *blocked*, by the driver, MIG or a translating IOMMU; or unknown. Through a host
bridge it is direct only if the GPUs' driver says so or, but for NVIDIA's GPUs, if Linux
lists that bridge.

A virtual machine may hide its switches. Paths that depend on them are unknown, unless
*--hint* gives them. Most hwloc XML, and a sysfs folder, say nothing of NVLink.

# ROUTES

A copy takes the quickest of these for its size.

*direct*
	Over NVLink, XGMI or PCIe. It is refused where peer access is blocked, between
	vendors or runtimes, and for a ninth peer of an NVIDIA GPU without NVSwitch.

*relayed*
	In chunks through a GPU that has NVLink or XGMI to both, and that the process can use.

*staged*
	In chunks through pinned memory on the destination's node, both directions at once.

The expected rates are for planning, and were not measured. Peer traffic counts at 5/6 of the
narrowest link through a host bridge, and at half where ACS redirects it or it crosses
NUMA nodes, between which 20 GB/s is assumed. A relay counts at 9/10 and staging at 4/5, and
both take 20 microseconds longer to start.

A program also proves each direct link with real data before its first use, and avoids one
that fails. *route* starts no runtime, so it cannot know of those.

# JSON

What is unknown is *null*. Later releases may add keys. *show* prints the snapshot of
*gputopo-snapshot*(5). *matrix* prints its *paths*, *tree* its *pci*, *info* its
*accelerators* and *nics*, and *path* one path.

*route* prints *from*, *to*, *bytes*, *route*, *via*, *numa_node*, *bytes_per_second*,
*note*, and *refused*, a list of *route* and *reason*.

*limits* prints *limits*, each with *device*, *backend*, *kind*, *numa_node*,
*available_bytes*, *largest_bytes* and *bound*. *config* prints *file* and
*settings*, each with *key*, *value* and *from*.

*bench* prints *cases*. Each has *name*, *device*, *backend*, *status* ("ok",
"skipped" or "failed"), *unit* ("s", "GB/s" or "B"), the medians *ours* and *baseline*,
*baseline_name*, *ratio*, the least and the most in *ours_range* and
*baseline_range*, *bytes*, *rounds*, and a *note* that gives the reason if it did
not run. A sweep has *points*, each with *name* and *ratio*. It also prints *links*, each with
*from*, *to*, *route*, *bytes_per_second*, *expected_bytes_per_second* and *falls_short*.

# ENVIRONMENT

*GPUTOPO_CONFIG*, *GPUTOPO_CONFIG_FILE*
	Settings for the library; see *gputopo-settings*(7).

# FILES

_PREFIX/lib/udev/rules.d/70-gputopo.rules_
	Gives each GPU links in _/dev/gpu/by-pci/_ that last across boots, such as
	_0000:07:00.0-render_ and _0000:07:00.0-nvidia_. Unless the prefix is _/usr_ or
	_/usr/local_, copy it to _/etc/udev/rules.d_.

_PREFIX/share/gpu-topo/machines/dgx-a100.xml_
	A machine to try *--input* on.

# EXIT STATUS

0 if all went well, 1 after an error or wrong data, and 2 for a bad command line.

# SEE ALSO

*libgputopo*(3), *gputopo-snapshot*(5), *gputopo-fields*(7), *gputopo-settings*(7)
