gpu-topo(1)

# NAME

gpu-topo - map a GPU node, bind ranks to it, and find what is wrong with it

# SYNOPSIS

*gpu-topo* [*show* | *matrix* | *tree* | *draw*] [*-J*] [*-i* _input_] [*--hint* _file_]

*gpu-topo info* [_device_...]

*gpu-topo path* _a_ _b_

*gpu-topo route* [*--size* _size_] _from_ _to_

*gpu-topo watch* [*-J*] [*--count* _n_]

*gpu-topo plan* [*-J*] [*-i* _input_] [*-n* _ranks_] [*--cpus* _list_] [_option_...]

*gpu-topo accelerate* [*--report*] [*--report-file* _file_] [*--*] _program_ [_argument_...]

*gpu-topo run* [*-v*] [_option_...] [*--*] _command_ [_argument_...]

*gpu-topo ps* [*-J*] [*--pid* _pid_] [*--job* _id_] [*--pod* _name_]

*gpu-topo sleep* [*-J*] [*--release-context*] [*--timeout* _seconds_] _pid_ | *--job* _id_

*gpu-topo wake* [*-J*] [*--timeout* _seconds_] _pid_ | *--job* _id_

*gpu-topo report* [*-J* | *--html*] [*--since* _when_] [*--until* _when_] [_option_...] _folder_...

*gpu-topo doctor* [*-J* | *--brief*] [*-i* _input_] [*--expect* _snapshot_] [*--measure*] [_option_...]

*gpu-topo diff* [*-J*] _a_ _b_...

*gpu-topo export* [*-i* _input_] [*--node* _name_] *gres* | *nccl* | *prometheus*

*gpu-topo limits* [*-J*] [*-d* _device_]

*gpu-topo config* [*-J*]

*gpu-topo bench* [*-J*] [*-d* _device_] [*--size* _size_] [*--rounds* _n_] [_case_...]

# DESCRIPTION

*gpu-topo* shows how the GPUs, NICs and NUMA nodes of a Linux machine are connected, binds each rank
of a job near its GPU, and finds faults. The usual commands are:

- *gpu-topo* shows this machine.
- *srun --cpu-bind=none gpu-topo run ./app* binds each rank of a job.
- *gpu-topo doctor* checks this machine.

Options go before or after the command's name. For *run* and *accelerate*, everything after the
program's name goes to the program. An option that the command does not take is an error.

No command needs privilege, but only root can read ACS. An unknown value is shown as *-*. On a
terminal, tables wrap to fit; in a pipe, each row is one plain line.

This page uses these terms:

ACS
	PCIe Access Control Services, which can force traffic between two devices up to the host bridge.

snapshot
	The JSON description of a machine that *gpu-topo --json* writes.

recording
	A snapshot, or any other saved description of a machine that *--input* reads.

partition
	A MIG instance, or a partition of an AMD card.

visibility variable, mask
	A variable that selects GPUs, such as CUDA_VISIBLE_DEVICES; and its list of GPUs.

setting
	A key of *gputopo-settings*(7).

# COMMANDS

*show*
	Lists the accelerators, the NICs and the NUMA nodes, and prints the matrix. With *--json* it
	prints a snapshot. It starts neither CUDA nor OpenCL.

	Accelerators are named *gpu0*, *gpu1*, ... in PCI order, which may differ from a runtime's
	order, and then *cpu0*. Each partition counts as an accelerator. The CPUs shown are the nearest
	ones, even if the accelerator's own NUMA node has none. The link shown is the slot's, even if
	the card has bridges of its own. An idle GPU slows its link, so a speed below the maximum is
	not a fault. A NIC whose port is down is marked.

*matrix*
	Prints the label of the path between each pair of GPUs and NICs; see *PATHS*. With over 20
	devices of a kind, a card's partitions share a row, and so do NICs that every GPU reaches in
	the same way.

*tree*
	Prints the tree of sockets, NUMA nodes, PCIe roots, switches and devices, with their links.

*info* [_device_...]
	Prints every field of *gputopo-fields*(7), from every installed driver. A _device_ is an id, a
	PCI address, a UUID or a NIC's name. With no _device_, it prints a table of each accelerator's
	index in each runtime, and then all the accelerators.

*path* _a_ _b_
	Describes the path between two GPUs, NICs or NUMA nodes, such as *gpu0*, *nic0* or *node0*.

*route* _from_ _to_
	Shows how the library would copy between two GPUs, or between a GPU and a NUMA node's pinned
	memory. It gives the expected rate, and why no better route is taken; see *ROUTES*.

*draw*
	Draws the machine as a self-contained SVG, in which a link's thickness shows its bandwidth.

*watch*
	Prints a line when an accelerator or NIC is added, removed, bound to a driver or
	unbound. It does not need udevd. With *--json* each line is an object with
	*change*, *type* and *pci*.

*plan*
	Shows what each of this node's ranks would get; see *RANKS*. A rank is noted as *far* if
	none of its CPUs is near its GPUs, and as *shared* if another rank has the same core. *plan*
	reads no launcher's variables, and binds nothing.

*accelerate* _program_ [_argument_...]
	Executes the program, with its large pageable CUDA copies and its pinned allocations sent through
	libgputopo. It binds nothing, and sets only *LD_PRELOAD* and gpu-topo's own variables.

*run* _command_ [_argument_...]
	Reads its rank from the launcher's variables, binds itself by the rules under *RANKS*, sets the
	variables under *ENVIRONMENT*, and executes the command. It starts no driver, unless only NVML can
	name a GPU (MIG), or the GPUs are of different models.

	If *run* cannot bind, as when no GPU is left or a launcher's variable is malformed, it warns and
	starts the command unbound. It fails instead if the setting strict is on, or if it cannot give
	what the job's own options ask for.

*ps*
	Lists each process that uses a GPU, with its user, Slurm job or pod, local rank, GPU memory, CPUs,
	and host memory on each NUMA node. *ps* marks what slows a rank, and prints commands that
	fix the problem; see *MARKS*. Only root sees the rank and memory of another user's process. Unless
	Slurm uses cgroups, only root sees that process's job too.

	NVML or amdgpu supplies the list of processes. For other GPUs, and in a container whose pids the
	driver does not know, *ps* lists the processes that have mapped the GPU's device file.

	The job or Kubernetes pod is read from the process's cgroup, even where Slurm 26.05 names the
	cgroup by a SLUID. A pod's name and namespace come from its folder in _/var/log/pods_.

	If any process was started with *--allow-sleep*, the column SLEEP shows *could*, *asleep* or
	*waking*, and the GPU memory that the process could free or has freed. Only the process's user
	and root see these values.

*sleep* _pid_
	Makes a program that was started with *run --allow-sleep* save its GPU memory on the host and
	free it. The command returns when the memory is free, and says how much stays on the GPU, and why.
	The program's CUDA calls block until *wake*, while its other work goes on.

	*sleep* acts on the process and its descendants, or with *--job* on that Slurm job's processes on
	this node. If one process cannot sleep, they all keep running. Only their user and root may put
	them to sleep. See the guide _sleeping-programs.md_.

