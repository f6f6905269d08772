gputopo-snapshot(5)

# NAME

gputopo-snapshot - a machine as JSON

# DESCRIPTION

A snapshot describes a machine's GPUs, NICs, PCIe tree and NUMA nodes. *gpu-topo --json* writes a snapshot,
and *gpu-topo --input* reads it back exactly. An unknown value is *null*. A CPU list is a string in the
kernel's form, such as "0-3,8". Later releases may add keys, which a reader should ignore.

When gpu-topo reads a snapshot, it recomputes these keys from the others: *paths*, each accelerator's *cpus*,
*nics* and *link*, and each bridge's *role*.

# KEYS

*format*
	Always 1.

*host*, *time*
	The node's name up to its first dot, and when the snapshot was taken, in UTC, such as
	"2026-03-01T12:00:00Z". Both are null in a snapshot that was converted from another format, and
	absent in snapshots from before release 0.2. *gpu-topo diff* and *doctor --expect* ignore both.

*numa_nodes*
	The NUMA nodes in order of *id*, each with *cpus*, *memory_bytes*, *package*, and *distances* to each
	node in this array's order. *gpu_memory* is true if the node is known to be a GPU's own memory.

*accelerators*
	Each has *id*; *type*, "gpu" or "cpu"; *pci*; *partition*, which counts from 0 on each card and
	is null for a whole card; *numa_node*; the nearest *cpus* and *nics*; the slot's
	*link*; *device_files*; each field of *gputopo-fields*(7); and *capabilities*, an
	object of further strings.

*nics*
	Each has *id*, *name*, *pci*, *numa_node* and these keys:

	- *rdma* says whether the NIC supports RDMA. An RDMA NIC also has *firmware* and *board_id*.
	- *port*, *up* and *bytes_per_second* are the port's number, state and rate.
	- *link_layer* is "infiniband" or "ethernet".
	- *nvswitch_management* is true if the NIC's Vital Product Data says that it leads only to NVSwitches.
	- *awaits_subnet_manager* is true if the port has a link, but has not been made active.
	- *master* names the bond or bridge that the interface belongs to.
	- *standby* is true for a bond's backup interface.
	- *physical_function* is the address of an SR-IOV virtual function's parent.

*paths*
	One entry for each pair of GPUs, and for each GPU with each NIC; see *PATHS* in *gpu-topo*(1). With
	over 20000 pairs the key is null, and *gpu-topo matrix --json* computes the paths from the snapshot. A
	path has:

	- *a* and *b*, its ends;
	- *pcie*, the label of the PCIe path, and *label*, which is NV#, XGMI or else the same as *pcie*;
	- *hops* and *bytes_per_second*;
	- *acs*, "clear" or "redirect", and the *port* that redirects or could not be read;
	- *peer*, "direct", "redirected" or "blocked", and the *reason* if peer access is not direct.

*pci*
	The accelerators, the NICs and the bridges above them. Each has *address*, *parent*, *root*,
	*model*, *driver*, *numa_node*, *link*, and *iommu*, the type of its IOMMU group. *class*,
	*vendor_id*, *device_id* and *acs_control* are four hexadecimal digits.

	*role* is "device", "root-port", "upstream-port", "downstream-port", "on-card", or
	"switch" for an entry that stands for a whole switch. *tree_hidden* is true if the device may be below
	bridges that the source (the machine, or the file that was read) did not show.

	*peer_links* each have a *type* ("nvlink", "nvswitch", "nvlink-cpu", "xgmi", "c2c",
	"peer-allowed" or "peer-refused"), the address that the link goes *to*, a *count*,
	*bytes_per_second*, and for "peer-refused" a *reason*.

*cores*
	Each core has *cpus*, *package*, *numa_node*, and *l3*, the first CPU that shares the core's L3 cache.

*virtual*
	Whether the machine is known to be virtual.

*host_bridge_peers*
	How far Linux lets peer traffic go through the host bridges: "within-root" or
	"anywhere".

*drivers_known*
	Whether the source names drivers. If it does, a null *driver* means that the device has no driver.

*nvlinks_known*
	Whether the source describes NVLink. If it does, a GPU that lists no NVLink has none.

*peer_memory*
	How NICs can reach an NVIDIA GPU's memory: through a "module" such as nvidia-peermem, through
	the "dma-buf" support of NVIDIA's open kernel modules, or "none".

*huge_pages*
	The mode of transparent huge pages: "never", "madvise" or "always".

A *link* has its present speed in GT/s (*gts*) and *width*, their maxima *max_gts* and *max_width*, and
*bytes_per_second*.

# SEE ALSO

*gpu-topo*(1), *gputopo-fields*(7)
