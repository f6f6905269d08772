/* SPDX-License-Identifier: MIT */
#include <fcntl.h>

#include "lib/base/pages.h"
#include "lib/base/workers.h"
#include "tests/unit/suites.h"

START_TEST(the_huge_page_is_the_kernels_own)
{
	AUTO_CLOSE int arm64 =
		open(TREE("sys/kernel/mm/transparent_hugepage/hpage_pmd_size=536870912"), O_PATH);
	const size_t huge = huge_page_size_in(arm64);
	AUTO_CLOSE int without = open(TREE("sys/kernel/x=1"), O_PATH);

	ck_assert_uint_eq(huge, 512 * MIB);
	ck_assert_uint_eq(huge_page_size_in(without), 2 * MIB);
	ck_assert_uint_eq(pages_touch_unit(GIB, huge), 512 * MIB);
	ck_assert_uint_eq(pages_touch_unit(256 * MIB, huge), 2 * MIB);
}

static atomic_bool may_work;
static atomic_size_t pieces_begun;
static enum urgency order[6];

static int note_urgency(struct job *job, void *data)
{
	for (size_t piece; job_next(job, &piece);) {
		order[pieces_begun] = job->urgency;
		pieces_begun++;
		wait_for_flag(&may_work);
		if (job_is_outranked(job))
			break;
	}
	return 0;
}

START_TEST(a_worker_leaves_a_prefetch_for_what_is_more_urgent)
{
	static const enum urgency expected[] = { URGENCY_PREFETCH,   URGENCY_DEMAND,
						 URGENCY_DEMAND,     URGENCY_WRITE_BACK,
						 URGENCY_WRITE_BACK, URGENCY_PREFETCH };
	static struct job jobs[URGENCIES];
	struct workers *workers;

	OK(workers_new(1, &workers));
	for (size_t i = URGENCIES; i-- > 0;) {
		jobs[i] = (struct job){ note_urgency, NULL, (enum urgency)i, .most_workers = 1 };
		OK(workers_choose_cpus(NULL, &jobs[i].cpus));
		OK(job_open(workers, &jobs[i]));
		job_offer(&jobs[i], 2);
		while (!pieces_begun)
			usleep(100);
	}
	may_work = true;
	while (pieces_begun < ARRAY_SIZE(order))
		usleep(100);
	for (size_t i = 0; i < URGENCIES; i++)
		OK(job_close(&jobs[i]));
	ck_assert_mem_eq(order, expected, sizeof(order));
	workers_free(workers);
}

Suite *base_suite(void)
{
	return SUITE("base", NULL, the_huge_page_is_the_kernels_own,
		     a_worker_leaves_a_prefetch_for_what_is_more_urgent);
}