*wake* _pid_
	Makes sleeping processes restore their GPU memory and continue. While a GPU has too little free
	memory, the command says so and waits, and the process takes none of that memory.

*report* _folder_...
	Ranks jobs and users by the GPU hours that they lost, with the main cause and the fix for each.
	It reads the records that tasks keep under the setting *record-folder*, and the lines that
	*--report-file* writes. An argument may also be a file. Damaged lines, symbolic links and unreadable
	files are skipped and counted, and are not errors. See *gputopo-record*(5).

*doctor*
	Lists what is wrong with the node, worst first, with the cost and the fix, and then what it could
	not check; see *CHECKS*. It starts NVML, but creates a CUDA context only with *--measure*.

*diff* _a_ _b_...
	Sorts nodes into groups that are alike, and says how each group differs from the largest. Each
	argument is a recording. An unreadable one is reported and left out. *diff* compares:

	- the CPUs, each NUMA node's CPUs and memory, huge pages and peer memory;
	- for GPUs and NICs, the PCI ids, driver, NUMA node, IOMMU, link width and top link speed;
	- for GPUs, also the model, driver version, VBIOS, power limit, memory, BAR, partitions, NVLinks
	  and XGMI peers;
	- for NICs, also the firmware, port and present speed;
	- for bridges, the link and ACS.

	Devices are matched by PCI address, so a missing GPU does not shift the others.
	Sizes within 0.5% count as equal. UUIDs, NICs' names, free memory, an idle GPU's link
	speed, and a snapshot's host and time are ignored.

*export gres*
	Writes Slurm's _gres.conf_: a comment with the Gres= for _slurm.conf_, and then a line for each GPU
	with its Type, File, Cores, Links and Flags. An NPU gets no line, nor does an integrated GPU on a
	machine that has a discrete card.

	Cores lists whole sockets, in Slurm's numbering and not Linux's, and is left out if unknown.

	Type is the driver's name for the GPU, or a MIG instance's profile, such as 1g.10gb. If any
	GPU's name is known only from the PCI database, no line has a Type.

	Links counts the NVLinks from GPU to GPU. It is left out with NVSwitches, MIG or other vendors'
	GPUs, because AutoDetect would reject it there. If the input says nothing of NVLink, Links is
	left out with a warning.

	Unknown device files are numbered in PCI order, with a warning. They are an error if the GPU's
	vendor is unknown too, or if the GPU is a MIG instance.

*export nccl*
	Writes XML for NCCL_TOPO_FILE or *--hint*. Reading the XML back gives the same paths, but no
	ACS. The command warns if the input lacks the CPU's model, which NCCL needs, or says nothing of
	NVLink.

*export prometheus*
	Runs all of *doctor*'s checks except memlock, and writes the node's inventory, links and findings
	for node-exporter's textfile collector; see *gputopo-metrics*(7). Findings do not change the exit
	status.

*limits*
	Shows, for each device and NUMA node, how much of each kind of memory can be allocated now, and
	the largest single block. It names what sets the limit: the *machine*, the NUMA *node*, the job's
	*cgroup*, the *cap* that pinned-max sets, the *device*, its *bar*, a *setting*, or
	a runtime in which the kind is *unsupported*. It starts each device's driver.

*config*
	Prints each setting that a program would get here, and where its value came from. It fails on a
	bad line in the site's file.

*bench* [_case_...]
	Times the library and a baseline, usually the vendor's own call, in alternating turns, and verifies
	the data that each moved. A ratio above 1 means that the library is faster. With no _case_, all
	cases run. Without a GPU, they run on the CPU against memcpy(3). *bench* uses at most half of the
	free memory, and reports a case that does not fit as skipped. The guide _performance.md_ has the
	method and the figures.

	The cases share 100 seconds, of which *region-file*, *read-file-cold* and *write-file* get at
	least 8 each. A case stops when its share is spent, unless *--rounds* is given. A case that uses
	the disk picks a size to suit the disk's rate, unless *--size* is given. The notes of *upload-link*
	and *read-file* say whether the link, the CPUs or the memory limits them on this host.

	Progress goes to standard error, and each result is printed when it is ready. After SIGINT, SIGTERM
	or SIGHUP, the JSON and the file of *--output* are well formed, and hold the finished cases.

	In this list, the baseline follows "against". A region is the library's buffer for data that may
	be larger than the GPU, and its budget is the memory that it may use. A packed region is
	compressed without loss.

	- *pin-cold*: allocating pinned memory
	- *upload-pageable*, *download-pageable*: copying from and to malloc(3) memory
	- *upload-pinned*, *download-pinned*: copying from and to pinned memory
	- *upload-link*, *download-link*: copying malloc(3) memory, against the driver's copy of pinned memory
	- *upload-pageable-4m*, *upload-pageable-16m*: short copies, each begun with the library's threads
	  asleep
	- *download-fresh*: copying into memory that has never been touched
	- *copy-overlap*: an asynchronous copy during equally long CPU work, against the longer of the two
	  alone
	- *read-file*: reading a cached file of four times *--size* to the device, against a pinned copy
	- *read-file-one-cpu*: *read-file* on one CPU, against the driver's copy from a mapped file
	- *read-file-cold*, *write-file*: reading from the disk, and writing durably to it, against the best
	  of several O_DIRECT loops. The file has no name, and is in *TMPDIR* or else _/var/tmp_.
	- *prefetch-stream*: a kernel over data that is four times the device's budget
	- *prefetch-ideal*: *prefetch-stream*, against hand-written double buffering
	- *prefetch-stride*, *prefetch-repeat*, *prefetch-random*: *prefetch-stream* with a backward stride,
	  a shuffled order that repeats, and a random order, against prefetch off
	- *oversubscribe*: sweeps over 96 chunks with room for 64, against prefetch off
	- *stream-packed*: sweeps over a packed region of bf16 values, four times the budget, against
	  a pinned copy
	- *oversubscribe-packed*: *oversubscribe* on such a packed region, against no packing
	- *stream-unpackable*: *stream-packed* on random bits, against no packing
	- *hash*: hashing a buffer, against a copy inside the device
	- *prefetch-l2*: 20 gathers from a 16M table that is held in the L2 cache, against no hint
	- *acquire-resident*: acquire and release in a large region, against a small region
	- *tiles-2d*: a kernel over the tiles of a matrix whose size is not a power of two, against
	  hand-written double buffering with pinned 2-D copies
	- *region-file*: a kernel over an uncached file of four times the host budget, against the best
	  of several O_DIRECT loops
	- *checkpoint*: a loop that rewrites a whole region on the device while a checkpoint of it is
	  written, against the loop alone. The file is in a new folder in *TMPDIR* or else _/var/tmp_.
	- *checkpoint-out-of-core*: *checkpoint* with room on the device for half of the region
	- *alloc-device*, *alloc-pinned*, *alloc-threads*: allocating and freeing in a warm pool
	- *alloc-across-queues*, *alloc-upload*: allocating and freeing on different queues, or with a copy
	  between
	- *alloc-pinned-threads*: allocating and freeing pinned memory that no queue uses, on 8 threads,
	  against one thread
	- *alloc-opencl*: allocating and freeing, against clCreateBuffer
	- *pin-waste*: the pinned bytes that an allocation holds, against the bytes asked for
	- *statistics*: allocating, copying and freeing with statistics on, against off
	- *scatter*: copying 4096 pieces of 4K as one batch
	- *staged-peer*: copying between two device buffers through the host. Its note gives the rate of two
	  simultaneous plain copies, one each way.
	- *upload-pageable-opencl*: an upload through OpenCL, against clEnqueueWriteBuffer
	- *copy-small*: copying 4K of pinned memory, timed to completion
	- *copy-sweep*: copying pageable memory at each size, both ways, on all CPUs and on one; the worst
	  ratio counts
	- *links*: each GPU's rate to each NUMA node and peer, marked if it is under 70% of the expected
	  rate. Unless you name this case, it runs only with several GPUs.
	- *load-topology*: loading the topology, against hwloc 2 if it is installed
	- *matrix*: *gpu-topo matrix*, against nvidia-smi topo -m if it is installed
	- *run-start*: *gpu-topo run env*, against env(1) alone

