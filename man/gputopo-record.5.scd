gputopo-record(5)

# NAME

gputopo-record - what a task did with its GPUs, as gpu-topo report reads it

# DESCRIPTION

With the setting *record-folder*, each task that *gpu-topo* or its Slurm plugin starts gets a record of how it
used its GPUs. *gpu-topo report* _folder_ sums up the records. A record is one line of JSON, in which an
unknown value is *null*. Later releases may add keys.

A user's tasks on one node share the file _day_._node_._uid_.jsonl, whose mode is 0600. The _day_ is the date
in UTC on which the task started. If that name is taken by anything but the user's private file, the task gets
a file with a random name. A line is padded with spaces, and is rewritten while its task runs. Blank lines are
ignored.

# KEYS

*format*
	Always 2. A line without this key was written by *--report-file*.

*job*, *step*, *job_name*
	The job's id from Slurm, PBS, LSF or Flux; Slurm's step; and Slurm's job name. All three are strings.

*pod*
	The Kubernetes pod, as _namespace_/_name_ if both are known.

*user*, *uid*, *host*
	The task's user, and its node.

*pid*, *launcher_pid*, *local_rank*, *program*
	The task's pid, its launcher's pid, its rank on the node, and its program. The program is the name of
	the task's process that used a GPU, or else the task's own name. Arguments are not recorded.

*start*, *seconds*, *ended*
	When the task started, in seconds since 1970, and how long it ran. *ended* is false while the task
	runs, and stays false if the process that writes the record was killed.

*cpus*
	The CPUs that the task may run on, as a list such as "0-3,8".

*gpus*
	An object for each GPU that the task was given; see *GPUS*. Local rank 0 also lists the GPUs that no
	rank was given.

*transfer_seconds*, *transfer_bytes*
	How long the task's processes spent in CUDA's copy calls, and how many bytes they copied. These keys
	and the next four are *null* with *record-transfers* off.

*pageable_seconds*
	The part of *transfer_seconds* spent in pageable copies of 2 MiB or more, without their waits for the
	GPU.

*pin_seconds*
	The time spent pinning and unpinning memory.

*located_bytes*, *far_bytes*
	The bytes of large copies whose NUMA node is known, and how many of those bytes were not on the GPU's
	NUMA node.

# GPUS

*id*
	The GPU's id in *gpu-topo show*.

*placement*
	*near*, *mixed* or *far*: all, some or none of the CPUs of the GPU's processes are near the GPU.

*processes*
	The most processes that were on the GPU at one time.

*busy_seconds*
	The time in which a kernel ran on the GPU, according to the driver's utilization.

*vacant_seconds*
	The time in which no process was on the GPU.

*starved_seconds*
	The time in which the GPU was idle while its processes' CPUs were at least 90% busy.

# DAMAGED LINES

*gpu-topo report* skips and counts a line that:

- is not valid JSON, or has a later *format*;
- lacks *host*, *pid*, *uid*, *start*, *seconds* or *gpus*;
- is over 1 MiB long, or has a name of over 255 bytes or more than 1024 GPUs;
- has a time that is negative or over 10^9 seconds.

A record's *uid* must be its file's owner. The exceptions are files of root, of the folder's owner and of the
user who asks for the report, who may keep copies of anyone's records.

# SEE ALSO

*gpu-topo*(1), *gputopo-settings*(7)
