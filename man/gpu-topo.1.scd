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

Options go before or after the command, but all that follows the _command_ of *run* or *accelerate*
is that program's. An option that the command does not take is an error.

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
	link, so a speed below the maximum is no fault. A NIC whose port is down is marked.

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

*plan*
	What each of this node's ranks would get; see *RANKS*. A rank is noted as *far* if
	none of its CPUs is near its GPUs, and as *shared* if another has the same core. It
	reads no launcher's variables, and binds nothing.

*accelerate* _program_ [_argument_...]
	Becomes the program, and sends its large pageable CUDA copies and pinned allocations through the
	library. It binds nothing, and sets only *LD_PRELOAD* and variables of its own.

*run* _command_ [_argument_...]
	Binds itself as the rank that its launcher says it is, sets the variables under
	*ENVIRONMENT*, and becomes the command. It starts no driver, unless only NVML can
	name a GPU (MIG), or the GPUs are not alike.

	If it cannot bind, as when no GPU is left or a launcher's variable is malformed, it warns and
	starts the command unbound. It fails
	only under the setting strict, and if it cannot give what the job's own options ask for.

*ps*
	Each process on a GPU: its user, Slurm job or pod, local rank, GPUs with the memory that it has
	on each, CPUs, and own memory on each NUMA node. It marks what slows a rank, and gives
	the commands that would fix that; see *MARKS*. Only root sees another user's rank and
	memory, and its job too unless Slurm uses cgroups.

	The processes are those that NVML or amdgpu lists. For other GPUs, and in a container
	whose pids the driver does not know, they are those that have the GPU's device file mapped.

	A job or a Kubernetes pod is found by the process's cgroup, also where Slurm 26.05 names that
	by a SLUID. A pod's name and namespace are those of its folder in _/var/log/pods_.

	If any process may sleep, the column SLEEP has *could*, *asleep* or *waking*, and the memory
	that it could free or has freed. Only the process's user and root see that.

*sleep* _pid_
	Has a program that was started with *run --allow-sleep* save its GPU memory on the host and
	free it, and returns when that is done. The program's CUDA calls wait until *wake*, and the
	rest of it goes on. The command says how much memory stays on the GPU, and why.

	It takes the process and all that it started, or with *--job* that Slurm job's processes on
	this node. If one of them cannot sleep, they all run on. Only their user and root may ask.
	The guide _sleeping-programs.md_ has the rest.

*wake* _pid_
	Has the same processes take their memory back and go on. While a GPU has too little free
	memory, the command says so and waits, and the process holds none.

*report* _folder_...
	Sums the records that the setting *record-folder* makes tasks keep, and the lines of
	*--report-file*. It ranks jobs and users by the GPU hours that they lost, and gives each
	one's main cause and the fix. An argument may be a file too. Damaged lines, links and files
	that cannot be read are skipped and counted, and are no error. See *gputopo-record*(5).

*doctor*
	Says what is wrong, what it costs, and the fix, the worst first, and then what it could
	not check; see *CHECKS*. It starts NVML, and makes no CUDA context without *--measure*.

*diff* _a_ _b_...
	Groups like nodes, and says how each group differs from the largest. Each argument
	is anything that *--input* takes. One that cannot be read is named and left out.

	It compares the CPUs, each NUMA node's CPUs and memory, huge pages and peer memory.
	Of GPUs and NICs it compares the ids, driver, node, IOMMU, link width and top link
	speed; of a GPU also the model, driver version, VBIOS, power limit, memory, BAR,
	partitions, NVLinks and XGMI peers; of a NIC its firmware, port and present speed; and of a
	bridge its link and ACS.

	Devices are matched by PCI address, so a missing GPU does not shift the others.
	Sizes within 0.5% are the same. UUIDs, NICs' names, free memory, an idle GPU's link
	speed, and a snapshot's host and time are ignored.

*export gres*
	Writes Slurm's _gres.conf_: a line for each GPU with its Type, File, Cores, Links and
	Flags, after a comment with the Gres= for _slurm.conf_. Cores are whole sockets, in
	Slurm's numbering and not Linux's, and are left out where they are unknown. An NPU gets no line,
	nor does an integrated GPU beside a card.

	Type is the driver's name of the GPU, or a MIG instance's profile, such as 1g.10gb. If any
	GPU has only the PCI database's name, all go without. Links counts NVLinks from GPU to GPU.
	It is left out with NVSwitches, MIG or other vendors, where AutoDetect would reject it, and
	with a warning where the source says nothing of NVLink.

	Device files that are unknown are numbered in PCI order, with a warning. If the vendor is
	unknown too, or they are a MIG instance's, that is an error.

*export nccl*
	Writes XML for NCCL_TOPO_FILE or *--hint*. It reads back to the same paths, but does
	not carry ACS. NCCL needs to know the CPU's model, so an input without it gives a
	warning. So does one that says nothing of NVLink.

