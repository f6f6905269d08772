gputopo-fields(7)

# NAME

gputopo-fields - what libgputopo knows of an accelerator

# DESCRIPTION

*gpu-topo info* prints these fields for each accelerator. This page names them by their JSON keys.
In C, a field's name is *GPUTOPO\_FIELD\_* and the key in capitals, without "\_bytes".

A field comes from the first source that has it, in this order: sysfs and AMD's KFD, NVML, DRM, CUDA,
OpenCL. A driver is started only when it is needed. A recorded machine has only the fields in its file.

# IDENTITY

*name*, *vendor*, *uuid*
	A GPU's UUID has the form that CUDA_VISIBLE_DEVICES, or its vendor's equivalent, takes.

*driver*, *driver_version*
	The kernel driver and its version. For the CPU, the version is that of its OpenCL driver.

*architecture*, *compute_capability*
	The architecture, such as "Hopper", "gfx942" or "x86_64"; and NVIDIA's compute capability, such
	as "9.0".

*ptx_version*, *opencl_c_version*
	The newest PTX version that the driver compiles, and the device's OpenCL C version.

# INDICES

*nvml_index*
	The index in nvidia-smi. A MIG instance has its card's index.

*cuda_index*, *hip_index*
	The index in this process, after variables such as CUDA_VISIBLE_DEVICES; null if they hide the GPU.

*rocm_index*
	The index in KFD's order, which ROCR_VISIBLE_DEVICES uses. Read from hwloc XML, it is
	rocm-smi's index.

*opencl_platform*, *opencl_index*
	The indices in clinfo -l. If two platforms offer a card, the first is given.

*mig_gpu_instance*, *mig_compute_instance*
	The ids in nvidia-smi mig.

# MEMORY

*memory_bytes*, *memory_available_bytes*
	The total memory, as in nvidia-smi, and the memory that is free now. For the CPU, the free
	memory obeys the cgroup's limit, and neither field counts a NUMA node that is a GPU's own memory.
	For Intel's cards, the values come from DRM.

*local_memory_bytes*, *l2_cache_bytes*
	The shared or local memory of one block, and the L2 cache. For the CPU, both are for one core.

*max_allocation_bytes*
	OpenCL's largest buffer. CUDA has no such limit.

*working_set_bytes*
	The most memory that a program is advised to use: 90% of the total, or half with unified memory.

*unified_memory*
	Whether the device shares the host's memory.

*bar_bytes*
	The size of the PCIe window (BAR) through which the CPU and peers reach the device's memory.

# COMPUTE

*compute_units*, *clock_mhz*
	The number of multiprocessors, compute units or CPUs, and their highest clock rate.

*threads_per_block*, *work_item_dimensions*, *work_items_x*, *work_items_y*, *work_items_z*
	The limits of a block or work-group.

*warp_width*
	The number of threads in a warp; 1 for the CPU.

*float64*, *int64*
	Whether kernels can use these types.

*extensions*, *features*
	Space-separated lists of OpenCL extensions, and of flags such as "ecc". The
	CPU's features are the flags in _/proc/cpuinfo_.

# ACCESS

*usable*, *unusable_reason*
	Whether this process may use the device, and if not, why. The driver may be missing, a device file may
	be absent or forbidden, or a visibility variable of CUDA, ROCm or Level Zero may hide the device.

# SEE ALSO

*gpu-topo*(1), *gputopo-snapshot*(5), *libgputopo*(3)
