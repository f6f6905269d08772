gputopo-fields(7)

# NAME

gputopo-fields - what libgputopo knows of an accelerator

# DESCRIPTION

These are the keys in JSON. In C each is *GPUTOPO\_FIELD\_* and the key in capitals, without
"\_bytes". A field comes from the first of sysfs and KFD, NVML, DRM, CUDA and OpenCL that has
it, and a driver is started only then. A recording has what its source had.

# IDENTITY

*name*, *vendor*, *uuid*
	A GPU's UUID is in the form that its vendor's visibility variable takes.

*driver*, *driver_version*
	The kernel's driver. For the CPU, the version is its OpenCL driver's.

*architecture*, *compute_capability*
	Such as "Hopper", "gfx942" or "x86_64"; and for NVIDIA, "9.0".

*ptx_version*, *opencl_c_version*
	The newest PTX that the driver compiles, and the OpenCL C that the device reports.

# INDICES

*nvml_index*
	As in nvidia-smi. A MIG instance has its card's.

*cuda_index*, *hip_index*
	In this process, after its visibility variables; null if they hide it.

*rocm_index*
	In KFD's order, which ROCR_VISIBLE_DEVICES counts in. From hwloc XML it is
	rocm-smi's.

*opencl_platform*, *opencl_index*
	As in clinfo -l. If two platforms offer a card, the first.

*mig_gpu_instance*, *mig_compute_instance*
	As in nvidia-smi mig.

# MEMORY

*memory_bytes*, *memory_available_bytes*
	The total, as nvidia-smi has it, and what is free now. For the CPU the second obeys
	the cgroup, and neither counts a GPU's NUMA node. Intel's cards are asked through DRM.

*local_memory_bytes*, *l2_cache_bytes*
	Shared or local memory for one block, and the L2 cache. For the CPU, one core's.

*max_allocation_bytes*
	OpenCL's largest buffer. CUDA has no such limit.

*working_set_bytes*
	A recommendation: 90% of the memory, or half where it is unified.

*unified_memory*
	Whether it shares the host's memory.

*bar_bytes*
	The window through which the CPU and peers reach its memory.

# COMPUTE

*compute_units*, *clock_mhz*
	Multiprocessors, compute units or CPUs, and their highest clock.

*threads_per_block*, *work_item_dimensions*, *work_items_x*, *work_items_y*, *work_items_z*
	The limits of a block or work-group.

*warp_width*
	1 for the CPU.

*float64*, *int64*
	Whether kernels have these types.

*extensions*, *features*
	Words with spaces between them: OpenCL's extensions, and flags such as "ecc". The
	CPU's features are those in _/proc/cpuinfo_.

# ACCESS

*usable*, *unusable_reason*
	Whether this process may use it, and if not why: no driver, a device file that is
	absent or forbidden, or the visibility variables of CUDA, ROCm and Level Zero.

# SEE ALSO

*gpu-topo*(1), *gputopo-snapshot*(5), *libgputopo*(3)