*export prometheus*
	Examines the node as *doctor* does, but for memlock, and writes its inventory, links and findings
	for node-exporter's textfile collector; see *gputopo-metrics*(7). Findings do not change its status.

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

	The cases share 100 seconds. A case stops its rounds when its share is spent, unless
	*--rounds* is given, and a case on the disk takes a size that suits the disk's rate, unless
	*--size* is given. *region-file*, *read-file-cold* and *write-file* have 8 seconds each at
	least. The notes of *upload-link* and *read-file* say whether the link, the CPUs or the
	memory limits them on this host. Progress goes to standard error, and each result is printed as it comes.
	After SIGINT, SIGTERM or SIGHUP, the JSON and the file of *--output* are complete, and hold
	the cases that had finished.

	- *pin-cold*: allocating pinned memory
	- *upload-pageable*, *download-pageable*: copying from and to malloc(3) memory
	- *upload-pinned*, *download-pinned*: copying from and to pinned memory
	- *upload-link*, *download-link*: malloc(3) memory, against the driver's copy of pinned memory
	- *upload-pageable-4m*, *upload-pageable-16m*: short copies, each begun with all threads asleep
	- *download-fresh*: into memory that has never been touched
	- *copy-overlap*: a copy that does not block beside as much CPU work, against the longer alone
	- *read-file*: a cached file of four times the size to the device, against a pinned copy
	- *read-file-one-cpu*: the same on one CPU, against the driver's copy from a mapping
	- *read-file-cold*, *write-file*: from the disk, and durably to it, against the best of several
	  O_DIRECT loops. The file has no name, and is in *TMPDIR* or else _/var/tmp_.
	- *prefetch-stream*: a kernel over data that is four times the device's budget
	- *prefetch-ideal*: the same, against double buffering by hand
	- *prefetch-stride*, *prefetch-repeat*, *prefetch-random*: the same in a backward stride,
	  a shuffled order that repeats, and no order, against prefetch off
	- *oversubscribe*: sweeps over 96 chunks with room for 64, against prefetch off
	- *stream-packed*: sweeps over a packed region of bf16 values, four times the budget, against
	  the pinned link
	- *oversubscribe-packed*: sweeps over 96 such chunks with room for 64, against no packing
	- *stream-unpackable*: as *stream-packed* on random bits, against no packing
	- *hash*: the hash of a buffer, against a copy inside the device
	- *prefetch-l2*: 20 gathers from a 16M table that is held in L2, against no hint
	- *acquire-resident*: acquire and release in a large region, against a small one
	- *tiles-2d*: a kernel over the tiles of a matrix whose size is no power of two, against double
	  buffering by hand with pinned 2-D copies
	- *region-file*: a cold file of four times the host budget through a kernel, against the best
	  of several O_DIRECT loops
	- *checkpoint*: a loop that rewrites a whole region on the device while a checkpoint of it is
	  written, against the loop alone. The file is in a new folder in *TMPDIR* or else _/var/tmp_.
	- *checkpoint-out-of-core*: the same with room on the device for half of the region
	- *alloc-device*, *alloc-pinned*, *alloc-threads*: warm allocate and free
	- *alloc-across-queues*, *alloc-upload*: the same, freed on another queue, or with a copy
	- *alloc-pinned-threads*: pinned memory with no last use on 8 threads, against one thread
	- *alloc-opencl*: allocate and free, against clCreateBuffer
	- *pin-waste*: bytes asked for, over bytes held
	- *statistics*: allocate, copy and free with statistics on, against off
	- *scatter*: 4096 pieces of 4K as one batch
	- *staged-peer*: from buffer to buffer through the host. Its note gives the rate of two plain
	  copies at once, one each way.
	- *upload-pageable-opencl*: against clEnqueueWriteBuffer
	- *copy-small*: 4K of pinned memory, to completion
	- *copy-sweep*: pageable memory at each size, both ways, on all CPUs and on one; the worst counts
	- *links*: each GPU's rate to each node and peer, marked if it is under 70% of what the
	  topology promises. Unless it is named, it runs only with several GPUs.
	- *load-topology*: loading the topology, against hwloc 2 if it is installed
	- *matrix*: this command, against nvidia-smi topo -m if it is installed
	- *run-start*: *gpu-topo run env*, against env(1) alone

# OPTIONS

*-J*, *--json*
	Print JSON.

*-i*, *--input* _input_
	Show a recorded machine, and take nothing from this one. It is a snapshot, hwloc
	XML of format 1 to 3, NCCL or RCCL XML, a folder that holds _sys/_ and perhaps
	_proc/_, or a copy of KFD's _topology/_. It may be partial. *-* is standard input.
	*plan* and *doctor* still obey the visibility variables, so that you can ask "what if".

	Of an NCCL dump with several hosts only the first is read, with a warning. A NIC that it
	repeats under several NUMA nodes is one NIC, whose node is unknown.

	The limits are 32 MiB; 500000 JSON values; 200000 XML elements, 128 deep, with 1024
	attributes each and 1000000 in all; 8192 CPUs; 1024 NUMA nodes; 65536 PCI functions, 64
	deep; 1024 accelerators; and 4096 NICs. XML that declares entities is refused.

*--hint* _file_
	Lay a cloud vendor's NCCL XML over a virtual machine's flat tree. Each device that
	it names moves to its switch and NUMA node. One that is below a switch already
	stays there. A hint for another type of machine is an error.

*-o*, *--output* _file_
	Write to a file, whole or not at all: after a failure the old one is still there. *%h*
	in the name is this node's name, up to its first dot, and *-* is standard output. *watch*
	and *run* do not take it.

*--runtimes*
	Let *show* start CUDA and OpenCL, so that a snapshot has their fields too.

*--count* _n_
	Let *watch* stop after that many changes.

*-n*, *--ranks* _n_
	The ranks on the node for *plan* and *doctor*, up to 4096. The default is as many as can have
	GPUs of their own, and at least one.