# OPTIONS

*-J*, *--json*
	Print JSON.

*-i*, *--input* _input_
	Read a recorded machine, and take nothing from this one. The _input_ is a snapshot, hwloc
	XML of format 1 to 3, NCCL or RCCL XML, a folder that holds _sys/_ and perhaps _proc/_, or
	a copy of the _topology/_ folder of AMD's KFD. It may be partial. *-* is standard input.
	*plan* and *doctor* still obey the visibility variables, so that you can try their effect.

	If an NCCL dump has several hosts, only the first is read, with a warning. A NIC that the dump
	repeats under several NUMA nodes counts as one NIC, whose NUMA node is unknown.

	The limits are 32 MiB; 500000 JSON values; 200000 XML elements, 128 deep, with 1024
	attributes each and 1000000 in all; 8192 CPUs; 1024 NUMA nodes; 65536 PCI functions, 64
	deep; 1024 accelerators; and 4096 NICs. XML that declares entities is refused.

*--hint* _file_
	Use a cloud vendor's NCCL XML to supply the PCIe switches that a virtual machine hides. Each
	device in the file moves to its switch and NUMA node, unless the device is below a switch
	already. A file for another type of machine is an error.

*-o*, *--output* _file_
	Write to a file atomically: after a failure, the old file is unchanged. *%h* in the name
	stands for this node's name, up to its first dot, and *-* is standard output. *watch*, *run*
	and *accelerate* do not take this option.

*--runtimes*
	For *show*: start CUDA and OpenCL, so that a snapshot has their fields too.

*--count* _n_
	For *watch*: stop after _n_ changes.

*-n*, *--ranks* _n_
	For *plan* and *doctor*: the number of ranks on the node, up to 4096. The default is one for each
	GPU that a rank can get, and at least one.

*--cpus* _list_
	For *plan* and *doctor*: the job's CPUs, such as 0-31,64. The default is this process's CPUs, or
	all the CPUs of a recording.

*--gpus-per-rank* _n_
	For *plan* and *run*: give each rank _n_ GPUs, in place of an even share. This option and the next
	three override the settings of the same names.

*--near-cores-only*
	For *plan* and *run*: give a rank only cores near its GPUs, even if other cores stay idle.

*--nic-variables*
	For *plan* and *run*: tell UCX, libfabric and NCCL which NICs to use; see *ENVIRONMENT*.

*--bind-memory*
	For *run*: allow a rank's memory only on its own NUMA nodes.

*--keep-mask*, *--narrow-mask*
	For *plan* and *run*: leave the other ranks' GPUs visible, or hide them. These options turn the
	setting keep-mask on and off.

*--accelerate*, *--no-accelerate*
	For *run*: do or do not speed up the command as *accelerate* does. These options override the setting
	accelerate. See the guide _accelerate.md_.

*--report*, *--report-file* _file_
	For *run* and *accelerate*: when a process that used CUDA exits, print where its transfer time went,
	or append the same to _file_ as JSON. These options override the settings transfer-report and
	transfer-report-file.

*--allow-sleep*
	For *run*: allow *sleep* to free the GPU memory of the command and its descendants. The next three
	options imply this one.

*--sleep-after* _time_
	For *run*: make a process sleep after _time_ without a CUDA call, and wake at its next CUDA call.
	Write the time like 90s, 10m, 1.5h or 1d. Without a unit it is in seconds.

*--sleep-memory* _max_, *--sleep-folder* _dir_
	For *run*: the most host memory in which each process may save its GPU memory, and a folder for what
	does not fit. By default the limit is what the machine and the cgroup have left, and there is no
	folder.

*--release-context*
	For *sleep*: also release the CUDA contexts, through the driver's checkpoint calls, so that nothing
	stays on the GPU. The option is refused where the driver cannot do this safely.

*-v*, *--verbose*
	For *run*: print a line to stderr with the node, the rank, its launcher and what the rank gets.

*--pid* _pid_, *--job* _id_
	For *ps*: show only that process and its descendants, or only that Slurm job. The marks still take
	all the node's processes into account. If neither _pid_ nor a descendant uses a GPU, _pid_ is
	shown anyway. *report*, *sleep* and *wake* take *--job* too.

*--pod* _name_
	For *ps* and *report*: show only that Kubernetes pod, given as _name_ or _namespace_/_name_.

*--user* _name_
	For *report*: show only the jobs of the user with this name or uid.

*--since* _when_, *--until* _when_
	For *report*: the period to cover. A _when_ is one of:

	- a local time such as 2026-12-21 or 2026-12-21T08:00, or UTC if a Z follows;
	- an age such as 30min, 12h, 7d or 2w;
	- *now*, or the start of *today*, *yesterday*, *this-week* or *last-week*.

	A date means the start of that day, and a week starts on Monday.

*--top* _n_
	For *report*: how many jobs and users to list. The default is 20, or all in JSON.

*--html*
	For *report*: print one self-contained HTML page with charts.

*--expect* _snapshot_
	For *doctor* and *export prometheus*: compare this node with a recording of a good node of the same
	kind, the "expected node". The option overrides the setting expect. Devices are matched by PCI
	address, and then by model. A difference is a fault only if this node lacks something, has less of
	it, or has another driver or NIC firmware.

*--measure*
	For *doctor* and *export prometheus*: time and verify copies both ways between each GPU and the host,
	and between each pair of GPUs, through CUDA or OpenCL. The test takes about a second and 64 MiB on
	each GPU. It skips a GPU that is in use, hidden by a visibility variable or in need of a reset.

*--brief*
	For *doctor*: print one line with the worst finding and the other checks that failed. Print
	nothing if no finding reaches *--fail-on*.

*--fail-on* _level_
	For *doctor*: the lowest severity that gives exit status 3: *note*, *warning* (the default),
	*error* or *never*.

*--silence* _checks_
	For *doctor* and *export prometheus*: skip these comma-separated checks, and also those in the setting
	silenced-checks. _check_:_device_ skips a check for one device, which is an id, a NIC's name
	or a PCI address. An unknown check is an error.

