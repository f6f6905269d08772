/* SPDX-License-Identifier: MIT */
#include "lib/map/cluster/launcher.h"

#include "tests/unit/suites.h"

static const char *const *variables;

static const char *get(const char *name)
{
	for (const char *const *entry = variables; *entry; entry++)
		if (strncmp(*entry, name, strlen(name)) == 0 && (*entry)[strlen(name)] == '=')
			return *entry + strlen(name) + 1;
	return NULL;
}

static struct launch launch;

#define READ(...) \
	(variables = (const char *const[]){ __VA_ARGS__, NULL }, launch_read(get, &launch))
#define EXPECT(its_rank, its_ranks, ...)                    \
	do {                                                \
		OK(READ(__VA_ARGS__));                      \
		ck_assert_uint_eq(launch.rank, its_rank);   \
		ck_assert_uint_eq(launch.ranks, its_ranks); \
	} while (0)
#define SLURM "SLURM_LOCALID=1", "SLURM_STEP_TASKS_PER_NODE=2(x3),5", "SLURM_NODEID=3"

START_TEST(each_launcher_is_known)
{
	EXPECT(0, 1, "HOME=/");
	EXPECT(1, 5, SLURM);
	EXPECT(1, 2, "SLURM_LOCALID=1", "SLURM_STEP_TASKS_PER_NODE=2(x3),5", "SLURM_NODEID=2");
	EXPECT(2, 3, "SLURM_LOCALID=2", "SLURM_GTIDS=4,5,6");
	EXPECT(2, 4, "MPI_LOCALRANKID=2", "MPI_LOCALNRANKS=4");
	EXPECT(2, 4, "MV2_COMM_WORLD_LOCAL_RANK=2", "MV2_COMM_WORLD_LOCAL_SIZE=4");
	EXPECT(2, 4, "PALS_LOCAL_RANKID=2", "PMI_LOCAL_SIZE=4");
	EXPECT(2, 4, "FLUX_TASK_LOCAL_ID=2", "FLUX_JOB_SIZE=7", "FLUX_JOB_NNODES=2");
}

START_TEST(the_innermost_launcher_counts)
{
	EXPECT(3, 4, SLURM, "OMPI_COMM_WORLD_LOCAL_RANK=3", "OMPI_COMM_WORLD_LOCAL_SIZE=4");
	EXPECT(6, 8, SLURM, "OMPI_COMM_WORLD_LOCAL_RANK=0", "OMPI_COMM_WORLD_LOCAL_SIZE=1",
	       "LOCAL_RANK=6", "LOCAL_WORLD_SIZE=8");
	EXPECT(1, 5, SLURM, "LOCAL_RANK=1");
}

START_TEST(a_batch_script_is_one_rank)
{
	EXPECT(0, 1, "SLURM_LOCALID=0", "SLURM_NODEID=0", "SLURM_TASKS_PER_NODE=8");
}

START_TEST(a_bad_variable_is_named)
{
	FAILS(READ("LOCAL_RANK=one"), -EINVAL, "LOCAL_RANK is \"one\"");
	FAILS(READ("LOCAL_RANK=3"), -EINVAL, "set LOCAL_WORLD_SIZE");
	FAILS(READ("LOCAL_RANK=4", "LOCAL_WORLD_SIZE=4"), -EINVAL, "has 4 ranks");
	FAILS(READ("LOCAL_RANK=4", "LOCAL_WORLD_SIZE=4000000000"), -EINVAL, "the limit is 4096");
	FAILS(READ("SLURM_LOCALID=0", "SLURM_STEP_TASKS_PER_NODE=2(x"), -EINVAL, "no count");
	FAILS(READ("SLURM_LOCALID=0", "SLURM_STEP_TASKS_PER_NODE=2", "SLURM_NODEID=1"), -EINVAL,
	      "no count");
}

Suite *launcher_suite(void)
{
	return SUITE("launcher", NULL, each_launcher_is_known, the_innermost_launcher_counts,
		     a_batch_script_is_one_rank, a_bad_variable_is_named);
}