*--cpus* _list_
	The CPUs that *plan* and *doctor* take the job to have, such as 0-31,64. The default is
	this process's, or all of a recording's.

*--gpus-per-rank* _n_, *--near-cores-only*, *--nic-variables*, *--bind-memory*
	The settings of those names in *gputopo-settings*(7), over all their other sources.
	*run* takes all four, and *plan* the first three.

*--accelerate*, *--no-accelerate*
	For *run*: send the command's large pageable CUDA copies and pinned allocations through
	the library, or do not. It is the setting accelerate, and the guide _accelerate.md_ has the rest.

*--report*, *--report-file* _file_
	For *run* and *accelerate*: have each process that used CUDA print at exit where its transfer time went, or
	add that to the file as JSON. They are the settings transfer-report and transfer-report-file.

*--allow-sleep*
	For *run*: let *sleep* take the GPU memory of the command and of what it starts. The next three
	options imply it.

*--sleep-after* _time_
	For *run*: have a process sleep by itself after so long without a CUDA call, and wake at its next
	one. The time is like 90s, 10m, 1.5h or 1d, and is in seconds if it has no unit.

*--sleep-memory* _max_, *--sleep-folder* _dir_
	For *run*: the most host memory that each process's sleep may take, and a folder for what does
	not fit. The default is what the machine and the cgroup have left, and no folder.

*--release-context*
	Has *sleep* also release the CUDA contexts, by the driver's checkpoint calls, so that nothing
	stays on the GPU. That is refused where the driver cannot do it safely.

*--keep-mask*, *--narrow-mask*
	The setting keep-mask, on and off, for *plan* and *run*.

*-v*, *--verbose*
	Let *run* print a line to stderr with the node, the rank, its launcher and what it gets.

*--pid* _pid_, *--job* _id_
	Let *ps* show only that process and its descendants, or that Slurm job. The marks still
	take all the node's processes into account. If none of the former uses a GPU, the
	process itself is shown. *report*, *sleep* and *wake* take *--job* too.

*--pod* _name_
	Let *ps* or *report* show only that Kubernetes pod. The name may follow its namespace and a /.

*--user* _name_
	For *report*: only the jobs of the user with this name or number.

*--since* _when_, *--until* _when_
	The period of *report*. Each is a local time such as 2026-12-21 or 2026-12-21T08:00, which a Z
	after it makes UTC; an age such as 30min, 12h, 7d or 2w; *now*; or the start of *today*,
	*yesterday*, *this-week* or *last-week*. A date is its day's start, and a week starts on Monday.

*--top* _n_
	How many jobs and users *report* lists. The default is 20, and all of them in JSON.

*--html*
	Has *report* print one self-contained page with charts.

*--expect* _snapshot_
	A good node of the same kind, for *doctor* to hold this one against, in place of the
	setting expect. It is anything that *--input* takes. Devices are matched by PCI address,
	and then by model. Only what is missing, less or, for a driver, different is a warning.

*--measure*
	Let *doctor* copy checked data both ways over each GPU's link to the host, and between each
	two GPUs, through CUDA or OpenCL. It takes about a second and 64 MiB on each GPU. A GPU
	that is in use, hidden by a visibility variable or in need of a reset is left alone.

*--brief*
	Let *doctor* print one line with its worst finding and the other checks that failed, or
	nothing if none reaches *--fail-on*.

*--fail-on* _level_
	The least finding that gives *doctor* a status of 3: *note*, *warning* (the default),
	*error* or *never*.

*--silence* _checks_
	Checks for *doctor* to leave out, with commas between them, beside those in the setting
	silenced-checks. _check_:_device_ leaves one out for one device, which is an id, a NIC's name
	or a PCI address. An unknown check is an error.

*--timeout* _seconds_
	How long the checks of *doctor* may take, from 1 to 86400. The default is 20, and 50
	with *--measure*.

	For *sleep* it is how long to wait for a moment at which the program can stop, by default 60.
	For *wake* it is how long to wait for room, by default for ever. A process that has its context
	keeps trying after that.

*--node* _name_
	The NodeName for each line of *export gres*, such as n[01-16]. *%h* is this node's.

*-d*, *--device* _device_
	The accelerator for *limits*, or for *bench* in place of the first GPU.

*--size* _size_
	The most to move in one copy, from 16M up, rounded down to a power of two. The
	default is 1G. For *route* it is the size of the copy, by default 64M.

*--rounds* _n_
	Timed rounds for each side, from 1 to 1000. Each case has its own default.

*-h*, *--help*
	Print a summary; after a command, its own options and an example.

*-V*, *--version*
	Print the version, and the back ends in this build.

# PATHS

*NV#*
	That many bonded NVLinks. Through NVSwitches it is the lesser of the two GPUs' counts.

*XGMI*
	AMD's Infinity Fabric, also between the partitions of one card.

*C2C*
	From a Grace Hopper or Grace Blackwell GPU to its own CPU's memory. All that such a GPU sends
	through the CPU takes this link, and not its x1 PCIe link. NVML and NCCL XML give the rate;
	from sysfs alone it is unknown.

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
that fails. *route* starts no runtime, so it cannot know of those. Where the source says nothing
of NVLink, it says so, and gives the route by PCIe with an unknown rate.

# RANKS

*plan*, *run* and *gputopo_bind_rank*(3) share these rules. Each rank works the plan out for
itself, and talks to no other. A plan stays inside the cpuset, the device cgroup and the
visibility variables.

