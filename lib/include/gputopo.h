/* SPDX-License-Identifier: MIT */
/*
 * gputopo-conventions(3): names, errors, ownership, threads and versions
 *
 * libgputopo finds a node's accelerators, and puts data next to them. Each section of gputopo.h is
 * also a manual page, which man(1) finds by the name of any of its functions.
 *
 * Names. A function is gputopo_SUBJECT_VERB; the context's own calls and the copies have no
 * subject. _new makes an object, _wrap makes one over something that stays the application's, and
 * _free ends either. What a _get function returns is borrowed from its object. Sizes and offsets
 * are in bytes, but shapes and boxes count elements.
 *
 * Errors. A function that returns int or int64_t gives a negative errno on failure, and leaves its
 * out-parameters alone; one that returns a pointer gives NULL, and a size 0.
 * gputopo_error_message() then names the cause and the fix. The library never exits or aborts. It
 * does not fall back in silence: GPUTOPO_STRICT turns a fallback into an error, and without it the
 * first is logged as a warning. A copy may be of 0 bytes, but an allocation or a view may not.
 *
 *   -EINVAL   a bad argument, setting or file
 *   -ERANGE   past the end of a buffer, region or file
 *   -ENOTSUP  valid, but not possible here
 *   -ENODEV   no such device, or no driver for it
 *   -ENOMEM   out of host or device memory
 *   -ENOSPC   over a budget of the regions, or the disk is full
 *   -EBUSY    a view is in the way, or the region has been used already
 *   -ENODATA  the answer is unknown
 *   -EIO      the driver or the disk failed
 *   -EBADMSG  a checkpoint is damaged
 *   -ECHILD   the handle was inherited through fork()
 *
 * Ownership. What a context owns may be freed early with its own function, or left to
 * gputopo_free(). Freeing NULL does nothing.
 *
 *   Type                          Owner     Ends with         Threads
 *   gputopo, the context          caller    _free             any
 *   config, monitor               caller    _free             one
 *   topology, binding: made       caller    _free             any
 *   topology, binding: from _get  context   the context       any
 *   node, core, pci, accel, nic   topology  the topology      any
 *   device                        context   the context       any
 *   queue, event, buffer, region  context   _free             any
 *   file, checkpoint              context   _free             any
 *   commit                        context   _free             one
 *   sleep_group                   caller    _free             any
 *   host memory                   context   _host_free        any
 *   view                          region    _view_release     any
 *
 * Threads. With "any", several may use the same object at once. With "one", it is not locked, so
 * they take turns. No object may be freed while another thread uses it.
 *
 * Growth. A program built against this header runs with any later libgputopo.so.0. A struct that is
 * passed with its size may gain fields at its end: the library fills what fits, and zeroes what it
 * does not know. The layouts of gputopo_place, gputopo_piece, gputopo_block, gputopo_file_range,
 * gputopo_file_block, gputopo_shape and gputopo_box are fixed. Enums may gain values, and functions
 * further errors, so expect ones that you do not know.
 */
#ifndef GPUTOPO_H
#define GPUTOPO_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct gputopo;
struct gputopo_accel;
struct gputopo_binding;
struct gputopo_buffer;
struct gputopo_checkpoint;
struct gputopo_commit;
struct gputopo_config;
struct gputopo_core;
struct gputopo_device;
struct gputopo_event;
struct gputopo_file;
struct gputopo_monitor;
struct gputopo_nic;
struct gputopo_node;
struct gputopo_pci;
struct gputopo_queue;
struct gputopo_region;
struct gputopo_group;
struct gputopo_sleep_group;
struct gputopo_topology;
struct gputopo_view;

/* Each function says which flags it takes, and refuses the others. */
enum gputopo_flag {
	GPUTOPO_STRICT = 1 << 0, /* fail rather than settle for the next best */
	GPUTOPO_READ = 1 << 1,
	GPUTOPO_WRITE = 1 << 2,
	GPUTOPO_NO_RUNTIMES = 1 << 3, /* never start CUDA or OpenCL; their fields stay unknown */
	GPUTOPO_OPENCL_DEVICES = 1 << 4, /* start OpenCL now, to list devices that only it knows */
	GPUTOPO_ZERO_COPY = 1 << 5,
	GPUTOPO_STAGED = 1 << 6, /* copy between buffers through host memory, whatever else works */
	GPUTOPO_MANAGED = 1 << 7,
	GPUTOPO_DISCARD = 1 << 8, /* with GPUTOPO_WRITE: what the range held is not needed */
	GPUTOPO_ASYNC = 1 << 9, /* a copy returns at once, and a thread of the library's does it */
	GPUTOPO_DURABLE = 1 << 10, /* a write is done only when it is on the disk */
	GPUTOPO_SHARED = 1 << 12, /* a child of fork() has the same pages */
	GPUTOPO_EXISTING = 1 << 13, /* a file that is not there is not created */
	GPUTOPO_NO_KERNELS = 1 << 14, /* a batch or block loads no kernel, and takes longer */
	GPUTOPO_ALL_CPUS = 1 << 15, /* with GPUTOPO_ASYNC: leave no CPU free for the caller */
	/* The rest are for a prefetch. */
	GPUTOPO_STRATEGY_SEQUENTIAL = 1 << 16,
	GPUTOPO_STRATEGY_RANDOM = 1 << 17,
	GPUTOPO_STRATEGY_ADAPTIVE = 1 << 18,
	GPUTOPO_PRIORITY_LOW = 1 << 19,
	GPUTOPO_PRIORITY_HIGH = 1 << 20,
	GPUTOPO_HINT_READ_ONCE = 1 << 21,
	GPUTOPO_HINT_READ_MOSTLY = 1 << 22,
	GPUTOPO_HINT_WRITE_MOSTLY = 1 << 23,
	GPUTOPO_TO_L2 = 1 << 24,
	GPUTOPO_TO_L1 = 1 << 25,

	GPUTOPO_PACKED = 1 << 26, /* a region keeps its chunks compressed, without loss */
	GPUTOPO_KEEP_COPY = 1 << 27 /* a sleep group that wakes keeps its saved copy */
};

/* The version of this header. */
#define GPUTOPO_VERSION_MAJOR 0
#define GPUTOPO_VERSION_MINOR 3
#define GPUTOPO_VERSION_PATCH 0

/* The version of the library that is running, as "MAJOR.MINOR.PATCH". */
const char *gputopo_version(void);

/* Why this thread's last failed call failed: one line, which the thread's next call may change. */
const char *gputopo_error_message(void);

/* For bindings in other languages: makes that this thread's message, and returns the code. */
int gputopo_error_set(int code, const char *message);

/*
 * gputopo-context(3): a context, and its settings
 *
 * A context holds the machine's topology and the settings, and owns what is made from it. A process
 * may have several.
 */

enum gputopo_log_level {
	GPUTOPO_LOG_NONE,
	GPUTOPO_LOG_WARNING, /* a fallback, or an error that there was no way to return */
	GPUTOPO_LOG_INFO
};

/* Called from any thread. It must not call the library. */
typedef void (*gputopo_log_fn)(void *data, enum gputopo_log_level level, const char *message);

/* A program's own settings, for gputopo_new(). At first there are none. */
int gputopo_config_new(struct gputopo_config **config);
void gputopo_config_free(struct gputopo_config *config);

/*
 * The keys are in gputopo-settings(7). They override the site's file, and GPUTOPO_CONFIG in the
 * environment overrides them. gputopo_new() checks them against each other.
 */
int gputopo_config_set(struct gputopo_config *config, const char *key, const char *value);

/* Replaces the default hook, which writes to stderr. NULL brings that back. */
int gputopo_config_set_log(struct gputopo_config *config, gputopo_log_fn hook, void *data);

/* Reads the topology and starts no driver. The config is copied, and may be NULL. */
int gputopo_new(const struct gputopo_config *config, struct gputopo **context);

/*
 * Waits for every queue, then frees all that the context owns. Views end, wrapped regions get back
 * what was written, and memory that is still pinned is unpinned. After fork() it does nothing.
 */
void gputopo_free(struct gputopo *context);

/* This machine's, unless the setting topology names another. */
const struct gputopo_topology *gputopo_get_topology(const struct gputopo *context);

/*
 * gputopo-topology(3): accelerators, NICs, the PCI tree, NUMA nodes and cores
 *
 * A topology is immutable once loaded. A string that is unknown is NULL, and a number -ENODATA. A
 * CPU list is in the kernel's form, "0-3,8".
 */

/*
 * Loads this machine if input is NULL, and starts no driver. Otherwise it loads hwloc XML, NCCL XML
 * or a folder that holds sys/, and takes nothing from this machine. hint is NULL, or NCCL XML to
 * lay over a virtual machine's flat tree. It takes GPUTOPO_NO_RUNTIMES or GPUTOPO_OPENCL_DEVICES.
 */
int gputopo_topology_load(const char *input, const char *hint, unsigned int flags,
			  struct gputopo_topology **topology);

/* Frees one that was loaded, and all that was borrowed from it. */
void gputopo_topology_free(struct gputopo_topology *topology);

/* Why each driver that was needed so far could not be used; NULL past the last. */
const char *gputopo_topology_get_problem(const struct gputopo_topology *topology, size_t index);

/* Its parts of each kind, counted from 0; NULL past the last. */
const struct gputopo_node *gputopo_topology_get_node(const struct gputopo_topology *topology,
						     size_t index);
const struct gputopo_core *gputopo_topology_get_core(const struct gputopo_topology *topology,
						     size_t index);
const struct gputopo_pci *gputopo_topology_get_pci(const struct gputopo_topology *topology,
						   size_t index);
const struct gputopo_accel *gputopo_topology_get_accel(const struct gputopo_topology *topology,
						       size_t index);
const struct gputopo_nic *gputopo_topology_get_nic(const struct gputopo_topology *topology,
						   size_t index);