*--timeout* _seconds_
	For *doctor* and *export prometheus*: how long the checks may take, from 1 to 86400. The default is
	20, or 50 with *--measure*.

	For *sleep*: how long to wait for a moment at which the program can stop. The default is 60.

	For *wake*: how long to wait for free GPU memory. By default there is no limit. After the timeout,
	a process keeps trying to wake, unless its context was released.

*--node* _name_
	For *export gres*: the NodeName of each line, such as n[01-16]. *%h* stands for this node's name.

*-d*, *--device* _device_
	For *limits* and *bench*: the accelerator to use. By default *bench* uses the first GPU.

*--size* _size_
	For *bench*: the largest copy, from 16M up, rounded down to a power of two. The default is 1G.

	For *route*: the size of the copy. The default is 64M.

*--rounds* _n_
	For *bench*: how many times to time the library and the baseline, from 1 to 1000. Each case has
	its own default.

*-h*, *--help*
	Print a summary. After a command, print that command's options and an example.

*-V*, *--version*
	Print the version, and the back ends in this build.

# PATHS

The path between two devices has one of these labels.

*NV#*
	The path is # bonded NVLinks. Through NVSwitches, # is the lesser of the two GPUs' counts.

*XGMI*
	The path is AMD's Infinity Fabric. The partitions of one AMD card also have this label.

*C2C*
	The path joins a Grace Hopper or Grace Blackwell GPU to its own CPU's memory. All that such a GPU
	sends through the CPU takes this link, and not the GPU's x1 PCIe link. NVML and NCCL XML give the
	rate; sysfs does not.

*PIX*, *PXB*
	The path crosses at most one PCIe switch (PIX), or several (PXB). A card's own bridges do not count
	as a switch.

*PHB*, *NODE*
	The path crosses one host bridge (PHB), or two in the same NUMA node (NODE). NCCL XML does not show
	host bridges, so there both are PHB. The path from a device to its own NUMA node is PHB too.

*SYS*
	The path goes from one NUMA node to another, even inside one socket.

A path's bandwidth is that of its narrowest link in one direction, after line coding. A PCIe
link counts at its present width, and at the highest speed that both its ends support. hwloc
XML has only the rate at the time of recording. Links inside and between CPUs are not
counted. Hops are counted as the kernel counts them: two devices on one switch are 4 hops apart.

Peer access over a path is *direct*, *redirected*, *blocked* or unknown. It is redirected if ACS on a
switch port sends the traffic through the host bridge. The driver, MIG or a translating IOMMU can
block it. Across a host bridge, peer access is direct only if the GPUs' driver says so. For GPUs
that are not NVIDIA's, it is also direct if Linux allows peer traffic through that bridge.

A virtual machine may hide its PCIe switches. Paths that depend on the switches are then unknown, unless
*--hint* supplies them. A sysfs folder and most hwloc XML say nothing of NVLink.

# ROUTES

For each copy, the library takes whichever of these routes is quickest at the copy's size.

*direct*
	The copy goes straight over NVLink, XGMI or PCIe. This route is not used where peer access is blocked,
	between vendors or runtimes, or for a ninth peer of an NVIDIA GPU without NVSwitch.

*relayed*
	The copy goes in chunks through a third GPU, which the process can use and which has NVLink or XGMI
	to both ends.

*staged*
	The copy goes in chunks through pinned memory on the destination's NUMA node. Downloads and uploads
	overlap.

The expected rates are assumptions for planning, and were not measured. Peer traffic through a host bridge
is assumed to reach 5/6 of the narrowest link's rate. It is assumed to reach half where ACS redirects it or
it crosses NUMA nodes, and the link between NUMA nodes counts as 20 GB/s. A relayed copy is assumed to reach
9/10 of the rate and a staged copy 4/5, and both take 20 microseconds longer to start.

In a program, the library also tests each direct link with real data before its first use, and avoids a link
that fails. *route* starts no runtime, so it does not know of such failures. If the input says nothing
of NVLink, *route* says so, and gives the PCIe route with an unknown rate.

# RANKS

*plan*, *run* and *gputopo_bind_rank*(3) share these rules. Each rank computes the plan by
itself, without talking to the other ranks. A plan stays inside the cpuset, the device cgroup and the
visibility variables.

## GPUs

With as many ranks as GPUs, rank i takes the i-th visible GPU, in the order of the visibility
variable or else in PCI order. With more ranks than GPUs, neighbouring ranks share each GPU evenly. With
fewer ranks, each gets a share of the GPUs, and shares differ by at most one. On Gaudi, rank i takes the
i-th module. Ranks on one of Intel's two-tile cards divide its tiles, under either device hierarchy.

Unless a visibility variable names the device, ranks never get an NPU, and get an integrated GPU only on a
machine without a discrete card. Likewise, they get a display card or an FPGA only if they can open no better
GPU. A display card is a VGA device with at most 8 GiB, and at most a third of another card's memory. If the
sizes are unknown, a VGA device is a display card when another card has no video outputs, or when it is the
only one of its model beside several cards of another model.

By default, the rank's visibility variable is narrowed to the rank's own GPUs, so a program may pick device 0.
The variable is left unchanged on Gaudi, and if the rank gets all the GPUs in it. When a Python program
imports Lightning, the original mask is restored, unless the job itself asked for the narrowing.

With keep-mask, the variable is unchanged too. Rank i is then bound near GPU i, so the program must pick its
GPU by local rank. keep-mask is the default if *LOCAL_RANK* is set, or if the Slurm plugin binds the task
because of the site's default.

Before R570, NVIDIA's driver shows a process only one MIG instance. Later drivers show one for each
GPU instance. If keep-mask leaves more MIG instances in the mask than that, *run* warns: add *--narrow-mask*,
and pick device 0. *gputopo_bind_rank*(3) sets no variable, so it fails in this case, and says which variable
to set.

If the machine has GPUs but none is left for the rank, *plan* and *gputopo_bind_rank*(3) fail and *run*
warns, unless the setting backend is host. A GPU can be assigned even if the driver has not yet created its
_/dev/nvidiaN_. In a container, a GPU or MIG instance whose device files were not passed in is left out.

## Workers of a Python launcher

A node's only rank may be a launcher such as torchrun, so it keeps all its cores and GPUs, and gets no
*OMP_NUM_THREADS*. If the command, or the script that it names, runs Python, then each process that Python
starts with a new *LOCAL_RANK* goes through *run* with the same options. This binds the workers of torchrun,
accelerate, DeepSpeed and Lightning. Lightning's first process is bound once it has started the others. The
guide _jobs.md_ lists the exceptions.

## GPUs that the launcher has bound

GPUs that Slurm has given to a task, with --gpus-per-task, --gpu-bind or --ntasks-per-gpu, are
not divided again. The ranks of a step still get different cores while there are enough.

Slurm tells such a task only its own GPUs. gpu-topo can tell the whole step's GPUs if the step has all the
node's GPUs, or all those of a single-node batch job. Otherwise, or if the tasks share the GPUs unevenly, each
task gets an even part of the cores of every NUMA node.