## GPUs

With as many ranks as GPUs, rank i takes the i-th visible one: in the order of the visibility
variable, or else in PCI order. With more ranks, neighbours share a GPU evenly. With fewer, they
divide the GPUs in shares that differ by at most one. On Gaudi, rank i takes the i-th module.

Ranks never get an NPU. They get an integrated GPU only on a machine without a card, and a display
card or an FPGA only if they can open no better GPU. A visibility variable that names one overrides
this. A display card is a VGA device with at most 8 GiB, and at most a third of another card's memory.
Where the sizes are unknown, it is one beside a card that has no outputs, or the odd one beside several
like cards.

The rank's visibility variable is narrowed to its own GPUs, so a program may pick device 0. It is left
alone if the rank has all the GPUs in it, and on Gaudi. With keep-mask it is left alone too, and the
rank is bound near the GPU of its own index, so a program must pick by local rank. That is the default
if *LOCAL_RANK* is set, and where the Slurm plugin acts by the site's default. Unless the job asked
for the narrowing, a Python program gets the whole mask back when it imports Lightning.

Ranks on one of Intel's two-tile cards divide its tiles, under either device hierarchy.

Before R570, NVIDIA's driver shows a process only one MIG instance, and since then one of each
GPU instance. Where a kept mask has more, *run* warns: add *--narrow-mask*, and pick device 0.
*gputopo_bind_rank*(3) sets no variable, so there it fails, and says which to set.

If the machine has GPUs and none is left for the rank, *plan* and *gputopo_bind_rank*(3) fail and *run*
warns, unless the setting backend is host. A _/dev/nvidiaN_ that the driver has not made yet is no
obstacle. A GPU or MIG instance whose files a container was not given is left out.

## Workers of a Python launcher

A node's only rank may be a launcher, so it keeps all its cores and GPUs and gets no thread count. If
the command line, or the script that it names, runs Python, each process that Python starts with a new
*LOCAL_RANK* goes through *run* with the same options. That covers torchrun, accelerate, DeepSpeed and
Lightning, whose first process is bound once it has started the others. The guide _jobs.md_ has the limits.

## GPUs that the launcher has bound

GPUs that Slurm has given to a task, with --gpus-per-task, --gpu-bind or --ntasks-per-gpu, are
not divided again. The ranks of a step still get different cores while there are enough.

Such a task is told only its own GPUs. The step's are known if it has all the node's, or all
those of a batch job on one node. Otherwise, or if the tasks share the GPUs unevenly, each task gets
an even part of every NUMA node.

Flux does not say whether gpu-affinity=per-task is on. It is taken to be if the job has all the
node's CPUs or a device cgroup, and the ranks times the GPUs in the mask are all the GPUs that it
may open. Elsewhere a mask of several GPUs is divided, unless *--gpus-per-rank* keeps it whole.

## Cores

Every rank gets an even share of the job's cores. It takes those near its GPUs first, and then the
nearest that are left. Shares are of whole cores, unless a rank would then have no CPU, or fewer than
*SLURM_CPUS_PER_TASK*. If there are too few CPUs even for that, all the ranks share them all.

With near-cores-only, the whole cores near a GPU are divided among its ranks, along L3 groups. Other
cores stay idle, unless a rank would have none.

A job that names CPUs in *GOMP_CPU_AFFINITY*, *OMP_PLACES* or the proclist of *KMP_AFFINITY* keeps all
its CPUs, and gets no OpenMP variable.

Cores that the launcher has bound the rank to are kept, with one warning if they are far from
the GPU. A rank counts as bound if its affinity is narrower than the launcher's, unless Slurm gave
every task the same. The launcher is the nearest ancestor that lacks the local rank's variable.

## Memory

A rank prefers the NUMA node nearest to its cores that has host memory. If its cores span several,
or it has a memory policy already, the policy is left alone. See also the setting bind-memory.

A node that is a GPU's own memory, as on Grace and POWER9, is never preferred, interleaved into or
counted as room. *show* marks it.

## NICs

Each of the node's GPUs is paired with one of its nearest fast NICs, whichever job has it, so jobs
on twin GPUs get different NICs. Of equally near NICs, those in the GPU's PCI domain come first. NICs
that are left over are shared out among the GPUs that have none nearer. A rank gets the NICs of each of
its GPUs, and several ranks on one GPU divide them.

A NIC is fast if it passes these tests, in this order:

- It is not down, excluded or the backup leg of a bond, and its VPD, which only root can read, does not mark it as an
  NVSwitch management port.
- The process may open its file in _/dev/infiniband_, or _/dev/cxiN_. If that leaves no RDMA
  NIC, *run* warns.
- It does RDMA, if any does.
- It is the first such function of its port, so SR-IOV's virtual functions count once.
- It is on the network with the most bandwidth: InfiniBand, Slingshot, EFA, Omni-Path or
  Ethernet. Ethernet counts half, since it also serves for management and storage.
- It has over a quarter of the best one's rate.

# MARKS

*ps* does not mark graphics clients, NVIDIA's daemons, or a rank's children that share its GPUs.

*far*
	None of the rank's CPUs is near any of its GPUs, as in *plan*.

*unbound*
	Some are near and some far, and nothing chose them: *run* did not give it those, and it is not one of
	several ranks that have cores of their own.

