gputopo-metrics(7)

# NAME

gputopo-metrics - what gpu-topo export prometheus writes

# DESCRIPTION

*gpu-topo export prometheus --output* _file_ writes these metrics for node-exporter's textfile collector.

Each name has the prefix gputopo\_. Names that end in \_total are counters, and the rest are gauges. An unknown
value or label is left out. Samples have no timestamps, because node-exporter would refuse them.

A device's metrics have the labels *device*, which is a GPU's id or a NIC's name, and *pci*, its address. Ids
shift when a GPU is lost, but addresses do not. A card with partitions, such as MIG instances, has its first
partition's id.

## The export and its findings

*build_info*
	Always 1, with the label *version* for gpu-topo's version.

*last_run_timestamp_seconds*
	When the file was written.

*findings*
	The number of findings of *gpu-topo doctor* for each *severity*, even if it is 0.

*finding*
	1 for each device that a finding names, with the labels *check* and *severity*.

*unchecked*
	1 for each *check* that lacked some of its data.

## The inventory

*cpus*, *gpus*
	The number of online CPUs, and of GPU cards.

*numa_node_memory_bytes*
	The memory of each *numa_node*.

*gpu_info*
	1 for each GPU or partition, with its *model*, *uuid*, *driver_version* and *numa_node*.

*gpu_memory_bytes*, *gpu_memory_used_bytes*, *gpu_processes*
	The memory of a GPU or partition, the memory in use on the whole card, and the card's number of
	processes.

*gpu_ecc_errors_total*
	ECC errors since the GPU's last reset. The label *kind* is corrected or uncorrected.

*nic_info*
	1 for each NIC, with its *model*, *link_layer* and *numa_node*.

## Jobs and pods

These metrics are not written with *--input*. Run the export as root on the host, so that it sees every
process. Metrics that start with job\_ have the GPU's labels, the *user*, and either the *slurm_job* or the
*pod* and its *namespace*.

*gpu_utilization_percent*
	The share of recent time in which a kernel ran on the GPU. A partition has no sample.

*job_processes*, *job_memory_used_bytes*
	How many processes the job has on the GPU, and how much GPU memory they use.

*job_marked_processes*
	How many of the job's processes have each *mark* of *gpu-topo ps*. The mark far-memory is left out,
	because checking for it stalls a large process.

## Links

*gpu_nvlinks*, *gpu_xgmi_peers*
	The number of a GPU's NVLinks in each *state* (up or down), and of the GPUs that it reaches over XGMI.

*nic_port_up*, *nic_port_bytes_per_second*
	Whether the NIC's best port is up, and that port's rate.

*pcie_link_lanes*, *pcie_link_max_lanes*
	The PCIe link's present width, and the greatest width that both its ends support.

*pcie_link_transfers_per_second*, *pcie_link_max_transfers_per_second*
	The link's present speed, which an idle GPU lowers, and the highest speed that both its ends support.

*pcie_errors_total*
	PCIe errors of each *kind* that the device itself has reported since the boot.

*measured_bytes_per_second*
	With *--measure*: the rate of copies *from* a GPU or the host *to* another.

# SEE ALSO

*gpu-topo*(1)