Flux does not say whether gpu-affinity=per-task is on. gpu-topo assumes that it is on if two conditions hold.
First, the job has all the node's CPUs, or has a device cgroup. Second, the number of ranks times the number of
GPUs in the mask equals the number of GPUs that the job may open. Otherwise a mask of several GPUs is divided
among the ranks, unless *--gpus-per-rank* keeps it whole.

## Cores

Every rank gets an even share of the job's cores. A rank takes the cores near its GPUs first, and then the
nearest that are left. Shares consist of whole cores, unless a rank would then have no CPU, or fewer than
*SLURM_CPUS_PER_TASK*. If there are too few CPUs even when cores are split, all the ranks share all the CPUs.

With near-cores-only, the whole cores near a GPU are divided among that GPU's ranks, along the boundaries of
L3 caches. The other cores stay idle, unless a rank would have none.

A job that names CPUs in *GOMP_CPU_AFFINITY*, *OMP_PLACES* or the proclist of *KMP_AFFINITY* keeps all
its CPUs, and gets no OpenMP variable.

If the launcher has already bound the rank to cores, the rank keeps them, with one warning if they are far
from the GPU. A rank counts as bound if its affinity is narrower than the launcher's, unless Slurm gave every
task the same affinity. The launcher is taken to be the nearest ancestor process that lacks the variable for
the local rank.

## Memory

A rank's memory policy is set to prefer the nearest NUMA node that has host memory. The policy is left
unchanged if the rank's cores span several NUMA nodes, or if the rank already has a policy. See also the
setting bind-memory.

A NUMA node that is a GPU's own memory, as on Grace and POWER9, is never preferred, interleaved into or
counted as free host memory. *show* marks such nodes.

## NICs

Each of the node's GPUs is paired with one of its nearest fast NICs. The pairing covers other jobs' GPUs too,
so jobs on neighbouring GPUs get different NICs. Among equally near NICs, those in the GPU's PCI domain come
first. Each NIC that is left over goes to a GPU that has no nearer NIC. A rank gets the NICs of all its GPUs,
and ranks that share a GPU divide its NICs.

A NIC is fast if it passes these tests, which are applied in order:

- The NIC is not down, in the setting excluded-nics, or the backup interface of a bond. Its Vital Product
  Data (VPD), which only root can read, does not mark it as an NVSwitch management port.
- The process may open the NIC's file in _/dev/infiniband_, or _/dev/cxiN_. If this test leaves no RDMA
  NIC, *run* warns.
- The NIC supports RDMA, if any remaining NIC does.
- The NIC is the first remaining PCI function of its port, so a port with SR-IOV counts once.
- The NIC is on the network with the most bandwidth: InfiniBand, Slingshot, EFA, Omni-Path or
  Ethernet. Ethernet's bandwidth counts half, since it also serves management and storage.
- The NIC's rate is over a quarter of the fastest remaining NIC's.

# MARKS

*ps* gives these marks to ranks that are badly placed. It does not mark graphics clients, NVIDIA's daemons,
or a rank's children that share the rank's GPUs.

*far*
	None of the rank's CPUs is near any of its GPUs.

*unbound*
	Some of the rank's CPUs are near its GPUs and some are far. The mark is left out if *run* chose
	those CPUs, or if the rank is one of several and has its cores to itself.

*far-memory*
	Most of the rank's host memory, and at least 64 MiB, is on other NUMA nodes than its GPUs. If a rank
	was bound to both near and far cores, the NUMA nodes of all its cores count as near.

*shared-cores*
	Another rank, of any job, may run on one of this rank's cores.

*piled*
	One of the rank's GPUs has more of the job's ranks than an even spread would give it. The spread
	counts the GPUs that the job uses, and idle GPUs up to a total of *SLURM_GPUS_ON_NODE*. Outside Slurm,
	a pod's processes count as one job, with no idle GPUs. A user's other processes count as one job,
	with all the idle GPUs.

To fix a running rank, *ps* prints a *taskset*(1) command if the rank's cpuset has free cores near its GPU, and
a *migratepages*(8) command, which cannot move pinned pages. If several ranks share all their cores, the
commands divide those cores evenly. Only a restart fixes *piled*.

In the command that *ps* prints for the next start, replace COMMAND by the program, including its launcher if
that is torchrun or similar. If the job has no launcher, also replace I by the rank and N by the number of
ranks.

# CHECKS

*doctor* runs the checks below. A finding is an *error* if jobs cannot run, a *warning* if they are slowed or
may fail, and otherwise a *note*. A healthy node has at most notes. A GPU's health is read from NVML or from
amdgpu's sysfs files.

The *expected node* is the good node that *--expect* or the setting expect names. A device's *siblings* are
the other devices of its model on this node. A device is compared with its siblings if there is no expected
node, or if the expected node lacks the value. A *module* is an SXM or OAM GPU on a baseboard, as opposed to a
PCIe card.

If the expected node has the same finding, the finding is only a note for these checks: no-driver, link-width,
link-speed, nvlink-down, port-down, acs-redirect, iommu-translating, small-bar, peer-memory, numa-unknown and
huge-pages.

A check that lacks its data is listed as *not checked*, with the reason, and does not change the exit status.
This happens when a recording lacks the data, the process may not open a GPU, a GPU does not report the value,
or a virtual machine hides a counter. Without an expected node, missing-device and mismatch are listed as not
checked. driver-hang and memlock do not apply to a recording.

A counter that only a reboot resets is judged by its recent rise. When run as root, *doctor* saves earlier
values in _/run/gpu-topo_. Without earlier values, it assumes that the counter has risen evenly since the
boot.

NPUs are neither checked nor counted, nor is an integrated GPU on a machine with a discrete card. The link of a
display card or an FPGA that no rank would get is compared only with its siblings and the expected node. An
Ethernet port of 25 Gb/s or less does not count as an RDMA NIC, since many onboard ports offer RDMA.

*driver-hang*
	Error: a driver crashed, or did not answer within *--timeout*. The checks run in a
	child process, so *doctor* still ends, and prints the findings that needed no driver.

*starting*
	Note: the node has just booted, and its links are still coming up. This note replaces a finding of
	fabric, nvlink-down or port-down. Links have 5 minutes to come up, and the fabric manager and the
	subnet manager have 10.

*no-driver*
	Error: no kernel driver is bound to a GPU, NVML does not start, or NVML has lost a GPU.

	Warning: a GPU is bound to nouveau, vfio or pci-stub.

	Note: the device is a display card or an FPGA that no rank would get, and it has no driver on the
	expected node.

*gpu-lost*
	Error: a GPU has fallen off the bus. Either NVML says so, or the GPU's config space reads as all ones.

*missing-device*
	Error: a GPU that the expected node has, or that NVIDIA's driver once had, is gone.

	Warning: a NIC that is in use on the expected node is gone. Without an expected node, a baseboard has
	7 of 8 modules or, on bare metal, 5 or 6 of 8, or 3 of 4. A module is recognised by its links, its
	fabric, its place on the board, amdgpu's board_info or its name.

	Note: without an expected node, there are 7 PCIe cards of one model.

*no-gpu*
	Error: the setting backend is cuda, but the process has no NVIDIA GPU or the build lacks CUDA.