*far-memory*
	Most of its own memory, and at least 64 MiB, is on other nodes than its GPUs'. For a rank that was
	given near and far cores, the nodes of all its cores count as near.

*shared-cores*
	Another rank, of any job, may run on one of its cores.

*piled*
	One of its GPUs has more of the job's ranks than an even spread would give it. The spread is over
	the GPUs that the job uses, and idle ones up to its *SLURM_GPUS_ON_NODE*. Outside Slurm, a
	pod's processes count as one job with only the GPUs that it uses, and so do a user's, with all.

For a running rank it gives *taskset*(1), if the rank's cpuset has free cores near its GPU, and
*migratepages*(8), which leaves pinned pages where they are. Ranks that share all their cores are given
even shares of them. A pile needs a new start. In the
command for that, COMMAND is the program, with its launcher if that is torchrun or its like. With no launcher, I is its rank and N the number of ranks.

# CHECKS

A finding is an *error* if jobs cannot run, a *warning* if they are slowed or may fail, and
otherwise a *note*. A healthy node has at most notes.

An NPU, and an integrated GPU beside a card, are neither checked nor counted. The link of a display
card or an FPGA that no rank would get is held only against its siblings and the expected node.

A check that could not look is listed as *not checked*, with the reason, and does not change the status.
That is so for what a recording lacks, a GPU that the process may not open, a GPU that does not
report it, and counters that a virtual machine hides. A GPU's health comes from NVML or amdgpu's
sysfs. Where there is no expected node, or it lacks the figure, a device is held against its
*siblings*, the others of its model. Without an expected node, missing-device and mismatch are listed as
not checked.

What the expected node has too is only a note for no-driver, link-width, link-speed, nvlink-down,
port-down, acs-redirect, iommu-translating, small-bar, peer-memory, numa-unknown and huge-pages.

Counters that only a reboot resets are judged by their recent rise, for which root keeps their earlier
values in _/run/gpu-topo_. Without those, a count is taken to have risen evenly since the boot.

An Ethernet port of 25 Gb/s or less does not count as an RDMA NIC, since many onboard ports offer RDMA.

*driver-hang*
	Error: a driver crashed, or did not answer within *--timeout*. The checks run in a
	child process, so *doctor* still ends, with the findings that needed no driver.

*starting*
	Note, in place of a finding of fabric, nvlink-down or port-down: the node has just booted. Links
	have 5 minutes to come up, and the fabric manager and the subnet manager have 10.

*no-driver*
	Error: no kernel driver is bound to a GPU, NVML does not start, or it has lost a GPU.
	Warning: the GPU is bound to nouveau, vfio or pci-stub. Note: the same holds for a display card or
	an FPGA that no rank would get, and that has no driver on the expected node.

*gpu-lost*
	Error: a GPU has fallen off the bus: NVML says so, or its config space reads as all ones.

*missing-device*
	Error: a GPU of the expected node, or one that NVIDIA's driver had, is gone. Warning: a NIC
	in use there is gone; or, with no expected node, a baseboard has 7 of 8 SXM or OAM modules,
	or on bare metal 5 or 6 of 8, or 3 of 4. Note: there are 7 cards of another model. A module is known by
	its links, its fabric, its place on the board, amdgpu's board_info or its name.

*no-gpu*
	Error: the setting backend is cuda, and the process has no NVIDIA GPU or the build no CUDA.

*reset-needed*
	Error: NVIDIA's driver asks for a reset or a reboot. Warning: it asks to be drained.

*health-unknown*
	Warning: a query that the GPU supports keeps failing, or the node has NVIDIA's driver and the
	build has no NVML.

*xid*
	Warning: in the last day the kernel's log has an Xid that calls for a reset or a repair (46, 48, 54,
	62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 151, 155, 156 and 158), a recovery action (154),
	or a fatal error of NVLink (144 to 150) or an NVSwitch. Note: an older one, or another Xid, which a
	program's bug may cause. The log is read from where it was cleared or the driver was loaded.

*ecc*
	Warning: a GPU has had uncorrectable errors since its last reset. Note: corrected ones.

*row-remap*
	Warning: bad rows or pages wait to be remapped, or could not be.

*slowdown*
	Warning: heat, the power brake or another hardware slowdown cuts the clocks. Note: the driver
	lowers them to cool the GPU. A power cap is no finding.

*fabric*
	Error: a GPU has not joined the NVLink fabric, or failed to. Warning: the driver calls the fabric
	unhealthy or degraded, or has left a GPU out of it; XGMI has had uncorrectable errors; or a GPU has
	fewer XGMI peers than expected, or than its siblings in a full mesh. Note: the fabric is changing
	its routes, or has lost its manager.

*pcie-errors*
	Warning: a GPU, an RDMA NIC or a bridge above them has had an uncorrectable error in the last
	day, other than an unsupported request, or 1000 corrected errors or replays in the last hour.
	Note: it has had fewer, or older ones.

*host-memory*
	Warning: EDAC has counted an uncorrectable error in the last day or 1000 corrected ones in the
	last hour, or the kernel has retired 16 pages in the last day. Note: fewer, or older ones.

*leftovers*
	Warning: a process of a Slurm job that has ended still has a GPU, or 1 GiB or more of its
	memory is in use by no process. Note: the process is of no job, or the memory may be that of
	one that a container hides. Without a slurmd on the node, a GPU in use is not checked. The MPS
	server, and daemons that a prolog or an epilog started, do not count.

*copy-error*
	With *--measure*. Error: a copy failed, or delivered wrong data.