/* Walks one kind (node, core, pci, accel or nic) with a pointer that the caller declares. */
#define gputopo_foreach(kind, topology, item) \
	for (size_t item##_index = 0;         \
	     ((item) = gputopo_topology_get_##kind((topology), item##_index)); item##_index++)

/* A NUMA node: the kernel's number for it, its CPUs, its socket, and all its memory. */
int gputopo_node_get_id(const struct gputopo_node *node);
const char *gputopo_node_get_cpus(const struct gputopo_node *node);
int gputopo_node_get_package(const struct gputopo_node *node);
int64_t gputopo_node_get_memory(const struct gputopo_node *node);

/* The firmware's figure, in which a node is 10 from itself. */
int gputopo_node_get_distance(const struct gputopo_node *node, const struct gputopo_node *to);

/* A physical core: its hardware threads, its socket and its node. */
const char *gputopo_core_get_cpus(const struct gputopo_core *core);
int gputopo_core_get_package(const struct gputopo_core *core);
int gputopo_core_get_numa_node(const struct gputopo_core *core);

enum gputopo_link_property {
	GPUTOPO_LINK_SPEED, /* megatransfers a second on each lane: 16000 for PCIe 4 */
	GPUTOPO_LINK_WIDTH,
	GPUTOPO_LINK_MAX_SPEED,
	GPUTOPO_LINK_MAX_WIDTH
};

/* A PCI function: an accelerator, a NIC, or a bridge above one. They come in address order. */
const char *gputopo_pci_get_address(const struct gputopo_pci *pci);

/* Its root bus, such as "0000:20", and the bridge above it, which is NULL at the top. */
const char *gputopo_pci_get_root(const struct gputopo_pci *pci);
const struct gputopo_pci *gputopo_pci_get_parent(const struct gputopo_pci *pci);

/* Its base class and subclass, such as 0x0302, its ids, and its product's name. */
int gputopo_pci_get_class(const struct gputopo_pci *pci);
int gputopo_pci_get_vendor_id(const struct gputopo_pci *pci);
int gputopo_pci_get_device_id(const struct gputopo_pci *pci);
const char *gputopo_pci_get_model(const struct gputopo_pci *pci);

/* The kernel's driver that is bound to it, its node, and its own link. */
const char *gputopo_pci_get_driver(const struct gputopo_pci *pci);
int gputopo_pci_get_numa_node(const struct gputopo_pci *pci);
int gputopo_pci_get_link(const struct gputopo_pci *pci, enum gputopo_link_property property);

enum gputopo_accel_type {
	GPUTOPO_ACCEL_CPU,
	GPUTOPO_ACCEL_GPU /* any accelerator card */
};

/*
 * An accelerator: "gpu0", "gpu1", ... in PCI order, then "cpu0", then those that only OpenCL knows.
 * A card that is partitioned is not one itself: each partition is, and they share its PCI function.
 */
const char *gputopo_accel_get_id(const struct gputopo_accel *accel);
int gputopo_accel_get_type(const struct gputopo_accel *accel);
const struct gputopo_pci *gputopo_accel_get_pci(const struct gputopo_accel *accel);

/* Counts from 0 on each card; -ENODATA for a whole card. */
int gputopo_accel_get_partition(const struct gputopo_accel *accel);

/* The slot's link, also where the card has bridges of its own in between. */
int gputopo_accel_get_link(const struct gputopo_accel *accel, enum gputopo_link_property property);

/* Its node, and the nearest CPUs, even if that node has none. */
int gputopo_accel_get_numa_node(const struct gputopo_accel *accel);
const char *gputopo_accel_get_cpus(const struct gputopo_accel *accel);

/* Its files under /dev; NULL past the last. */
const char *gputopo_accel_get_device_file(const struct gputopo_accel *accel, size_t index);

/* The NICs that share the shortest path to it; NULL past the last. */
const struct gputopo_nic *gputopo_accel_get_nic(const struct gputopo_accel *accel, size_t index);

/* A NIC: "nic0", "nic1", ... in PCI order. Its name is the RDMA device's, else the interface's. */
const char *gputopo_nic_get_id(const struct gputopo_nic *nic);
const char *gputopo_nic_get_name(const struct gputopo_nic *nic);
const struct gputopo_pci *gputopo_nic_get_pci(const struct gputopo_nic *nic);
int gputopo_nic_get_numa_node(const struct gputopo_nic *nic);

/*
 * gputopo-descriptor(3): what is known of an accelerator
 *
 * On this machine, asking for a field that sysfs lacks starts the first of NVML, CUDA and OpenCL
 * that has it. gputopo-fields(7) says what each means and who gives it.
 */

enum gputopo_field {
	/* Text */
	GPUTOPO_FIELD_NAME,
	GPUTOPO_FIELD_VENDOR,
	GPUTOPO_FIELD_UUID,
	GPUTOPO_FIELD_DRIVER,
	GPUTOPO_FIELD_DRIVER_VERSION,
	GPUTOPO_FIELD_ARCHITECTURE,
	GPUTOPO_FIELD_COMPUTE_CAPABILITY,
	GPUTOPO_FIELD_PTX_VERSION,
	GPUTOPO_FIELD_OPENCL_C_VERSION,
	/* Numbers: its index in each runtime */
	GPUTOPO_FIELD_NVML_INDEX,
	GPUTOPO_FIELD_CUDA_INDEX,
	GPUTOPO_FIELD_ROCM_INDEX,
	GPUTOPO_FIELD_HIP_INDEX,
	GPUTOPO_FIELD_OPENCL_PLATFORM,
	GPUTOPO_FIELD_OPENCL_INDEX,
	GPUTOPO_FIELD_MIG_GPU_INSTANCE,
	GPUTOPO_FIELD_MIG_COMPUTE_INSTANCE,
	/* Numbers: bytes */
	GPUTOPO_FIELD_MEMORY,
	GPUTOPO_FIELD_MEMORY_AVAILABLE, /* asked anew at each call */
	GPUTOPO_FIELD_LOCAL_MEMORY,
	GPUTOPO_FIELD_L2_CACHE,
	GPUTOPO_FIELD_MAX_ALLOCATION,
	GPUTOPO_FIELD_WORKING_SET,
	GPUTOPO_FIELD_BAR,
	/* Numbers */
	GPUTOPO_FIELD_UNIFIED_MEMORY, /* 0 or 1 */
	GPUTOPO_FIELD_COMPUTE_UNITS,
	GPUTOPO_FIELD_CLOCK_MHZ,
	GPUTOPO_FIELD_THREADS_PER_BLOCK,
	GPUTOPO_FIELD_WORK_ITEM_DIMENSIONS,
	GPUTOPO_FIELD_WORK_ITEMS_X,
	GPUTOPO_FIELD_WORK_ITEMS_Y,
	GPUTOPO_FIELD_WORK_ITEMS_Z,
	GPUTOPO_FIELD_WARP_WIDTH,
	GPUTOPO_FIELD_FLOAT64, /* 0 or 1 */
	GPUTOPO_FIELD_INT64, /* 0 or 1 */
	/* Text: words with spaces between them */
	GPUTOPO_FIELD_EXTENSIONS,
	GPUTOPO_FIELD_FEATURES,
	/* Whether this process may use it: 0 or 1, and as text why not */
	GPUTOPO_FIELD_USABLE,
	GPUTOPO_FIELD_UNUSABLE_REASON
	/* Later releases add fields here, of any type. */
};

/* Its key in JSON; NULL past the last field. */
const char *gputopo_field_name(enum gputopo_field field);

/* A field's value; -ENODATA or NULL if nothing gives it. A field of the other type is an error. */
int64_t gputopo_accel_get_number(const struct gputopo_accel *accel, enum gputopo_field field);
const char *gputopo_accel_get_text(const struct gputopo_accel *accel, enum gputopo_field field);

/* The key of a further capability, such as "cuda.async_engines"; NULL past the last. */
const char *gputopo_accel_get_capability(const struct gputopo_accel *accel, size_t index,
					 const char **value);

/*
 * gputopo-path(3): the way between two places
 *
 * gpu-topo(1) explains the labels, and how bandwidth and hops are counted.
 */

/* What PCIe traffic has to cross, shortest first. */
enum gputopo_pcie {
	GPUTOPO_PCIE_UNKNOWN,
	GPUTOPO_PCIE_SELF,
	GPUTOPO_PCIE_PIX, /* at most one switch */
	GPUTOPO_PCIE_PXB, /* several switches */
	GPUTOPO_PCIE_PHB, /* a host bridge */
	GPUTOPO_PCIE_NODE, /* two host bridges in one NUMA node */
	GPUTOPO_PCIE_SYS /* from one NUMA node to another */
};

enum gputopo_fabric { GPUTOPO_FABRIC_NONE, GPUTOPO_FABRIC_NVLINK, GPUTOPO_FABRIC_XGMI };
enum gputopo_acs { GPUTOPO_ACS_UNKNOWN, GPUTOPO_ACS_CLEAR, GPUTOPO_ACS_REDIRECT };

enum gputopo_peer {
	GPUTOPO_PEER_UNKNOWN,
	GPUTOPO_PEER_DIRECT,
	GPUTOPO_PEER_REDIRECTED, /* ACS sends it up to the host bridge and back */
	GPUTOPO_PEER_BLOCKED
};

struct gputopo_path {
	char label[16]; /* "NV12", "XGMI", "C2C", "PIX", ..., "X" to itself; empty if unknown */
	enum gputopo_pcie pcie;
	enum gputopo_fabric fabric; /* if there is one, the rest but for acs describes that */
	int links; /* bonded NVLinks or XGMI links */
	int hops;
	int64_t bytes_per_second; /* of the narrowest link, in one direction */
	enum gputopo_acs acs;
	enum gputopo_peer peer;
	const struct gputopo_pci *port; /* that redirects, or whose ACS is unknown; or NULL */
	const char *reason; /* why peer access is not direct; or NULL */
};

/*
 * Between two of "gpu0", "nic0", "node0" and their like. For an NVIDIA GPU on this machine it
 * starts NVML, unless the other end is a NIC. path_size is sizeof(*path).
 */
int gputopo_topology_get_path(const struct gputopo_topology *topology, const char *a, const char *b,
			      struct gputopo_path *path, size_t path_size);

/*
 * gputopo-monitor(3): devices that come and go
 *
 * A topology never changes: load a new one to see what a change did.
 */

enum gputopo_change_type {
	GPUTOPO_CHANGE_ADDED,
	GPUTOPO_CHANGE_REMOVED,
	GPUTOPO_CHANGE_BOUND, /* to a driver */
	GPUTOPO_CHANGE_UNBOUND,
	GPUTOPO_CHANGE_LOST /* changes came faster than they were read; the rest is empty */
};

enum gputopo_subject { GPUTOPO_SUBJECT_ACCEL, GPUTOPO_SUBJECT_NIC };

struct gputopo_change {
	enum gputopo_change_type type;
	enum gputopo_subject subject;
	char address[24];
};

/* Reports accelerators and NICs that come and go. It needs no udevd and no privilege. */
int gputopo_monitor_new(struct gputopo_monitor **monitor);
void gputopo_monitor_free(struct gputopo_monitor *monitor);

/* For poll(): readable when there may be a change. */
int gputopo_monitor_get_fd(const struct gputopo_monitor *monitor);

/* 1 with a change, and 0 if there is none; it never blocks. change_size is sizeof(*change). */
int gputopo_monitor_read(struct gputopo_monitor *monitor, struct gputopo_change *change,
			 size_t change_size);

/*
 * gputopo-device(3): an accelerator whose driver has been started
 *
 * Opening one twice gives the same device. On CUDA a device is the primary context, and every call
 * leaves the thread's current context as it was.
 */

/* The back ends in this build, such as "host", "cuda" and "opencl"; NULL past the last. */
const char *gputopo_backend_name(size_t index);

/*
 * The first GPU that this process can see, or the CPU on a machine without one. A GPU that is
 * there but cannot be used is an error, unless the setting backend=host asks for the CPU. With only
 * another vendor's display GPU, as on a laptop, it is the CPU and a warning.
 */
int gputopo_device_open_default(struct gputopo *context, struct gputopo_device **device);

/* An accelerator of this context's topology. */
int gputopo_device_open(struct gputopo *context, const struct gputopo_accel *accel,
			struct gputopo_device **device);

/*
 * By a runtime's own numbering: ("cuda", n) is the device of cudaSetDevice(n). OpenCL's are counted
 * through one platform after another, and each gets a cl_context of its own.
 */
int gputopo_device_open_index(struct gputopo *context, const char *backend, int index,
			      struct gputopo_device **device);

/* A cl_device_id inside the application's cl_context, which the library retains. */
int gputopo_device_open_opencl(struct gputopo *context, void *cl_context, void *cl_device_id,
			       struct gputopo_device **device);

/* The cl_context and cl_device_id to build programs for. */
int gputopo_device_get_opencl(struct gputopo_device *device, void **cl_context,
			      void **cl_device_id);

/* Such as "gpu0", and the back end through which it was opened, such as "cuda". */
const char *gputopo_device_get_id(const struct gputopo_device *device);
const char *gputopo_device_get_backend(const struct gputopo_device *device);

/* As gputopo_device_open_index() takes it: on CUDA, what to give to cudaSetDevice(). */
int gputopo_device_get_index(const struct gputopo_device *device);

/* NULL where a sandbox hides the card from sysfs. The device's id is then like "cuda0". */
const struct gputopo_accel *gputopo_device_get_accel(const struct gputopo_device *device);

/* Bytes of the device's memory that could be allocated now. For the CPU this obeys the cgroup. */
int gputopo_device_get_free_memory(struct gputopo_device *device, size_t *bytes);

/*
 * Blocks until all of a CUDA device's streams are done, also those that the library does not know,
 * as before freeing memory that was lent to another library. It does not wait for copies with
 * GPUTOPO_ASYNC. It gives -ENOTSUP on other back ends, and while one of the device's queues is
 * being captured into a graph.
 */
int gputopo_device_finish(struct gputopo_device *device);

enum gputopo_capability {
	GPUTOPO_CAN_FINISH, /* gputopo_device_finish() works */
	GPUTOPO_CAN_CAPTURE, /* a program may capture its streams into graphs */
};

/* Returns 1 if the device's back end has the capability, and 0 if not or if that is unknown. */
int gputopo_device_can(const struct gputopo_device *device, enum gputopo_capability capability);

/*
 * gputopo-binding(3): a rank's GPUs, cores, NUMA node and NICs
 *
 * A binding is what one of a node's ranks gets, by the rules in gpu-topo(1) and the settings. It is
 * immutable.
 */

/*
 * Binds this process as the rank that its launcher says it is, and opens its first GPU, or on a
 * machine without one the CPU; the setting backend=cuda makes that an error. With a NULL device,
 * nothing is opened.
 *
 * It moves every thread to the rank's cores, unless they have just those already. The calling
 * thread, and those that it starts later, prefer the rank's NUMA node. It never changes the
 * environment. Under gpu-topo run, and the second time, it moves nothing.
 *
 * With GPUTOPO_STRICT, it fails rather than warn of cores that are far from the GPU, of a bad entry
 * in a visibility variable, or of a memory policy that is refused.
 */
int gputopo_bind_rank(struct gputopo *context, unsigned int flags, struct gputopo_device **device);

/* What gputopo_bind_rank() gave this process; NULL before that. */
const struct gputopo_binding *gputopo_get_binding(const struct gputopo *context);

/*
 * What a rank would get if that many were started from this process, as a launcher needs to know.
 * It binds nothing. The caller frees it, before the context.
 */
int gputopo_binding_new(struct gputopo *context, int rank, int ranks,
			struct gputopo_binding **binding);
void gputopo_binding_free(struct gputopo_binding *binding);

/* Which rank it is for, and of how many. Both count on this node alone. */
int gputopo_binding_get_rank(const struct gputopo_binding *binding);
int gputopo_binding_get_ranks(const struct gputopo_binding *binding);

/* Its cores' hardware threads, as a CPU list; NULL if the topology has none of the job's. */
const char *gputopo_binding_get_cpus(const struct gputopo_binding *binding);

/* Its GPUs, its NICs and its nodes, counted from 0; NULL, or -ENODATA, past the last. */
const struct gputopo_accel *gputopo_binding_get_accel(const struct gputopo_binding *binding,
						      size_t index);
const struct gputopo_nic *gputopo_binding_get_nic(const struct gputopo_binding *binding,
						  size_t index);
int gputopo_binding_get_numa_node(const struct gputopo_binding *binding, size_t index);

/* The name of a variable that gpu-topo run would set; NULL past the last. */
const char *gputopo_binding_get_variable(const struct gputopo_binding *binding, size_t index,
					 const char **value);

/*
 * gputopo-queue(3): queues and events
 *
 * Queues run their work in order, and apart from the caller.
 *
 * While a CUDA stream is being captured into a graph, copies within its device or with
 * pinned memory are captured if they have no event, and buffers can be made. A call that needs more
 * fails with -ENOTSUP and leaves the capture intact. The library cannot see a graph's launches, so
 * free its memory only after the last.
 */

/*
 * A stream or command queue of the library's own. On CUDA it is not ordered with the default
 * stream, and on the CPU it is a thread. It takes no flags yet.
 */
int gputopo_queue_new(struct gputopo_device *device, unsigned int flags,
		      struct gputopo_queue **queue);

/*
 * Uses the application's CUstream or cudaStream_t, which must outlive the queue. NULL is the legacy
 * default stream. CU_STREAM_PER_THREAD is the calling thread's: other threads may only free that
 * queue, which then waits for the whole device.
 */
int gputopo_queue_wrap_cuda(struct gputopo_device *device, void *stream,
			    struct gputopo_queue **queue);

/* Uses the application's cl_command_queue, which the library retains. It must be in order. */
int gputopo_queue_wrap_opencl(struct gputopo_device *device, void *cl_command_queue,
			      struct gputopo_queue **queue);

/* Waits for the queue's work. While a view is held on it, fails with -EBUSY and frees nothing. */
int gputopo_queue_free(struct gputopo_queue *queue);

/* What to launch kernels on. Each fails with -ENOTSUP for another back end's queue. */
int gputopo_queue_get_cuda(const struct gputopo_queue *queue, void **stream);
int gputopo_queue_get_opencl(const struct gputopo_queue *queue, void **cl_command_queue);

/* Runs a function on the CPU in queue order. It must call neither the library nor a driver. */
int gputopo_queue_call(struct gputopo_queue *queue, void (*function)(void *data), void *data);

/* Blocks until the work queued so far is done. */
int gputopo_queue_finish(struct gputopo_queue *queue);

/* Makes an event that completes when the work queued so far is done. */
int gputopo_queue_record(struct gputopo_queue *queue, struct gputopo_event **event);

/*
 * Holds later work back until the event completes. It blocks for an event of another runtime or
 * OpenCL context, and for one that follows a copy with GPUTOPO_ASYNC.
 */
int gputopo_queue_wait_event(struct gputopo_queue *queue, struct gputopo_event *event);

/*
 * Uses the application's CUevent or cudaEvent_t of that device, which must outlive it. It stands
 * for the latest recording, whenever it is used.
 */
int gputopo_event_wrap_cuda(struct gputopo_device *device, void *cuda_event,
			    struct gputopo_event **event);

/* 1 if the event has completed, 0 if not yet. */
int gputopo_event_poll(struct gputopo_event *event);

/* Blocks until it has completed, and returns any failure of the work before it. */
int gputopo_event_wait(struct gputopo_event *event);

/*
 * Waits for at most that many seconds, from 0 to a million. 1 if it has completed, 0 if not yet. It
 * sleeps for a copy with GPUTOPO_ASYNC, and polls for any other event.
 */
int gputopo_event_wait_for(struct gputopo_event *event, double seconds);

/*
 * Gives the bytes of a copy with GPUTOPO_ASYNC that have arrived, and all its bytes. They need not
 * be the first ones. The count lags for pinned memory and between devices, and is the total once
 * the copy has succeeded. Any other event gives -ENOTSUP.
 */
int gputopo_event_get_progress(struct gputopo_event *event, size_t *done, size_t *total);

/*
 * Asks a copy with GPUTOPO_ASYNC to stop, and returns at once. Its memory is in use until the event
 * completes, which still follows the queue's earlier work. Unless it was too late, the copy fails
 * with -ECANCELED, as any copy fails: its destination is undefined, and the copies behind it do not
 * run. One that had not begun has touched nothing. Any other event gives -ENOTSUP.
 */
int gputopo_event_cancel(struct gputopo_event *event);

/* Each event is the caller's to free, which may be before it completes, or after its queue. */
void gputopo_event_free(struct gputopo_event *event);

/*
 * gputopo-memory(3): pinned host memory and buffers
 *
 * Memory comes from pools, uninitialised, and aligned as the setting and the device ask. With
 * GPUTOPO_STRICT, or the setting strict, you get the kind and the node that you asked for, or an
 * error that names the limit. Without it you get the next best, which is counted, and is a warning
 * the first time. More than the machine or the job's cgroup has left is always an error.
 *
 * Freeing does not wait. last_use is the queue that may still be using the memory, or NULL if none
 * is; nothing gets the memory again while that work could touch it. Memory that was freed already,
 * or is not the library's, is refused, and so is a last use in another context. What a pool does
 * not keep goes back to the driver on a thread of the library's, which a free gives up to 20 ms.
 *
 * A child of fork() does not have the library's host pages, but for those of gputopo_host_map().
 */

enum gputopo_memory_kind {
	GPUTOPO_KIND_PAGEABLE,
	GPUTOPO_KIND_PINNED,
	GPUTOPO_KIND_WRITE_COMBINED, /* pinned, for the CPU to write and the device to read */
	GPUTOPO_KIND_ZERO_COPY, /* a buffer that is pinned host memory */
	GPUTOPO_KIND_DEVICE,
	GPUTOPO_KIND_CPU_VISIBLE /* for a limit only: device memory that fits in the BAR */
};

/* In place of a NUMA node's id. */
#define GPUTOPO_NODE_NEAR (-1) /* the device's */
#define GPUTOPO_NODE_INTERLEAVED (-2) /* page by page over all that the job may use */

/* Pinned host memory near the device. It takes GPUTOPO_STRICT. */
int gputopo_host_alloc(struct gputopo_device *device, size_t size, unsigned int flags,
		       void **pointer);

/* The same for GPUTOPO_KIND_PINNED or GPUTOPO_KIND_WRITE_COMBINED, on any node. */
int gputopo_host_alloc_on(struct gputopo_device *device, enum gputopo_memory_kind kind, int node,
			  size_t size, unsigned int flags, void **pointer);

/* With the device that it was allocated for. last_use may be any device's queue. */
int gputopo_host_free(struct gputopo_device *device, void *pointer, struct gputopo_queue *last_use);

/* The same with several last uses. Any of them may be NULL. */
int gputopo_host_free_after(struct gputopo_device *device, void *pointer,
			    struct gputopo_queue *const *last_uses, size_t count);

/*
 * Pins the application's own memory where it lies. It takes GPUTOPO_STRICT; without that, memory
 * that stays pageable is no error. Unpin it, by the same pointer, before it is freed. Read-only
 * memory, such as a mapped file, is pinned for uploads; OpenCL cannot do that. Under confidential
 * computing no such memory can be pinned, which with GPUTOPO_STRICT is -ENOTSUP.
 */
int gputopo_host_pin(struct gputopo_device *device, void *pointer, size_t size, unsigned int flags);

/* Undoes that, after waiting for last_use. */
int gputopo_host_unpin(struct gputopo_device *device, void *pointer,
		       struct gputopo_queue *last_use);

/*
 * Zeroed host pages near the device, made as pinned ones are but not pinned, for a caller that
 * registers them itself. They are the caller's, in no pool, and outlive the context. It takes
 * GPUTOPO_STRICT, and GPUTOPO_SHARED, which is slower before Linux 6.1.
 */
int gputopo_host_map(struct gputopo_device *device, size_t size, unsigned int flags,
		     void **pointer);

/*
 * Gives them back to the system at once. The size is the one that was asked for. Unpin them first.
 */
int gputopo_host_unmap(void *pointer, size_t size);

enum gputopo_placement {
	GPUTOPO_PLACEMENT_UNKNOWN, /* the device has no known node, or pages cannot be located */
	GPUTOPO_PLACEMENT_NEAR, /* every page is where it was asked for, or else on the device's
				   node */
	GPUTOPO_PLACEMENT_FAR /* some are not */
};

struct gputopo_pointer_info {
	enum gputopo_memory_kind kind; /* for this device */
	int is_ours; /* the library allocated or pinned it */
	void *base; /* of the allocation if it is ours, and else the pointer */
	size_t size; /* from there; 0 if it is not known */
	int numa_node; /* where its pages are now: one node, GPUTOPO_NODE_INTERLEAVED for several,
			  or -ENODATA */
	enum gputopo_placement placement;
};

/* What any pointer is, and where. info_size is sizeof(*info). */
int gputopo_pointer_get_info(struct gputopo_device *device, const void *pointer,
			     struct gputopo_pointer_info *info, size_t info_size);

/*
 * A buffer for the queue's later work; order any other queue after that one. It takes
 * GPUTOPO_STRICT, and GPUTOPO_ZERO_COPY for host memory that the device uses in place, which the
 * CPU may touch at once. Where the device's memory is the host's, every buffer is zero-copy, but
 * without the flag the CPU must wait for the queue's earlier work.
 */
int gputopo_buffer_new(struct gputopo_queue *queue, size_t size, unsigned int flags,
		       struct gputopo_buffer **buffer);

/*
 * Uses the application's device pointer or cl_mem, which must outlive the buffer. Memory that the
 * application mapped itself, or took from a CUDA memory pool, is reached by a peer only if the
 * application gave that peer access. Otherwise the peer's copies into it are staged.
 */
int gputopo_buffer_wrap(struct gputopo_device *device, void *pointer, size_t size,
			struct gputopo_buffer **buffer);

/* Gives it back to its pool. Of a wrapped one, only the handle goes. */
int gputopo_buffer_free(struct gputopo_buffer *buffer, struct gputopo_queue *last_use);

/* The same with several last uses. Any of them may be NULL. */
int gputopo_buffer_free_after(struct gputopo_buffer *buffer, struct gputopo_queue *const *last_uses,
			      size_t count);

/*
 * The same by the address that gputopo_buffer_get_pointer() gave, as another library's allocator
 * hook needs. It does not find wrapped buffers, and on OpenCL fails with -ENOTSUP.
 */
int gputopo_buffer_free_at(struct gputopo_device *device, void *pointer,
			   struct gputopo_queue *const *last_uses, size_t count);

/* For a kernel: an address, or on OpenCL a cl_mem. Only making that can fail. */
void *gputopo_buffer_get_pointer(struct gputopo_buffer *buffer);

/* For the CPU: NULL unless it is zero-copy. */
void *gputopo_buffer_get_host_pointer(const struct gputopo_buffer *buffer);

/* The kind that it got, which after a fallback is not the one asked for, and its size. */
int gputopo_buffer_get_kind(const struct gputopo_buffer *buffer);
size_t gputopo_buffer_get_size(const struct gputopo_buffer *buffer);

/*
 * gputopo-pool(3): limits, and the pools that memory comes from
 *
 * A device has a pool for each kind, and for each node of the host's kinds. These take the kind and
 * the node; for a buffer's kinds, GPUTOPO_NODE_NEAR.
 */

/* What stops a larger request. */
enum gputopo_bound {
	GPUTOPO_BOUND_MACHINE,
	GPUTOPO_BOUND_NODE,
	GPUTOPO_BOUND_CGROUP,
	GPUTOPO_BOUND_CAP, /* the setting pinned-max */
	GPUTOPO_BOUND_DEVICE,
	GPUTOPO_BOUND_BAR,
	GPUTOPO_BOUND_SETTING, /* one that turns the kind off */
	GPUTOPO_BOUND_UNSUPPORTED /* the runtime has no such kind */
};

struct gputopo_limit {
	size_t available; /* with what the pools hold idle */
	size_t largest; /* single piece */
	enum gputopo_bound bound;
};

/* What a strict request could have now. limit_size is sizeof(*limit). */
int gputopo_device_get_limit(struct gputopo_device *device, enum gputopo_memory_kind kind, int node,
			     struct gputopo_limit *limit, size_t limit_size);

/* Has the pool hold that much idle, in one piece, or fails. It must be within pool-max. */
int gputopo_pool_reserve(struct gputopo_device *device, enum gputopo_memory_kind kind, int node,
			 size_t size);

/* Gives back what all the device's pools hold idle, after waiting for its last uses. */
int gputopo_pool_trim(struct gputopo_device *device);

struct gputopo_pool_stats {
	uint64_t bytes_allocated; /* and not yet freed, as they were asked for */
	uint64_t bytes_held;
	uint64_t bytes_idle; /* held in pieces of which nothing is in use */
	uint64_t fallbacks;
	double utilisation; /* allocated over held */
	double fragmentation; /* the share of free bytes that are not in the largest free piece */
	/* These are 0 unless the setting statistics or report is on. */
	uint64_t peak_allocated;
	uint64_t peak_held;
	uint64_t hits;
	uint64_t misses; /* that needed new memory */
};

/* What one pool holds now. stats_size is sizeof(*stats). */
int gputopo_pool_get_stats(struct gputopo_device *device, enum gputopo_memory_kind kind, int node,
			   struct gputopo_pool_stats *stats, size_t stats_size);

/*
 * gputopo-copy(3): copies between any two places, by the best route that works
 *
 * Copies are in queue order. The queue may be any device's. event may be NULL.
 *
 * A copy is asynchronous: leave its source unchanged, and its destination alone, until the queue
 * or the event has completed. A failure on the way is returned by whichever waits for that. But in
 * these cases the call waits for the queue, and the copy is done when it returns:
 *
 *   - It is contiguous and smaller than the setting async-threshold, and the queue is idle. That
 *     covers gputopo_copy(), gputopo_upload() and gputopo_download(), and no batch or block.
 *   - Some of its host memory is not pinned for the buffer's runtime.
 *   - The queue and the buffers are not all of one runtime, or one OpenCL context.
 *
 * With GPUTOPO_ASYNC, which every copy takes, the call returns at once in those cases too. The copy
 * begins after the queue's earlier work, and the library's later calls on that queue follow it,
 * blocking if they must. Your own kernels on the stream do not: first give its event to
 * gputopo_queue_wait_event(). If it fails, the copies that are queued behind it do not run. The
 * failure is returned by its event and theirs, or else by the queue's next blocking copy or finish.
 * Finish the queue before the process exits: an exit gives such copies only two seconds. Its event
 * tells its progress, and can cancel it. Its threads leave one CPU to the caller; a caller that
 * only waits adds GPUTOPO_ALL_CPUS.
 *
 * OpenCL cannot be asked whether a queue is idle, so there a small copy waits for a busy queue too.
 * It also waits while your own kernels fill the device, so use GPUTOPO_ASYNC if those kernels wait
 * for the host. Once your program has wrapped a queue or an event, asked for a queue's stream, or
 * used gputopo_queue_call(), a queue may be waiting for your own code. A small copy may then stop
 * waiting for an OpenCL queue after 20 ms, even for an idle one on a loaded machine, so wait for
 * the queue or the event yourself.
 *
 * The first copy between two devices proves their link with real data, and the first batch on a
 * device loads a kernel; both may wait for those devices. After an error nothing is in flight, and
 * the destination is undefined. Source and destination must not overlap.
 *
 * GPUTOPO_STRICT refuses with -ENOTSUP what cannot go direct: pageable memory, a relayed or staged
 * route, or a batch that would go piece by piece. The setting strict refuses only the last two.
 */

struct gputopo_place {
	struct gputopo_buffer *buffer; /* or NULL */
	void *host; /* if there is no buffer */
	size_t offset; /* into either */
};

/* A place in a buffer, and one in any host memory. */
struct gputopo_place gputopo_place_in(struct gputopo_buffer *buffer, size_t offset);
struct gputopo_place gputopo_place_at(const void *host);

/* One contiguous copy. It takes GPUTOPO_STRICT or GPUTOPO_STAGED. */
int gputopo_copy(struct gputopo_queue *queue, struct gputopo_place to, struct gputopo_place from,
		 size_t size, unsigned int flags, struct gputopo_event **event);

/* The same, from host memory to a buffer and back. */
int gputopo_upload(struct gputopo_queue *queue, struct gputopo_buffer *to, size_t offset,
		   const void *from, size_t size, unsigned int flags, struct gputopo_event **event);
int gputopo_download(struct gputopo_queue *queue, void *to, struct gputopo_buffer *from,
		     size_t offset, size_t size, unsigned int flags, struct gputopo_event **event);

struct gputopo_digest {
	uint64_t words[4];
	uint64_t is_zero; /* 1 if every byte of the block is 0, and else 0 */
};

/*
 * Hashes a range of a buffer on its device, in queue order, and copies a digest for each block to
 * the place. The last block may be short, and a block_size of 0 means one for the whole range. The
 * range's address and block_size are multiples of 16. Equal blocks have equal digests on every
 * device and in every process. The hash detects accidents, but is not cryptographic. It takes no
 * flags, and fails with -ENOTSUP on OpenCL and where the driver cannot compile kernels.
 */
int gputopo_buffer_hash(struct gputopo_buffer *buffer, struct gputopo_queue *queue, size_t offset,
			size_t length, size_t block_size, struct gputopo_place digests,
			unsigned int flags, struct gputopo_event **event);

struct gputopo_piece {
	struct gputopo_place to, from;
	size_t size;
};

/*
 * A batch: many copies as one operation, at any alignment, and in no order among themselves. On
 * CUDA that is a kernel for each few thousand. OpenCL takes them one by one, as a fallback. Bounds
 * are checked before anything moves, and the descriptions may be reused on return. With megabytes
 * of them still queued, the call waits for the oldest. It takes GPUTOPO_STRICT.
 */
int gputopo_copy_pieces(struct gputopo_queue *queue, const struct gputopo_piece *pieces,
			size_t count, unsigned int flags, struct gputopo_event **event);

/* In bytes from one row, or plane, to the next. With one plane, its stride does not matter. */
struct gputopo_block {
	size_t width, rows, planes;
	size_t to_row_stride, to_plane_stride;
	size_t from_row_stride, from_plane_stride;
};

/*
 * The same for the rows of a 2-D or 3-D block, such as a halo. OpenCL takes a block whole. Both
 * take GPUTOPO_NO_KERNELS, for a caller that must not wait for the device while a kernel is loaded.
 */
int gputopo_copy_block(struct gputopo_queue *queue, struct gputopo_place to,
		       struct gputopo_place from, const struct gputopo_block *block,
		       unsigned int flags, struct gputopo_event **event);

struct gputopo_explanation {
	char stages[64]; /* in order, such as "CPU copy, DMA" */
	char reason[256]; /* why it went that way */
	size_t threads; /* that were planned, with the one that leads */
	size_t piece_size; /* the most that goes through the stages at a time; 0 if it was not cut
			    */
};

/*
 * Says how the latest copy that has begun on the queue went, of any kind, and why. A batch whose
 * pieces went in several ways gives the last. The words are for people, and may change. -ENODATA if
 * there has been none. explanation_size is sizeof(*explanation).
 */
int gputopo_queue_explain(struct gputopo_queue *queue, struct gputopo_explanation *explanation,
			  size_t explanation_size);

enum gputopo_route_kind {
	GPUTOPO_ROUTE_DIRECT, /* inside a device, or over NVLink, XGMI or PCIe */
	GPUTOPO_ROUTE_RELAYED, /* through a GPU that has a fast link to each */
	GPUTOPO_ROUTE_STAGED /* through pinned host memory */
};

struct gputopo_route {
	enum gputopo_route_kind kind;
	const struct gputopo_accel *via; /* that relays; or NULL */
	int numa_node; /* that stages; or -ENODATA */
	int64_t bytes_per_second; /* expected; or -ENODATA */
	char reason[256]; /* why it is not direct; or empty */
};

/* The route of a copy of that size, which is proved first. route_size is sizeof(*route). */
int gputopo_device_get_route(struct gputopo_device *from, struct gputopo_device *to, size_t size,
			     struct gputopo_route *route, size_t route_size);

/* Of the copies from a device to other devices, by route, and of its batches. Always counted. */
struct gputopo_copy_stats {
	uint64_t bytes_direct;
	uint64_t bytes_relayed;
	uint64_t bytes_staged;
	uint64_t peers_refused; /* by the driver */
	uint64_t peers_corrupt; /* whose proof gave wrong data, or none */
	uint64_t batch_fallbacks;
};

/* The counts since the device was opened. stats_size is sizeof(*stats). */
int gputopo_device_get_copy_stats(struct gputopo_device *device, struct gputopo_copy_stats *stats,
				  size_t stats_size);

/*
 * gputopo-file(3): reading and writing files
 *
 * These are copies, and the rules of gputopo-copy(3) hold: each waits for the queue and is done
 * when it returns, unless it has GPUTOPO_ASYNC. Offsets, sizes and addresses need no alignment.
 *
 * Pages that are in the page cache come from there. Cold ones are read around it, with O_DIRECT, so
 * that a large file pushes nothing out. Where the file system refuses that, they go through the
 * cache as a fallback, which GPUTOPO_STRICT makes an error. A file on a network file system, on
 * FUSE or on ZFS is always read through the cache, so that a node fetches it once for all its
 * ranks. If such a file is open for reading, it is written through the cache too.
 *
 * A failure of the kernel's has the kernel's code, such as -ENOENT, -ENOSPC or -EIO, and is never a
 * signal. A file that is too short gives -ERANGE.
 */

/*
 * Opens a regular file or a block device for GPUTOPO_READ, GPUTOPO_WRITE or both. With
 * GPUTOPO_WRITE it is created if need be, unless GPUTOPO_EXISTING is given, and GPUTOPO_DISCARD
 * empties it.
 */
int gputopo_file_open(struct gputopo *context, const char *path, unsigned int flags,
		      struct gputopo_file **file);

/* The same from the application's descriptor, which is left as it is and may be closed at once. */
int gputopo_file_wrap(struct gputopo *context, int fd, struct gputopo_file **file);

/*
 * Closes it, once the copies that were asked for are done; it does not wait for those. As any
 * close() does, that drops the process's fcntl() locks on the file.
 */
void gputopo_file_free(struct gputopo_file *file);

/*
 * The same, and returns a failure to write back any of the writes that are done. NFS reports a full
 * quota only then, unless the write was durable.
 */
int gputopo_file_close(struct gputopo_file *file);

/* As it is now. */
int64_t gputopo_file_get_size(const struct gputopo_file *file);

struct gputopo_file_range {
	struct gputopo_place memory; /* in a buffer of any device, or on the host */
	uint64_t offset; /* in the file */
	size_t size;
};

/*
 * Reads the ranges, in no order among themselves; those that follow each other in the file are best
 * given in that order. The array may be reused on return. It takes GPUTOPO_STRICT.
 */
int gputopo_file_read(struct gputopo_file *file, struct gputopo_queue *queue,
		      const struct gputopo_file_range *ranges, size_t count, unsigned int flags,
		      struct gputopo_event **event);

/* Rows of a file, such as some columns of a matrix. The strides are in bytes, and may be any. */
struct gputopo_file_block {
	struct gputopo_place memory; /* which gets the rows side by side, plane after plane */
	uint64_t offset; /* of the first row in the file */
	size_t width, rows, planes;
	uint64_t row_stride, plane_stride;
};

/*
 * The same for blocks. One whose rows follow each other in the file is read as a range is. The
 * others go through the page cache even if they are cold, since other ranks want the rest of their
 * pages. It may open the file again, and closing that drops the process's fcntl() locks on it.
 */
int gputopo_file_gather(struct gputopo_file *file, struct gputopo_queue *queue,
			const struct gputopo_file_block *blocks, size_t count, unsigned int flags,
			struct gputopo_event **event);

/*
 * Writes ranges, into the page cache. With GPUTOPO_DURABLE they go around it, and it is done only
 * when all that was ever written to the file is on the disk, with the name of a file that
 * gputopo_file_open() created. The file grows as needed.
 */
int gputopo_file_write(struct gputopo_file *file, struct gputopo_queue *queue,
		       const struct gputopo_file_range *ranges, size_t count, unsigned int flags,
		       struct gputopo_event **event);

/*
 * The same from another file, or from elsewhere in this one. Even a durable write goes through the
 * cache if the offsets do not differ by a multiple of 4096.
 */
int gputopo_file_copy(struct gputopo_queue *queue, struct gputopo_file *to, uint64_t to_offset,
		      struct gputopo_file *from, uint64_t from_offset, size_t size,
		      unsigned int flags, struct gputopo_event **event);

/* Bytes, by the way that they took. */
struct gputopo_file_stats {
	uint64_t read_cached; /* copied out of the page cache */
	uint64_t read_in_place; /* fetched from there by the device itself */
	uint64_t read_direct; /* around it */
	uint64_t written_cached;
	uint64_t written_direct;
	uint64_t fallback; /* read or written through it, because O_DIRECT was refused */
};

/* The counts since it was opened. stats_size is sizeof(*stats). */
int gputopo_file_get_stats(const struct gputopo_file *file, struct gputopo_file_stats *stats,
			   size_t stats_size);

/*
 * gputopo-commit(3): replacing one file or many as a whole
 *
 * A commit writes its files in the hidden folder ".NAME.gputopo" beside its path. When it finishes,
 * all but the last file move to names that must be new, and then the last replaces whatever has its
 * name. So the last is the one that readers start from, such as an index of the others. If the
 * commit fails or its process is killed before that, the old files stay as they were. The next
 * commit to the path removes what a killed one left.
 *
 * A new file gets the owner, group, mode and ACL of the file that has its name, or else of the
 * path, or else of the first file that is to be removed, as far as the caller's rights and the
 * mount allow. A read-only file is replaced by a read-only one. Other hard links to the old file
 * keep its bytes.
 *
 * If the path is a symbolic link, the file of that name goes where the link points. But a link to a
 * cache's blob, which is a file in a folder "blobs" or one that is named after a hash, is replaced
 * itself. So is a link of any other name.
 *
 * On a mount that cannot rename, the last file is removed and made again, with a warning. A reader
 * may then find it missing or too short, and so it stays if the process is killed just then. The
 * whole new file is then kept in the hidden folder, until another commit has finished.
 */

/*
 * Starts a commit to the path, which need not exist. It fails with -EBUSY while another runs, in
 * any process. With GPUTOPO_DURABLE, a finished commit is on the disk, and a loss of power at any
 * moment leaves the old files or the new.
 */
int gputopo_commit_begin(struct gputopo *context, const char *path, unsigned int flags,
			 struct gputopo_commit **commit);

/*
 * Makes an empty file, open for writing, that is to have this name in the path's folder. NULL is
 * the path's own name. The caller frees the file; the commit closes those that are freed as it goes
 * on.
 */
int gputopo_commit_add(struct gputopo_commit *commit, const char *name, struct gputopo_file **file);

/*
 * Names a file of the path's folder that goes once the new ones are in place, in the order of these
 * calls. A name that is missing then, or that the commit adds, is passed over. Call it before
 * adding.
 */
int gputopo_commit_remove(struct gputopo_commit *commit, const char *name);

/*
 * Closes the files and puts them in place. All writes to them must have been waited for, and must
 * have succeeded. It fails with -EEXIST if a file other than the last finds its name taken. A
 * failure after the new files are in place says so. Whatever it returns, the commit has ended.
 */
int gputopo_commit_finish(struct gputopo_commit *commit);

/* If the commit has not been finished, this discards its files. */
void gputopo_commit_free(struct gputopo_commit *commit);

/*
 * gputopo-region(3): data that may be larger than a device
 *
 * A region belongs to the context, and any of its devices may use it. It lives in host memory or
 * in a file, and comes to each device in chunks as that needs it, or ahead of time once the order
 * of the accesses has been learnt. gputopo-array(3) gives it a shape and tiles, and
 * gputopo-storage(3) has files and checkpoints.
 */

/*
 * The device memory that all its regions share; by default half of what is free at first use. They
 * also give way to a buffer that would not fit. A smaller budget evicts at once, and fails with
 * -ENOSPC if views hold more.
 */
int gputopo_device_set_budget(struct gputopo_device *device, size_t bytes);
int gputopo_device_get_budget(struct gputopo_device *device, size_t *bytes);

/*
 * A zeroed region. When a device first uses a chunk, its pages move to that device's node and are
 * pinned. With GPUTOPO_STRICT, an acquire for which that cannot be done fails.
 *
 * With GPUTOPO_PACKED, which gputopo_region_wrap() and gputopo_region_open() take too, a chunk is
 * packed when a device first reads it. It then crosses the link packed, and stays so on the device
 * until it is written. Views have the plain bytes, but a device's view for reading a range may be a
 * copy, which does not show later writes. Unless it has a shape, a region from this call takes host
 * memory only as it is written, and gives back the plain pages of a chunk that is packed, as
 * gputopo_region_flush() does for all. A device that cannot unpack says so and gets plain chunks,
 * or with GPUTOPO_STRICT fails with -ENOTSUP.
 */
int gputopo_region_new(struct gputopo *context, size_t size, unsigned int flags,
		       struct gputopo_region **region);

/*
 * A region over the application's memory, such as a mapped file, which is neither moved nor pinned.
 * Until the region is freed, touch it only through host views. It is read-only without
 * GPUTOPO_WRITE.
 *
 * With GPUTOPO_MANAGED it is CUDA's managed memory, and may be used freely. A view is then the
 * memory itself, there is no budget, and the library calls the driver's prefetch and advice.
 */
int gputopo_region_wrap(struct gputopo *context, void *memory, size_t size, unsigned int flags,
			struct gputopo_region **region);

/*
 * Waits for the work on its views and for its checkpoint, and flushes it. While a view is held, it
 * fails with -EBUSY. After any failure nothing is freed or lost.
 */
int gputopo_region_free(struct gputopo_region *region);

/*
 * In place of the setting region-chunk, before the region's first use: a power of two from 64K to
 * 1G. For pieces of any other size, give the region a shape. A file that would have over 1048576
 * chunks gets larger ones.
 */
int gputopo_region_set_chunk_size(struct gputopo_region *region, size_t size);

/* In place of the first device's node, before any device's use. */
int gputopo_region_set_numa_node(struct gputopo_region *region, int node);

/* Its size, and that of its chunks, which is settled at its first use. */
size_t gputopo_region_get_size(const struct gputopo_region *region);
size_t gputopo_region_get_chunk_size(const struct gputopo_region *region);

/*
 * Gives a contiguous view of a range, for GPUTOPO_READ, GPUTOPO_WRITE or both. It holds all that
 * was written through views released before, and stays put until it is released. With GPUTOPO_WRITE
 * and GPUTOPO_DISCARD, the range is not fetched: it holds nothing, and every byte must be written.
 *
 * With a queue, the view is device memory for that queue's later work. The call blocks only to make
 * room, for another side's work on the same chunks, and for a copy that is not from pinned memory.
 * It fails with -ENOSPC if the chunks held at once would exceed the budget. With NULL, the view is
 * host memory, ready when the call returns.
 *
 * Two devices, or one and the host, may hold the same chunk only if both just read it; otherwise
 * the second to ask gets -EBUSY. Views that overlap on one side are the same memory, except on
 * OpenCL: there a view across chunks is a copy, which counts against the budget and is put back on
 * release. So is a host view across the chunks of a file, and such a view on a CUDA device without
 * the virtual memory calls, as some vGPUs are. If two views would write the same byte and one is a
 * copy, the second gets -EBUSY. In a region with a shape, the range is taken as the least box of
 * whole rows or planes around it, by the rules of gputopo-array(3).
 */
int gputopo_region_acquire(struct gputopo_region *region, struct gputopo_queue *queue,
			   size_t offset, size_t length, unsigned int flags,
			   struct gputopo_view **view);

/*
 * Ends a view. Call it once the work on the view is queued; it does not wait for that, unless it
 * has to put a copy back into host memory that is not pinned, or a file. No budget can make it
 * fail. On failure the view stays held, and the call can be repeated.
 */
int gputopo_view_release(struct gputopo_view *view);

/*
 * Ends a view as gputopo_view_release() does, but leaves its memory there to be read, for languages
 * whose arrays may outlive a view. That memory keeps what it held, or shows later values of the
 * same elements. It must not be written. A second call does nothing.
 *
 * A retired view is in no call's way and counts against no budget. Its region and its queue may be
 * freed before it, but not its context. A later gputopo_view_release() gives its memory up, after
 * the queue's work so far. That waits for the queue only if the view's chunks have been evicted.
 */
int gputopo_view_retire(struct gputopo_view *view);

/* An address; or for an OpenCL queue a cl_mem, in which the view starts at the offset. */
void *gputopo_view_get_pointer(const struct gputopo_view *view);
size_t gputopo_view_get_offset(const struct gputopo_view *view);

/*
 * The region's fixed address on the device. From now until the region is freed, a view of a range
 * there is at this address plus its offset. The memory is there only while a view is held. It fails
 * with -ENOTSUP for a region with a shape, on OpenCL, and without the virtual memory calls.
 */
int gputopo_region_get_address(struct gputopo_region *region, struct gputopo_device *device,
			       void **address);

/*
 * A group of regions has budgets of its own, beside those that the context's other regions share.
 * They have the same defaults. A group that is freed lasts until its last region is.
 */
int gputopo_group_new(struct gputopo *context, struct gputopo_group **group);
void gputopo_group_free(struct gputopo_group *group);

/* Puts a region into a group, before the region's first use. */
int gputopo_region_set_group(struct gputopo_region *region, struct gputopo_group *group);

/* As gputopo_device_set_budget(), or with NULL as gputopo_set_host_budget(), for the group. */
int gputopo_group_set_budget(struct gputopo_group *group, struct gputopo_device *device,
			     size_t bytes);
int gputopo_group_get_budget(struct gputopo_group *group, struct gputopo_device *device,
			     size_t *bytes);

/*
 * For a loop over the group's regions, such as a model's weights. The device keeps the most used
 * chunks, spread evenly over the regions, and the others stream past them through a window of at
 * most half the budget. So the link has work all the while that the device computes. The window
 * holds a few views of typical_view bytes, which may be 0, and grows if a view needs more.
 *
 * The call starts to fetch the kept chunks. The choice then follows their use and the budget. If
 * they are packed, a smaller budget gives all their memory back, and those that stay come again.
 */
int gputopo_group_keep_resident(struct gputopo_group *group, struct gputopo_device *device,
				size_t typical_view);

/* 1 if the view is a copy of its part of the region, and 0 if it is that part itself. */
int gputopo_view_is_copy(const struct gputopo_view *view);

/*
 * These two copy a range out of a region and into it. The other end is host memory, or a buffer of
 * any device. Only those bytes move: they are read from the nearest place that has them, and
 * written to each place that must.
 *
 * The copy follows the queue's earlier work, and the work of released views on the same bytes, but
 * not on the bytes beside them. Later views and copies follow it. It is asynchronous between a
 * device and pinned memory or another device, and may otherwise be done when it returns. With a
 * NULL queue the other end must be host memory, there is no event, and it is always done.
 *
 * It fails with -EBUSY if a view of the same bytes is held, and one of the two would write them.
 * After any other failure, the bytes that were to be written are undefined. They take no flags yet.
 */
int gputopo_region_read(struct gputopo_region *region, struct gputopo_queue *queue, size_t offset,
			size_t length, struct gputopo_place to, unsigned int flags,
			struct gputopo_event **event);
int gputopo_region_write(struct gputopo_region *region, struct gputopo_queue *queue, size_t offset,
			 size_t length, struct gputopo_place from, unsigned int flags,
			 struct gputopo_event **event);

/*
 * gputopo-array(3): regions with a shape, their tiles, and boxes
 *
 * A shape makes a region an array of up to three dimensions. In host memory and in files it is the
 * plain array. Its chunks are then tiles, of any size: they are what is kept on a device, fetched
 * ahead and evicted. A region without a shape counts as one dimension of bytes. Managed memory
 * takes none of these calls.
 */

enum gputopo_order {
	GPUTOPO_ORDER_C, /* the last index varies fastest */
	GPUTOPO_ORDER_FORTRAN /* the first does */
};

/* Here and in a box, the entries past the array's dimensions are ignored. */
struct gputopo_shape {
	int dimensions; /* 1, 2 or 3 */
	enum gputopo_order order;
	size_t element_size; /* in bytes */
	size_t extent[3];
	size_t tile[3]; /* it need not divide the extent; 0 is all of it */
};

/*
 * Before the region's first use. The array must be of the region's size, and have at most 1048576
 * tiles. If the pages are the library's, they are all placed and pinned when a device first uses
 * any. Of a file, tiles that are whole in the fastest dimensions are read and written fastest.
 */
int gputopo_region_set_shape(struct gputopo_region *region, const struct gputopo_shape *shape);
int gputopo_region_get_shape(const struct gputopo_region *region, struct gputopo_shape *shape);

/* Indices count from 0. */
struct gputopo_box {
	size_t start[3];
	size_t count[3];
	size_t halo[3]; /* more on both sides, to be read only; it ends where the array does */
};

/*
 * As gputopo_region_acquire(), for a box. The view's pointer, or offset, is that of the element at
 * start, so a halo lies partly before it. GPUTOPO_DISCARD does not go with a halo.
 *
 * It moves, and holds of the budget, about what the box needs. On a device, the view is the tile
 * itself if the box and its halo lie in one tile, which is there already or is mostly needed. Any
 * other view is a copy, which is gathered from wherever its bytes are, and put back on release.
 * Tiles that it mostly covers stay on the device while there is room. On the host, the view is the
 * array itself, unless that would move much more than the box. With GPUTOPO_STRICT it is never a
 * copy: whole tiles move if need be, or it fails with -ENOTSUP.
 *
 * Two devices, or one and the host, may hold boxes of the same tile. The second gets -EBUSY only
 * if they share an element, halos included, and one of the two views writes. On one side that is
 * allowed, unless both would write the element and one is a copy. Whether one view sees what the
 * other writes is undefined.
 */
int gputopo_region_acquire_box(struct gputopo_region *region, struct gputopo_queue *queue,
			       const struct gputopo_box *box, unsigned int flags,
			       struct gputopo_view **view);

/*
 * The elements from one index of that dimension to the next, such as cuBLAS's leading dimension.
 * It is 1 for the fastest, a multiple of the next faster one's for the others, and 0 for a
 * dimension that the array does not have.
 */
size_t gputopo_view_get_stride(const struct gputopo_view *view, int dimension);

/* As gputopo_region_prefetch(), for every tile that the box touches. It takes no level. */
int gputopo_region_prefetch_box(struct gputopo_region *region, struct gputopo_queue *queue,
				const struct gputopo_box *box, unsigned int flags);

/*
 * As gputopo_region_read() and gputopo_region_write(), for a box with no halo. The other end is in
 * the array's order. It has those strides, in elements and 1 for the fastest, or with NULL no gaps.
 */
int gputopo_region_read_box(struct gputopo_region *region, struct gputopo_queue *queue,
			    const struct gputopo_box *box, struct gputopo_place to,
			    const size_t *strides, unsigned int flags,
			    struct gputopo_event **event);
int gputopo_region_write_box(struct gputopo_region *region, struct gputopo_queue *queue,
			     const struct gputopo_box *box, struct gputopo_place from,
			     const size_t *strides, unsigned int flags,
			     struct gputopo_event **event);

/*
 * The same from a box of one region to a box of another, or of the same. The two must be alike in
 * their counts, order and element size. The source is held as a view on the queue meanwhile.
 */
int gputopo_region_copy_box(struct gputopo_queue *queue, struct gputopo_region *to,
			    const struct gputopo_box *to_box, struct gputopo_region *from,
			    const struct gputopo_box *from_box, unsigned int flags,
			    struct gputopo_event **event);

/*
 * gputopo-storage(3): regions in files, flushing and checkpoints
 *
 * A region in a file may be far larger than host memory. Its chunks are kept in pinned host memory
 * within a budget, and are read ahead as they are fetched ahead to a device. Files hold the plain
 * bytes of the region, with no header.
 *
 * A failure of the disk is returned by the call that needed it, as in gputopo-file(3), and is never
 * a signal. What could not be written stays in memory, and is tried again by the next such call.
 *
 * When the process exits normally, and in gputopo_free(), all that released views and copies have
 * written to regions in files is flushed, and running checkpoints finish. Each file for which that
 * fails is named in the log, so the log hook must last until then. An exit gives up on a device
 * after 30 seconds in which nothing could be saved. It never touches wrapped memory that may have
 * been freed, so it cancels the checkpoint of a wrapped region unless that is in static memory.
 */

/*
 * A region of that many bytes of the file, from any offset on. It is read-only without
 * GPUTOPO_WRITE, and takes GPUTOPO_STRICT. The file must be open for reading, and may be freed at
 * once. With GPUTOPO_WRITE, a file that ends at or before the offset is extended with zeros. Any
 * other that is too short gives -ERANGE.
 *
 * It writes to the file only the bytes of its copies and restores, and of its views for writing,
 * without their halos. So several regions, in one process or many, may be open on the same bytes,
 * and all keep their writes if no two write the same byte. A region need not see what another has
 * written since it was opened. On NFS, writers on different nodes must not share a page of the
 * file.
 */
int gputopo_region_open(struct gputopo_file *file, uint64_t offset, size_t size, unsigned int flags,
			struct gputopo_region **region);

/*
 * The host memory that the context's regions in files share, in place of the setting
 * region-host-budget. By default it is this rank's share of half of what the machine and the job's
 * cgroup have left at first use. A smaller one evicts at once, and fails with -ENOSPC if views hold
 * more.
 */
int gputopo_set_host_budget(struct gputopo *context, size_t bytes);
int gputopo_get_host_budget(struct gputopo *context, size_t *bytes);

/*
 * Waits until all that released views and copies have written is in the region's host memory, or if
 * it has a file, on the disk. It fails with -EBUSY while a view is held for writing. A file is
 * written in place, so after a crash it may be part old and part new; a checkpoint never is.
 */
int gputopo_region_flush(struct gputopo_region *region);

/*
 * Flushes every region that is in a file or wraps writable memory, and waits for every running
 * checkpoint. Views may be held: what they have written so far may be flushed too, and the rest is
 * kept. New writers of a region wait while it is flushed. It goes on past a failure, logs each file
 * that is incomplete, and returns the first failure. A checkpoint's failure counts unless a call
 * has returned it before.
 */
int gputopo_flush(struct gputopo *context);

/*
 * Starts to save the region as it is now, with all that released views and copies have written, and
 * returns. The program may go on using and changing it. What it changes before that is saved is
 * first set aside in host memory, up to half of what is left; after that, writers wait for the
 * disk.
 *
 * The file is a durable commit, as in gputopo-commit(3), which replaces path once it is whole.
 * So whenever the process is killed, and if the disk is full, path is still the last checkpoint
 * that finished. It fails with -EBUSY while a view is held for writing, or while another checkpoint
 * of the region or to that path runs, and with -EEXIST if another rank of the job saved to that
 * path. PATH.record gets its shape and checksums. It takes no flags yet.
 */
int gputopo_region_checkpoint(struct gputopo_region *region, const char *path, unsigned int flags,
			      struct gputopo_checkpoint **checkpoint);

/* 1 if it is finished, 0 if not yet, or its failure. */
int gputopo_checkpoint_poll(struct gputopo_checkpoint *checkpoint);

/* Blocks until it is finished, and returns its failure. */
int gputopo_checkpoint_wait(struct gputopo_checkpoint *checkpoint);

/*
 * The same, and frees it whatever that returns. It also logs a failure that no call has returned
 * yet. The checkpoint may outlive its region.
 */
int gputopo_checkpoint_free(struct gputopo_checkpoint *checkpoint);

/*
 * Fills the region from a file of just its size, such as a checkpoint, which stays as it is. No
 * view may be held. If the file has a record, another shape or type gives -EINVAL, and a wrong
 * checksum -EBADMSG. After that or a failure to read, the region is part old and part new.
 */
int gputopo_region_restore(struct gputopo_region *region, const char *path);

/*
 * gputopo-prefetch(3): fetching ahead, hints, and the device's caches
 *
 * A region needs none of these calls: the library learns from its acquires.
 */

enum gputopo_prefetch_mode {
	GPUTOPO_PREFETCH_MODE_OFF, /* nothing is learnt of the region, so its eviction is LRU */
	GPUTOPO_PREFETCH_MODE_ADAPTIVE, /* as far ahead as copy and kernel times call for */
	GPUTOPO_PREFETCH_MODE_FIXED /* as far as the setting prefetch-distance */
};

/* In place of the setting prefetch, for one region and at any time. */
int gputopo_region_set_prefetch(struct gputopo_region *region, enum gputopo_prefetch_mode mode);

/* Tells the predictor of an access, as an acquire does. The device is NULL for the host. */
int gputopo_region_note_access(struct gputopo_region *region, struct gputopo_device *device,
			       size_t offset, size_t length, unsigned int flags);

/* For a new phase: forgets past wrong guesses, and acts now on any pattern that has begun. */
int gputopo_review_patterns(struct gputopo *context);

enum gputopo_cache_level { GPUTOPO_LEVEL_GLOBAL, GPUTOPO_LEVEL_L2, GPUTOPO_LEVEL_L2_HELD };

/*
 * Starts to bring a range to the queue's device, as far as there is room without waiting, and
 * returns the level that it got. It takes GPUTOPO_STRICT, and at most one of each group:
 *
 *   GPUTOPO_STRATEGY_RANDOM      all of it now; the default, if it fits in half the budget
 *   GPUTOPO_STRATEGY_SEQUENTIAL  its start now, and the rest ahead of the device's acquires
 *   GPUTOPO_STRATEGY_ADAPTIVE    the parts that the predictor expects, in that order
 *
 *   GPUTOPO_PRIORITY_LOW         after other prefetches, and evicting nothing that is of use
 *   GPUTOPO_PRIORITY_HIGH        before them, and evicting them if need be
 *
 *   GPUTOPO_HINT_READ_ONCE       once it is used, it is the first to be evicted
 *   GPUTOPO_HINT_READ_MOSTLY     it is evicted after other data, and held in L2 if it goes there
 *   GPUTOPO_HINT_WRITE_MOSTLY    room is made, but the data is not fetched until it is needed
 *
 *   GPUTOPO_TO_L2                on into L2, in queue order, on CUDA. It must fit in the budget.
 *   GPUTOPO_TO_L1                gets L2: only a kernel can fill L1, with gputopo-device.h
 *
 * A hint stays with its chunks until their next prefetch.
 */
int gputopo_region_prefetch(struct gputopo_region *region, struct gputopo_queue *queue,
			    size_t offset, size_t length, unsigned int flags);

/* The same for a buffer, where only the level and GPUTOPO_HINT_READ_MOSTLY matter. */
int gputopo_buffer_prefetch(struct gputopo_buffer *buffer, struct gputopo_queue *queue,
			    size_t offset, size_t length, unsigned int flags);

/*
 * A queue holds one range in L2 for its kernels, until its next. This waits for the queue, and puts
 * the stream and the cache back as they were. So does freeing the queue.
 */
int gputopo_queue_release_l2(struct gputopo_queue *queue);

enum gputopo_pattern {
	GPUTOPO_PATTERN_FORWARD = 1 << 0,
	GPUTOPO_PATTERN_BACKWARD = 1 << 1,
	GPUTOPO_PATTERN_TILED = 1 << 2, /* several strides in turn */
	GPUTOPO_PATTERN_REPEAT = 1 << 3
};

/* Counts of chunks, but for the bytes. A prefetch is in one of the four counts after the first. */
struct gputopo_region_stats {
	uint64_t prefetches_issued;
	uint64_t prefetches_pending; /* not yet used */
	uint64_t prefetches_in_time; /* there when they were acquired */
	uint64_t prefetches_late;
	uint64_t prefetches_unused; /* evicted or overwritten first */
	uint64_t misses; /* fetched only when they were acquired */
	uint64_t evictions;
	uint64_t bytes_uploaded;
	uint64_t bytes_downloaded;
	uint64_t bytes_from_peers;
	/* As of the last access: */
	uint64_t patterns; /* the bits of those that are active */
	uint64_t distance; /* in accesses */
	/* Of a region in a file: */
	uint64_t file_prefetches; /* read ahead */
	uint64_t file_misses; /* read only when they were needed */
	uint64_t file_bytes_read;
	uint64_t file_bytes_written;
	/* Of a packed region. All but the first are as of now: */
	uint64_t bytes_saved_uploading; /* which bytes_uploaded would have had besides */
	uint64_t bytes_packed; /* the plain size of the chunks that the host has packed */
	uint64_t packed_size; /* of those chunks */
	uint64_t bytes_saved_on_devices; /* of their budgets */
	/* Of any region, as of now: */
	uint64_t bytes_on_devices; /* that its chunks take of their budgets */
	uint64_t bytes_on_host; /* of its chunks that are in host memory, plain or packed */
};

/*
 * The region's counts, over all devices. The driver does not say when managed memory has arrived,
 * so there every prefetch that is used counts as late. stats_size is sizeof(*stats).
 */
int gputopo_region_get_stats(struct gputopo_region *region, struct gputopo_region_stats *stats,
			     size_t stats_size);

/*
 * gputopo-sleep(3): device memory that sleeps, wakes and keeps its addresses
 *
 * A sleep group is memory on any of a context's devices. When it sleeps, its bytes are saved and
 * the memory goes back to the driver. When it wakes, they are at the same addresses again, so
 * pointers and CUDA graphs stay valid. Work that touches sleeping memory faults.
 *
 * The saved copy is packed without loss, in pinned host memory near each device. Zeros are not
 * moved. A group's devices work at the same time, and calls on one group take turns. It works on
 * CUDA and on the CPU. OpenCL, and a GPU without the virtual memory calls, give -ENOTSUP.
 */

/* Makes an empty group, which is awake. It takes no flags yet. */
int gputopo_sleep_group_new(struct gputopo *context, unsigned int flags,
			    struct gputopo_sleep_group **group);

/* Frees it and its memory, awake or asleep, before the context. No work may be using that. */
void gputopo_sleep_group_free(struct gputopo_sleep_group *group);

/*
 * Limits the host memory of the saved copy; SIZE_MAX, the default, allows what the machine and the
 * cgroup have left. With a folder, which may be NULL, what does not fit goes to a file there. That
 * file has no name, and ends with the copy or the process. Both apply from the next sleep on.
 */
int gputopo_sleep_group_set_storage(struct gputopo_sleep_group *group, size_t host_limit,
				    const char *folder);

/*
 * Uninitialised memory on the device, aligned to 512 bytes. Requests of up to 1 MiB share pages,
 * and mostly call no driver. The first on a device loads kernels, which may wait for that device.
 * It takes no flags yet, works during a capture, and gives -EBUSY while the group is asleep.
 * Peer GPUs can reach it if their primary contexts exist now, or by the time that it wakes.
 */
int gputopo_sleep_group_alloc(struct gputopo_sleep_group *group, struct gputopo_device *device,
			      size_t size, unsigned int flags, void **pointer);

/*
 * Adds memory that the caller has mapped itself, and that the device can read and write. The group
 * saves and restores its bytes, but the caller unmaps it after a sleep, and maps it again before a
 * wake. The pointer is a multiple of 16. It gives -EBUSY while the group is asleep.
 */
int gputopo_sleep_group_adopt(struct gputopo_sleep_group *group, struct gputopo_device *device,
			      void *pointer, size_t size);

/*
 * Frees an allocation, or forgets adopted memory, also while the group is asleep. It does not wait,
 * so no work may still be using the memory.
 */
int gputopo_sleep_group_release(struct gputopo_sleep_group *group, void *pointer);

/* 1 if the address is in one of its allocations or in what it has adopted, and 0 if not. */
int gputopo_sleep_group_contains(struct gputopo_sleep_group *group, const void *address);

/*
 * Saves the group's memory and frees it. With GPUTOPO_DISCARD nothing is saved, and it wakes as
 * zeros. A group that is asleep already stays as it is. It needs no free device memory, but saves
 * unpacked if there are not 8 MiB.
 *
 * On CUDA it first waits for all streams of the primary context, so none may be capturing. Finish
 * any other work first, such as the CPU's queues and copies with GPUTOPO_ASYNC, and start none that
 * uses the group. With too little host memory it fails with -ENOMEM, and the group stays awake.
 */
int gputopo_sleep_group_sleep(struct gputopo_sleep_group *group, unsigned int flags);

/*
 * Brings the memory back, and returns when all of it is there. A group that is awake stays so. With
 * too little device memory it fails with -ENOMEM, holds none, and can be tried again.
 *
 * A thread of the library's then frees the saved copy in small steps, since each holds up launches.
 * gputopo_pool_trim() hurries that, and waits for it. With GPUTOPO_KEEP_COPY the copy stays, and
 * the next sleep moves only the pieces of 8 MiB that have changed. A randomly keyed hash tells
 * which, and misses a change with a probability of at most 2^-127.
 */
int gputopo_sleep_group_wake(struct gputopo_sleep_group *group, unsigned int flags);

/*
 * Puts one group to sleep while it wakes another, in both directions of the link at once. A device
 * needs room only for the larger. GPUTOPO_DISCARD is for the first and GPUTOPO_KEEP_COPY for the
 * second. After a failure both are as they were, but discarded bytes may be zeros. If another
 * process has taken the first one's room meanwhile, both are asleep, and can be woken later.
 */
int gputopo_sleep_group_swap(struct gputopo_sleep_group *to_sleep,
			     struct gputopo_sleep_group *to_wake, unsigned int flags);

/* Frees a copy that was kept. While the group is asleep it gives -EBUSY. */
int gputopo_sleep_group_drop_copy(struct gputopo_sleep_group *group);

struct gputopo_sleep_stats {
	uint64_t is_asleep;
	/* Bytes, as of now: */
	uint64_t bytes; /* of device memory when it is awake, with what is adopted */
	uint64_t bytes_asleep;
	uint64_t host_bytes; /* that the saved copy holds */
	uint64_t file_bytes;
	/* Of the last sleep. The first three are device bytes, and add up to what slept. */
	uint64_t bytes_saved;
	uint64_t bytes_unchanged;
	uint64_t bytes_zero; /* or discarded */
	uint64_t bytes_downloaded; /* which is what was saved, after packing */
	/* Of the last wake: */
	uint64_t bytes_uploaded;
};

/* For one device, or with NULL for all. stats_size is sizeof(*stats). */
int gputopo_sleep_group_get_stats(struct gputopo_sleep_group *group, struct gputopo_device *device,
				  struct gputopo_sleep_stats *stats, size_t stats_size);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