*reset-needed*
	Error: NVIDIA's driver asks for a GPU reset or a reboot.

	Warning: the driver asks for the GPU to be drained.

*health-unknown*
	Warning: a health query that the GPU supports keeps failing, or the node has NVIDIA's driver and the
	build lacks NVML.

*xid*
	Warning: in the last day, the kernel has logged an Xid (an error of NVIDIA's driver) that calls for a
	reset or a repair (46, 48, 54, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 151, 155, 156
	and 158), a recovery action (154), or a fatal error of NVLink (144 to 150) or of an NVSwitch.

	Note: such an Xid is over a day old, or the last day has another Xid, which a program's bug may cause.

	The log is read from when it was last cleared, or the driver was last loaded.

*ecc*
	Warning: a GPU has had uncorrectable memory errors since its last reset.

	Note: a GPU has had corrected errors.

*row-remap*
	Warning: bad rows or pages of a GPU's memory wait to be remapped, or could not be remapped.

*slowdown*
	Warning: heat, the power brake or another hardware slowdown cuts a GPU's clocks.

	Note: the driver lowers the clocks to cool the GPU. A power cap is not reported.

*fabric*
	Error: a GPU has not yet joined the NVLink fabric, or has failed to join.

	Warning: the driver calls the fabric unhealthy or degraded, or has left a GPU out of it. On AMD, XGMI
	has had uncorrectable errors, or a GPU has fewer XGMI peers than on the expected node or than its
	siblings in a full mesh.

	Note: the fabric is changing its routes, or has lost its manager.

*pcie-errors*
	Warning: a GPU, an RDMA NIC or a bridge above them has had an uncorrectable PCIe error in the last
	day, or 1000 corrected errors or replays in the last hour. Unsupported requests do not count.

	Note: there are fewer errors, or only older errors.

*host-memory*
	Warning: EDAC has counted an uncorrectable error in the last day or 1000 corrected errors in the
	last hour, or the kernel has retired 16 pages in the last day.

	Note: there are fewer errors, or only older errors.

*leftovers*
	Warning: a process still uses a GPU after its Slurm job has ended, or 1 GiB or more of a GPU's
	memory is in use by no process.

	Note: the process belongs to no job, or the memory may belong to a process that a container hides.

	Without a slurmd on the node, a GPU that is in use is not checked. The MPS server, and daemons that a
	prolog or an epilog started, do not count.

*copy-error*
	Error, with *--measure*: a copy failed, or delivered wrong data.

*bandwidth*
	Warning, with *--measure*: on two tries, copies reach less than half of their link's rate, or less than
	60% of what similar links reach. A slow link is only a note in these cases:

	- Another job may be the cause.
	- The GPU is a partition, or is in a narrower slot, which some boards have by design.
	- The copy is between GPUs over PCIe, or is over XGMI and no slower than between siblings.
	- In a virtual machine, the GPUs are equally slow, and reach at least a fifth of their links' rate.

*port-down*
	Warning: an interface of a bond is down, or a port is down that is up on the expected node. Without an
	expected node, it is a warning if all the ports of an RDMA network are down. It is also a warning if
	fewer than half of a set of sibling ports are down, and the GPUs could share the full set evenly but
	not the rest.

	Note: any other RDMA port is down, and may be a spare. NICs in the setting excluded-nics do not count.

*port-rate*
	Warning: a port is slower than on the expected node. Without an expected node, it is a warning if a
	port is slower than its siblings and the GPUs need it for an even share, as under port-down. On
	InfiniBand, Slingshot, EFA or Omni-Path, an eighth of the siblings' rate or less is a warning too.

	Note: any other port is slower than its siblings, and may be on another network.

*port-flap*
	Warning: a port has gone down 3 times in the last hour. The first two times after a boot do not count.

	Note: a port has gone down less often.

*nic-firmware*
	Warning: an RDMA NIC's firmware differs from the expected node's. Without an expected node, it differs
	from that of most NICs with the same board id.

	Note: the NIC that differs is down, or is an onboard NIC.

*mismatch*
	Warning: compared with the expected node, this node has fewer CPUs, over 2% less memory in a NUMA node
	or a GPU, or another driver or driver version. It is also a warning if a GPU has over a fifth less
	memory than at least three siblings.

	Note: a device is not on the expected node, or its VBIOS, partitions or power limit differ.

*mask-conflict*
	Error: a bad entry in a visibility variable, or two variables that conflict, leave no GPU visible.

	Warning: such variables leave other GPUs visible than were meant.

	Note: a variable hides all GPUs, or its indices may not match nvidia-smi's.

*link-width*
	Warning: the PCIe link of a GPU, a NIC or a switch above them has fewer lanes than both its ends
	support, or fewer than on the expected node. It is also a warning if a link has at most an eighth of
	its siblings' lanes, or at most a quarter when three or more siblings are wider.

	Note: a GPU's link is narrower than its siblings' by less than that; an AMD GPU is at x1, as some are
	when idle; or a virtual machine gives a device and its siblings half of their lanes.

	An onboard NIC needs only enough lanes for its port's rate. Links above a GPU with C2C are checked
	neither for width nor for speed.

*link-speed*
	Warning: the PCIe link of a NIC or a busy GPU is slower than both its ends support. For AMD's GPUs, and
	GPUs whose slot is hidden, only a speed of 2.5 GT/s is a warning.

	Note: an idle GPU's link is slower, which costs nothing; or a NIC's link is slower in a virtual machine
	that hides the slot.

	A link's top speed is also compared with the expected node and with siblings, as under link-width.

*nvlink-down*
	Warning: a GPU has fewer NVLinks up than on the expected node, or than its siblings; a module that
	connects to NVSwitches has links down; or there are several modules, and none has a link up.

	Note: a PCIe card has no NVLink up, and may simply lack its NVLink bridge; or all the modules of a
	virtual machine have the same links down.

*acs-redirect*
	Warning: ACS on a port between two GPUs, or between a GPU and a fast NIC, sends their traffic up to
	the host bridge. Paths over NVLink or XGMI do not count.

	Note: the traffic crosses the host bridge anyway, or this is a virtual machine, which needs ACS.

*acs-unknown*
	Note: the ACS of a port between such devices could not be read. Run *doctor* as root.

*iommu-translating*
	Warning: the IOMMU translates a GPU's addresses. GPUs with C2C do not count.

	Note: the GPU has neither another GPU nor an RDMA NIC as a peer, or this is a virtual or an Arm
	machine.

*small-bar*
	Warning: at most 256 MiB of a GPU's memory is visible over PCIe.

	Note: the GPU has no peer, or is an NVIDIA card that offers no larger BAR.

*peer-memory*
	Warning: there are NVIDIA GPUs and RDMA NICs, but neither nvidia-peermem nor NVIDIA's open kernel
	modules are loaded. EFA, Slingshot and Intel's irdma NICs do not count, nor do GPUs that are VGA
	devices.

*numa-unknown*
	Warning: the machine has several NUMA nodes, and the NUMA node of a GPU or an RDMA NIC is unknown.

	Note: the device is a NIC without RDMA, or a virtual machine hides the NUMA node.

*far-binding*
	Warning: *doctor* runs as a rank of a job, and none of its CPUs is near any GPU that it can see. With
	*--cpus*, it is a warning if any rank is *far* in the plan.

	Note: the CPUs are far, but may not be a job's, as in a prolog.

*huge-pages*
	Warning: transparent huge pages are off, which slows pinning.

	Note: they are off on a machine with no GPU.

*memlock*
	Warning: there are RDMA NICs, and this process may lock less than 1 GiB of memory.

# JSON

An unknown value is *null*. Later releases may add keys. *show* prints the snapshot that
*gputopo-snapshot*(5) describes. *matrix* prints the snapshot's *paths*, *tree* its *pci*, *info* its
*accelerators* and *nics*, and *path* one path.

*route* prints *from*, *to*, *bytes*, *route*, *via*, *numa_node*, *bytes_per_second*,
*note*, and *refused*, a list of *route* and *reason*.

*plan* prints *ranks*, each with *rank*, the ids of its *gpus* and *nics*, *cpus*,
*numa_nodes*, *far*, and *env*, an object of the variables that *run* would set.

*ps* prints *processes* and *unseen*. An entry of *unseen* names a *gpu* that may have more processes than
are listed, and the *reason*. A process has:

- *pid*, *name*, *user*, *job*, *rank*, *cpus* and *marks*;
- *pod*, with its *name*, *namespace* and *uid*;
- *gpus*, each with *id* and *memory_bytes*;
- *memory*, each with *numa_node* and *bytes*;
- *fix*, with a list of commands to run *now*, and a command for the *next* start;
- *sleep*, which is null unless the process is allowed to sleep.

A *sleep* object has the *state*, which is "awake", "asleep" or "waking"; the *bytes* that the process could
free or has freed; the *host_bytes* and *file_bytes* of the saved copy; *context_released*; *waits_because*,
while the process is waking; and *stays*, which lists the memory that stays on the GPU by *kind*, *bytes* and
*reason*.

The commands *sleep* and *wake* print *processes*, each with *pid* and *sleep*. After a sleep, each also has
the *gpu_bytes* that the driver still counts for the process.

*report* prints the counts *records*, *damaged_lines* and *unread_files*; *start* and *end*, in seconds
since 1970; and *total*, *jobs* and *users*, the worst first. A job has *job*, *user*, *name*, *program*,
*start*, *end*, and its counts of *records*, *nodes* and *gpus*. A user has *user*, *uid* and a count of
*jobs*. The total, each job and each user have *gpu_hours*, *lost_gpu_hours*, *lost_by_cause*, the main
*cause*, its *fix*, *transfer_hours*, *pin_hours*, *measured_gpu_hours*, and the *utilization* from 0 to 1
during the measured hours.

*doctor* prints *findings*, each with *check*, *severity*, the PCI addresses of its *devices*, their
*names*, *message* and *fix*; *unchecked*, each with *check*, *devices*, *names* and *reason*; and
*measurements*, which have the same keys as the *links* of *bench*.

*diff* prints *groups*, the largest first, and *unreadable*, a message for each input that
was left out. A group has *inputs* and *differences*. A difference has *subject*, *property*, the group's
*value*, and the *usual* value; both values are strings. A device that is missing or extra has the property
"present", which is "yes" or "no".

*limits* prints *limits*, each with *device*, *backend*, *kind*, *numa_node*,
*available_bytes*, *largest_bytes* and *bound*. *config* prints *file* and
*settings*, each with *key*, *value* and *from*.

*bench* prints *cases*. Each has *name*, *device*, *backend*, *status* ("ok",
"skipped" or "failed"), *unit* ("s", "GB/s" or "B"), the medians *ours* and *baseline*,
*baseline_name*, *ratio*, the minimum and maximum in *ours_range* and
*baseline_range*, *bytes*, *rounds*, and a *note* that gives the reason if the case did
not run. A sweep has *points*, each with *name* and *ratio*. *bench* also prints *links*, each with
*from*, *to*, *route*, *bytes_per_second*, *expected_bytes_per_second* and *falls_short*.

# ENVIRONMENT

## Read

*GPUTOPO_CONFIG*, *GPUTOPO_CONFIG_FILE*
	Settings for the library and the command; see *gputopo-settings*(7). Without *--input*,
	the settings *hint* and *topology* apply to every command.

*OMP_PROC_BIND*, *OMP_PLACES*, *GOMP_CPU_AFFINITY*, *KMP_AFFINITY*
	The job's own binding of OpenMP threads; see *RANKS*. With one of these set, the library's threads use
	the CPUs that the process had before OpenMP bound its threads.

*NVTX_INJECTION64_PATH*, *NVTX_INJECTION32_PATH*
	A profiler sets one of these to its own library. The stages of copies then appear in the profiler as
	NVTX ranges.

*CUDA_VISIBLE_DEVICES*, *CUDA_DEVICE_ORDER*
	NVIDIA's visibility variable, and the order of its indices. The list holds indices, prefixes of UUIDs,
	or MIG instances. As in CUDA, a bad entry ends the list.

*ROCR_VISIBLE_DEVICES*, *HIP_VISIBLE_DEVICES*
	AMD's visibility variables. HIP's indices count from 0 among the GPUs that ROCR_VISIBLE_DEVICES
	leaves. If HIP's variable is not set, CUDA_VISIBLE_DEVICES takes its place.

*ZE_AFFINITY_MASK*, *ZE_FLAT_DEVICE_HIERARCHY*, *ZE_ENABLE_PCI_ID_DEVICE_ORDER*
	Intel's visibility variables. The mask counts tiles, or cards if the hierarchy is COMPOSITE. An
	integrated GPU comes last, unless ZE_ENABLE_PCI_ID_DEVICE_ORDER is 1.

*HABANA_VISIBLE_MODULES*
	Gaudi's visibility variable, which lists module ids.

## Read from the launcher

The local rank and the number of ranks on this node come from the first launcher in this list that sets both.
The order matters because an inner launcher inherits the outer launcher's variables. With no launcher, the
process is rank 0 of 1. A rank above 0 cannot be bound if the number of ranks is unknown.

If Slurm's or Flux's variables name the same rank as that launcher's, the process counts as the scheduler's
task, and the scheduler's GPU binding applies. On Cray EX, Slurm and Flux set the PALS variables themselves.

torchrun
	*LOCAL_RANK*, *LOCAL_WORLD_SIZE*. Without *TORCHELASTIC_RUN_ID*, a job script may have copied these
	from the scheduler's variables.

DeepSpeed
	*LOCAL_RANK*, *LOCAL_SIZE*

Lightning
	*LOCAL_RANK*, *WORLD_SIZE*. These are used only for a job of one node: *NODE_RANK* is 0, and
	either *MASTER_ADDR* is a loopback address or *SLURM_NNODES* is 1.

Open MPI
	*OMPI_COMM_WORLD_LOCAL_RANK*, *OMPI_COMM_WORLD_LOCAL_SIZE*

MVAPICH
	*MV2_COMM_WORLD_LOCAL_RANK*, *MV2_COMM_WORLD_LOCAL_SIZE*

Hydra, of MPICH and Intel MPI
	*MPI_LOCALRANKID*, *MPI_LOCALNRANKS*

PALS, and then PMI
	*PALS_LOCAL_RANKID*, *PALS_LOCAL_SIZE*; *PMI_LOCAL_RANK*, *PMI_LOCAL_SIZE*

Flux
	*FLUX_TASK_LOCAL_ID*. Flux does not give the number of ranks on a node, so gpu-topo estimates it as
	*FLUX_JOB_SIZE* divided by *FLUX_JOB_NNODES*, rounded up. The estimate is wrong for an uneven layout.

Slurm
	The rank is *SLURM_LOCALID*. The number of ranks is entry *SLURM_NODEID* of
	*SLURM_STEP_TASKS_PER_NODE*. Failing that, it is the length of *SLURM_GTIDS*, or inside a step
	(*SLURM_STEP_ID*) this node's entry of *SLURM_TASKS_PER_NODE*. A batch script is one rank.

	The number of CPUs that a task asked for is read from *SLURM_CPUS_PER_TASK* or *SLURM_TRES_PER_TASK*.
	The CPU binding is read from *SLURM_CPU_BIND_LIST*. The GPU binding is read from
	*SLURMD_TRES_BIND*, or failing that *SLURM_TRES_BIND*, *SLURM_GPU_BIND*, *SLURM_GPUS_PER_TASK*
	or *SLURM_TRES_PER_TASK*. *SLURM_STEP_GPUS* lists the task's GPUs, and *SLURM_GPUS_ON_NODE*
	counts the step's GPUs. *SLURM_JOB_GPUS* is used only if *SLURM_JOB_NUM_NODES* and *SLURM_NNODES*
	are 1. Slurm's GPU ids are assumed to be in PCI order, as under AutoDetect.

	When the Slurm plugin calls *run*, it sets *GPUTOPO_SPANK_TASK* to the task's pid. It also sets
	*GPUTOPO_SPANK_DEFAULT* if the job did not give --gpu-topo, so that the site's default applies.

## Set by run

*run* overwrites only the visibility variables and gpu-topo's own variables. It keeps any other variable that
the job has set.

The visibility variable
	If the mask is narrowed, *run* sets the variable of the GPU's vendor to a list of indices. It uses
	UUIDs for MIG, and for cards of different models if CUDA_DEVICE_ORDER is not PCI_BUS_ID. If the job's
	own mask had no indices, *run* also sets that order when it writes indices.

	On AMD, *run* sets ROCR_VISIBLE_DEVICES. It also sets HIP_VISIBLE_DEVICES, counting from 0 within that
	list, because Ray requires it. CUDA_VISIBLE_DEVICES and *GPU_DEVICE_ORDINAL* are renumbered likewise
	if they are set.

*OMP_NUM_THREADS*
	The rank's share of its cores, but no more than its share of the cgroup's CPU quota. The variable is
	not set for a node's only rank.

*OMP_PLACES*
	Set to "cores" if the job has turned *OMP_PROC_BIND* on and the rank has its cores to itself.

*NCCL_IB_HCA*, *NCCL_SOCKET_IFNAME*
	Set only with nic-variables. These list all the node's fast NICs, with and without RDMA respectively,
	because NCCL needs the same list on every rank of a node. A bond is named in place of its interfaces.

*UCX_NET_DEVICES*, *FI_VERBS_DEVICE_NAME*
	Set only with nic-variables. These list the rank's own NICs. For Slingshot, *run* sets
	*FI_CXI_DEVICE_NAME* instead, and for EFA *FI_EFA_IFACE*. NCCL obeys these last two, so with keep-mask
	they list all the fast NICs.

	Before version 2.6, libfabric takes only one name, and treats it as a prefix: mlx5_1 also matches
	mlx5_10. So FI_VERBS_DEVICE_NAME gets the first of the rank's NICs whose name is not a prefix of
	another NIC's. If there is no such NIC, the variable is left unset, with a warning.

*GPUTOPO_RANK*, *GPUTOPO_RANK_CPUS*, *GPUTOPO_RANK_DEVICES*, *GPUTOPO_RANK_SHARERS*
	The binding that *run* made: the rank, as in "1 of 8 (Slurm)"; its CPUs; its devices, as in
	"gpu1,nic1"; and how many ranks share its GPU. The library, or a second *run*, reads these variables
	and keeps the binding instead of dividing it again. They are ignored if the launcher's variables name
	another rank.

*GPUTOPO_RANK_DEFAULTS*
	Lists the OpenMP and NIC variables that *run* chose, so that it may replace them for the rank's own
	workers.

*PYTHONPATH*, *GPUTOPO_PYTHON*, *GPUTOPO_WORKER*
	For a command that runs Python, *run* puts a folder with a _sitecustomize.py_ first in PYTHONPATH, to
	bind the workers. The other two variables are internal. All three changes are undone before the
	program starts.

*LD_PRELOAD*, *GPUTOPO_ACCELERATE*, *GPUTOPO_REPORT*, *GPUTOPO_REPORT_FILE*
	For *--accelerate*, *--report* and *--report-file*, *run* puts _libgputopo-preload.so_ first in
	LD_PRELOAD. The other variables pass those options to the preloaded library.

*GPUTOPO_ALLOW_SLEEP*, *GPUTOPO_SLEEP_AFTER*, *GPUTOPO_SLEEP_MEMORY*, *GPUTOPO_SLEEP_FOLDER*
	These pass the options of the same names to the preloaded library, in the same units.

*GPUTOPO_RECORD*
	Tells the preloaded library where to count the task's transfers for the task's record.

# FILES

_SYSCONFDIR/gputopo.conf_
	The site's settings.

_PREFIX/lib/udev/rules.d/70-gputopo.rules_
	Gives each GPU links in _/dev/gpu/by-pci/_ whose names last across boots, such as
	_0000:07:00.0-render_ and _0000:07:00.0-nvidia_. Unless the prefix is _/usr_ or
	_/usr/local_, copy the file to _/etc/udev/rules.d_.

_LIBDIR/gpu-topo/spank-gpu-topo.so_
	The Slurm plugin, with which *srun --gpu-topo* does what *run* does. The guide _administration.md_
	has the line for _plugstack.conf_.

_PREFIX/share/gpu-topo/machines/dgx-a100.xml_
	A recording of a DGX A100, to try with *--input*.

# EXIT STATUS

*0*
	Success.

*1*
	An error, wrong data in *bench*, or an input that *diff* could not read.

*2*
	A bad command line.

*3*
	*doctor* has a finding at or above *--fail-on*, or *diff* found a difference.

*run* and *accelerate* exit with the status of the program that they execute. If they cannot start the program,
they exit as *env*(1) does: with *125* for an error of their own, *126* if the program cannot be run, and *127*
if it is not found.

# SEE ALSO

*libgputopo*(3), *gputopo-snapshot*(5), *gputopo-fields*(7), *gputopo-settings*(7),
*gputopo-metrics*(7), *gputopo-record*(5)

Guides for job scripts and for admins are installed in _share/doc/gpu-topo/docs_.