*bandwidth*
	With *--measure*. Warning: copies reach less than half of their link's rate, or 60% of that
	of the links like it, also on a second try. Note: another job may be the cause; the GPU is a
	partition, or has a narrower slot, as boards may by design; it is peer traffic over PCIe, or
	over XGMI and like its siblings'; or a virtual machine's GPUs are alike and reach a fifth of
	their links' rate.

*port-down*
	Warning: a leg of a bond is down, or a port that is up on the expected node. With none: all the ports of an RDMA
	network are down, or fewer than half of some siblings are, which the GPUs could share evenly
	only with them. Note: any other RDMA port is down, and may be a spare. NICs in the setting
	excluded-nics do not count.

*port-rate*
	Warning: a port is slower than on the expected node. With none: it is slower than its siblings
	and, as above, the GPUs need it; or it has an eighth of their rate or less, on InfiniBand,
	Slingshot, EFA or Omni-Path. Note: it is otherwise slower, and may be on another network.

*port-flap*
	Warning: a port has gone down 3 times in the last hour, not counting its first two times since
	the boot. Note: it has gone down less often.

*nic-firmware*
	Warning: an RDMA NIC has other firmware than on the expected node or, with none, than most of
	those with its board id. Note: that NIC is down, or an onboard one.

*mismatch*
	Warning: there are fewer CPUs than on the expected node, a NUMA node or a GPU has 2% less
	memory, or a driver or its version is another; or a GPU has a fifth less memory than three
	siblings. Note: a device is extra, or its VBIOS, partitions or power limit differ.

*mask-conflict*
	Error: a bad entry in a visibility variable, or two variables together, leave no GPU.
	Warning: they leave other GPUs than were meant. Note: the variable asks for none, or
	its indices may not be nvidia-smi's.

*link-width*
	Warning: a link of a GPU, a NIC or a switch above them has fewer lanes than both its
	ends have, or than on the expected node; or it has an eighth of its siblings' lanes, or a
	quarter of those of three. Note: a GPU is otherwise narrower than its siblings, or has the x1
	that some of AMD's drop to when idle; or a virtual machine gives a device and its siblings half of
	their lanes. An onboard NIC needs no more than carries its port. Links above a GPU with C2C are checked neither for
	this nor for their speed.

*link-speed*
	Warning: the link of a NIC or a busy GPU is slower than both its ends can go; for AMD's GPUs, and
	those whose slot is hidden, it is at 2.5 GT/s. Note: an idle GPU's is slower, which
	costs nothing, or the NIC's slot is hidden by a virtual machine. The top
	speed is held against the expected node and siblings as the width is.

*nvlink-down*
	Warning: a GPU has fewer NVLinks up than expected or than its siblings, an SXM module has
	some down on NVSwitches, or none of several has any. Note: a card has none, and may only lack
	its bridge; or a virtual machine's modules all have the same ones down.

*acs-redirect*
	Warning: a port between two GPUs, or a GPU and a fast NIC, sends their traffic up to
	the host bridge. Note: that traffic crosses the host bridge anyway, or this is a
	virtual machine, which needs ACS. Paths over NVLink or XGMI do not count.

*acs-unknown*
	Note: the ACS of such a port could not be read, which takes root.

*iommu-translating*
	Warning: the IOMMU translates a GPU's addresses. Note: it has neither another GPU nor
	an RDMA NIC for a peer, or this is a virtual or an Arm machine. GPUs with C2C do not count.

*small-bar*
	Warning: at most 256 MiB of a GPU's memory is visible over PCIe. Note: it has no
	peer, or is one of NVIDIA's cards that offer no more.

*peer-memory*
	Warning: there are NVIDIA GPUs and RDMA NICs, but neither nvidia-peermem nor NVIDIA's
	open modules. EFA and Slingshot do not count.

*numa-unknown*
	Warning: there are several NUMA nodes, and that of a GPU or an RDMA NIC is unknown.
	Note: another NIC's is, or a virtual machine hides it.

*far-binding*
	Warning: the process is a rank of a job and none of its CPUs is near any GPU that it can see, or
	with *--cpus* a rank is *far* in the plan. Note: the same otherwise, since a prolog's CPUs are not
	a job's.

*huge-pages*
	Warning: transparent huge pages are off, which slows pinning. Note: the machine has
	no GPU.

*memlock*
	Warning: there are RDMA NICs, and this process may lock less than 1 GiB.

driver-hang and memlock do not apply to a recording.

# JSON

What is unknown is *null*. Later releases may add keys. *show* prints the snapshot of
*gputopo-snapshot*(5). *matrix* prints its *paths*, *tree* its *pci*, *info* its
*accelerators* and *nics*, and *path* one path.

*route* prints *from*, *to*, *bytes*, *route*, *via*, *numa_node*, *bytes_per_second*,
*note*, and *refused*, a list of *route* and *reason*.

*plan* prints *ranks*, each with *rank*, the ids of its *gpus* and *nics*, *cpus*,
*numa_nodes*, *far*, and *env*, an object of the variables that *run* would set.

*ps* prints *processes*, each with *pid*, *name*, *user*, *job*, *rank*, *cpus* and *marks*; *gpus*,
each with *id* and *memory_bytes*; *memory*, each with *numa_node* and *bytes*; and *fix*, with a
list of commands for *now* and one for the *next* start. It also prints *unseen*, each *gpu* that may
have other processes, with the *reason*. A process's *pod* has its *name*, *namespace* and *uid*.

A process's *sleep* is null unless it may sleep. It has the *state*, which is "awake", "asleep" or
"waking"; the *bytes* that it could free or has freed; the *host_bytes* and *file_bytes* of the saved
copy; *context_released*; *waits_because*, while it is waking; and *stays*, each with *kind*, *bytes*
and *reason*. The commands *sleep* and *wake* print *processes*, each with *pid*, *sleep*, and after a
sleep the *gpu_bytes* that the driver still counts for it.

*report* prints the counts *records*, *damaged_lines* and *unread_files*; *start* and *end*, in seconds
since 1970; and *total*, *jobs* and *users*, the worst first. A job has *job*, *user*, *name*, *program*,
*start*, *end*, and its counts of *records*, *nodes* and *gpus*. A user has *user*, *uid* and a count of
*jobs*. All three have *gpu_hours*, *lost_gpu_hours*, *lost_by_cause*, the main *cause*, its *fix*,
*transfer_hours*, *pin_hours*, and the *utilization* from 0 to 1 in their *measured_gpu_hours*.

*doctor* prints *findings*, each with *check*, *severity*, the PCI addresses of its *devices*, their
*names*, *message* and *fix*; *unchecked*, each with *check*, *devices*, *names* and *reason*; and
*measurements*, which are like the *links* of *bench*.

*diff* prints *groups*, the largest first, and *unreadable*, a message for each input that
was left out. A group has *inputs* and *differences*, each with *subject*, *property*, and as
strings its *value* and the *usual* one. A device that is missing or extra has the property
"present", which is "yes" or "no".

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

## Read

*GPUTOPO_CONFIG*, *GPUTOPO_CONFIG_FILE*
	Settings for the library and the command; see *gputopo-settings*(7). Without *--input*,
	every command sees the machine as *hint* and *topology* have it.

*OMP_PROC_BIND*, *OMP_PLACES*, *GOMP_CPU_AFFINITY*, *KMP_AFFINITY*
	With one of these, OpenMP binds a program's threads. The library's own threads then use
	the CPUs that the process had before that.

*NVTX_INJECTION64_PATH*, *NVTX_INJECTION32_PATH*
	A profiler sets one of these to its own library. The stages of copies then show in it as
	NVTX ranges.

*CUDA_VISIBLE_DEVICES*, *CUDA_DEVICE_ORDER*
	Indices, starts of UUIDs, or MIG instances. As in CUDA, a bad entry ends the list.

*ROCR_VISIBLE_DEVICES*, *HIP_VISIBLE_DEVICES*
	AMD's. The second, or failing that CUDA's, counts from 0 in what the first leaves.

*ZE_AFFINITY_MASK*, *ZE_FLAT_DEVICE_HIERARCHY*, *ZE_ENABLE_PCI_ID_DEVICE_ORDER*
	Intel's. The mask counts tiles, or cards if the hierarchy is COMPOSITE. An integrated GPU
	comes last, unless the third is 1.

*HABANA_VISIBLE_MODULES*
	Gaudi's, by module id.

*GOMP_CPU_AFFINITY*, *KMP_AFFINITY*, *OMP_PLACES*, *OMP_PROC_BIND*
	The job's own binding of OpenMP's threads; see *RANKS*.

## Read from the launcher

The rank and the number of ranks on this node come from the first launcher here that gives
both, since an inner launcher inherits the outer one's variables. With none, it is rank 0 of 1.
A rank above 0 without a number of ranks cannot be bound.

If Slurm's or Flux's variables name the same rank, the process is their task, and their GPU binding
counts. On Cray EX they set PALS's variables themselves.

torchrun
	*LOCAL_RANK*, *LOCAL_WORLD_SIZE*. Without *TORCHELASTIC_RUN_ID* they may be a script's copies.

DeepSpeed
	*LOCAL_RANK*, *LOCAL_SIZE*

Lightning
	*LOCAL_RANK*, *WORLD_SIZE*. They count only for a job of one node: *NODE_RANK* is 0, and
	*MASTER_ADDR* is on loopback or *SLURM_NNODES* is 1.

Open MPI
	*OMPI_COMM_WORLD_LOCAL_RANK*, *OMPI_COMM_WORLD_LOCAL_SIZE*

MVAPICH
	*MV2_COMM_WORLD_LOCAL_RANK*, *MV2_COMM_WORLD_LOCAL_SIZE*

Hydra, of MPICH and Intel MPI
	*MPI_LOCALRANKID*, *MPI_LOCALNRANKS*

PALS, and then PMI
	*PALS_LOCAL_RANKID*, *PALS_LOCAL_SIZE*; *PMI_LOCAL_RANK*, *PMI_LOCAL_SIZE*

Flux
	*FLUX_TASK_LOCAL_ID*. Flux gives no local size, so it is estimated as *FLUX_JOB_SIZE*
	over *FLUX_JOB_NNODES*, rounded up. That is wrong for an uneven layout.

Slurm
	*SLURM_LOCALID*, and entry *SLURM_NODEID* of *SLURM_STEP_TASKS_PER_NODE*. Failing that,
	the length of *SLURM_GTIDS*, or inside a step (*SLURM_STEP_ID*) the entry of
	*SLURM_TASKS_PER_NODE*. A batch script is one rank.

	The CPUs that a task asked for are read from *SLURM_CPUS_PER_TASK*, or *SLURM_TRES_PER_TASK*.
	The CPU binding is read from *SLURM_CPU_BIND_LIST*. The GPU binding is read from
	*SLURMD_TRES_BIND*, or failing that *SLURM_TRES_BIND*, *SLURM_GPU_BIND*, *SLURM_GPUS_PER_TASK*
	or *SLURM_TRES_PER_TASK*. *SLURM_STEP_GPUS* has the task's GPUs, and *SLURM_GPUS_ON_NODE*
	counts the step's. *SLURM_JOB_GPUS* counts only if *SLURM_JOB_NUM_NODES* and *SLURM_NNODES*
	are 1. Slurm's ids are taken to be in PCI order, as under AutoDetect.

	The SPANK plugin names the task that it runs *run* for in *GPUTOPO_SPANK_TASK*, and sets
	*GPUTOPO_SPANK_DEFAULT* if it acts by the site's default.

## Set by run

It overwrites only the visibility variables and its own. Any other that is set is kept.

The visibility variable
	That of the rank's vendor, if it is narrowed. It has indices, but UUIDs for MIG, and for unlike
	cards if CUDA_DEVICE_ORDER is not PCI_BUS_ID. Where the job had no indices of its own, that
	order is set. On AMD it is ROCR_VISIBLE_DEVICES, with HIP_VISIBLE_DEVICES counting from 0 in it,
	as Ray demands. CUDA's and *GPU_DEVICE_ORDINAL* are renumbered likewise if they are set.

*OMP_NUM_THREADS*
	The rank's share of its cores, but no more than its share of the cgroup's CPU quota. A node's
	only rank gets none.

*OMP_PLACES*
	"cores", if the job has turned *OMP_PROC_BIND* on and the rank has its cores to itself.

*NCCL_IB_HCA*, *NCCL_SOCKET_IFNAME*
	With nic-variables only: all the node's fast NICs, with RDMA or without. NCCL needs the same
	list on every rank of a node. A bond is named in place of its legs.

*UCX_NET_DEVICES*, *FI_VERBS_DEVICE_NAME*
	With nic-variables only: the rank's NICs. For Slingshot it is *FI_CXI_DEVICE_NAME* instead, and
	for EFA *FI_EFA_IFACE*. NCCL obeys those two, so with keep-mask they have all the fast NICs.

	libfabric takes one name before 2.6, and as a prefix. So it gets the first of the rank's NICs
	whose name starts no other's. If there is none, it is left unset, with a warning.

*GPUTOPO_RANK*, *GPUTOPO_RANK_CPUS*, *GPUTOPO_RANK_DEVICES*, *GPUTOPO_RANK_SHARERS*
	A record of the binding: the rank, as in "1 of 8 (Slurm)"; its CPUs; its devices, as in
	"gpu1,nic1"; and how many ranks have its GPU. By these the library, or a second *run*,
	keeps the binding and does not divide it again. They are ignored if the launcher's
	variables name another rank.

*GPUTOPO_RANK_DEFAULTS*
	The OpenMP and NIC variables that *run* chose, which it may replace for the rank's own workers.

*PYTHONPATH*, *GPUTOPO_PYTHON*, *GPUTOPO_WORKER*
	For a command that runs Python, a folder with a _sitecustomize.py_ goes first in the path, and
	the others steer it. Python takes them out again before the program starts.

*LD_PRELOAD*, *GPUTOPO_ACCELERATE*, *GPUTOPO_REPORT*, *GPUTOPO_REPORT_FILE*
	For *--accelerate* and the reports, _libgputopo-preload.so_ goes first in the list, and
	the others steer it.

*GPUTOPO_ALLOW_SLEEP*, *GPUTOPO_SLEEP_AFTER*, *GPUTOPO_SLEEP_MEMORY*, *GPUTOPO_SLEEP_FOLDER*
	The options of those names, for the same library. They take the same units.

*GPUTOPO_RECORD*
	Tells that library where to count the task's transfers for its record.

# FILES

_SYSCONFDIR/gputopo.conf_
	The site's settings.

_PREFIX/lib/udev/rules.d/70-gputopo.rules_
	Gives each GPU links in _/dev/gpu/by-pci/_ that last across boots, such as
	_0000:07:00.0-render_ and _0000:07:00.0-nvidia_. Unless the prefix is _/usr_ or
	_/usr/local_, copy it to _/etc/udev/rules.d_.

_LIBDIR/gpu-topo/spank-gpu-topo.so_
	The Slurm plugin, with which *srun --gpu-topo* does what *run* does. The guide for admins
	has its line for _plugstack.conf_.

_PREFIX/share/gpu-topo/machines/dgx-a100.xml_
	A machine to try *--input* on.

# EXIT STATUS

*0*
	All went well.

*1*
	An error, wrong data in *bench*, or an input that *diff* could not read.

*2*
	A bad command line.

*3*
	*doctor* found something at or above *--fail-on*, or *diff* found a difference.

*run* and *accelerate* have their command's status. Before that they fail as *env*(1) does: with
*125* for any error of their own, *126* if the command cannot be run, and *127* if it is not found.

# SEE ALSO

*libgputopo*(3), *gputopo-snapshot*(5), *gputopo-fields*(7), *gputopo-settings*(7),
*gputopo-metrics*(7), *gputopo-record*(5)

Guides for job scripts and for admins are installed in _share/doc/gpu-topo/docs_.
