/* SPDX-License-Identifier: MIT */
/* What is in the files after a process has ended normally. Each test's program runs in a child. */
#include "lib/mover/region/save.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "lib/mover/chunk/snapshots.h"
#include "lib/mover/region/exit.h"
#include "tests/conformance/suites.h"
#include "tests/support/file-faults.h"
#include "tests/support/matrices.h"

#define SIZE (4 * CHUNK)

static char said[8192];

/* The folder is made after the fork, or the child would inherit the handler that removes it. */
static void run_in_folder(int from_parent, void (*program)(void))
{
	char folder[PATH_MAX] = "";

	ck_assert(read(from_parent, folder, sizeof(folder) - 1) > 0 && chdir(folder) == 0);
	ck_assert_int_ge(dup2(open("log", O_WRONLY | O_TRUNC | O_CLOEXEC), STDERR_FILENO), 0);
	program();
	_exit(EXIT_FAILURE);
}

/* Runs the program in a new folder, and leaves its log in said. The program must not return. */
static void run(void (*program)(void))
{
	const char *folder;
	int ends[2], status;

	ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
	if (fork() == 0)
		run_in_folder(ends[0], program);
	folder = TREE("log=");
	ck_assert(write(ends[1], folder, strlen(folder)) > 0 && chdir(folder) == 0);
	ck_assert_int_gt(wait(&status), 0);
	ck_assert_int_ge(read(open("log", O_RDONLY | O_CLOEXEC), said, sizeof(said) - 1), 0);
	ck_assert_msg(status == 0, "status %d: %.500s", status, said);
}

static bool file_has(const char *path, size_t offset, size_t size, unsigned int seed)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_FREE char *data = malloc(size);

	return pread(fd, data, size, (off_t)offset) == (ssize_t)size &&
	       matches(data, offset, size, seed);
}

#define SAID(text) ck_assert_msg(strstr(said, text), "the log is: %.500s", said)
#define SAID_NO(text) ck_assert_msg(!strstr(said, text), "the log is: %.500s", said)

/* The rig gets a further context, which logs to stderr and has no device. */
static void add_context(void)
{
	OK(gputopo_new(NULL, &rig.context));
}

static void open_device(void)
{
	OK(gputopo_device_open_index(rig.context, rig.backend, rig.index, &rig.device));
	OK(gputopo_queue_new(rig.device, 0, &rig.queue));
	OK(gputopo_queue_new(rig.device, 0, &rig.other_queue));
}

static struct gputopo_region *open_region(const char *path)
{
	struct gputopo_region *region;
	struct gputopo_file *file;

	OK(gputopo_file_open(rig.context, path, READ_WRITE, &file));
	OK(gputopo_region_open(file, 0, SIZE, GPUTOPO_WRITE, &region));
	OK(gputopo_region_set_chunk_size(region, CHUNK));
	return region;
}

/* The writes are still queued when this returns. */
static void write_on_device(struct gputopo_region *region, size_t size, unsigned int seed)
{
	char *pinned = new_pinned(size);

	fill(pinned, 0, size, seed);
	stall(rig.queue);
	for (size_t at = 0; at < size; at += CHUNK)
		OK(device_write(region, rig.queue, at, CHUNK, pinned + at));
}

static void checkpoint(struct gputopo_region *region, const char *path)
{
	struct gputopo_checkpoint *running;

	OK(gputopo_region_checkpoint(region, path, 0, &running));
}

static void leave_everything(void)
{
	struct gputopo_region *region;
	struct gputopo_view *view;

	/* The first write comes before the driver has started. */
	add_context();
	host_write(open_region("first"), 0, SIZE, 1);
	add_context();
	open_device();
	region = open_region("second");
	write_on_device(region, SIZE, 2);
	checkpoint(region, "saved");
	write_on_device(region, SIZE, 3);
	OK(gputopo_region_acquire(region, rig.queue, 0, 100, READ_WRITE, &view));
	OK(gputopo_region_acquire(region, NULL, CHUNK, 100, READ_WRITE, &view));
	OK(gputopo_region_new(rig.context, SIZE, 0, &region));
	write_on_device(region, SIZE, 4);
	checkpoint(region, "from-memory");
	exit(EXIT_SUCCESS);
}

START_TEST(released_writes_and_checkpoints_reach_their_files)
{
	run(leave_everything);
	ck_assert(file_has("first", 0, SIZE, 1) && file_has("second", 0, SIZE, 3));
	ck_assert(file_has("saved", 0, SIZE, 2) && file_has("from-memory", 0, SIZE, 4));
	ck_assert_str_eq(said, "");
}

static struct gputopo_region *shared;
static atomic_bool must_stop, has_stopped;

static void write_or_exit(unsigned int thread, void *data)
{
	static atomic_uint rounds;

	while (thread == 1 && rounds < 300)
		usleep(1000);
	if (thread == 1)
		exit(EXIT_SUCCESS);
	for (; !must_stop; rounds++)
		OK(device_write(shared, rig.other_queue, 0, 8, data));
	OK(gputopo_queue_finish(rig.other_queue));
	fill(data, 0, 8, 2);
	OK(device_write(shared, rig.other_queue, 0, 8, data));
	has_stopped = true;
	for (;;)
		pause();
}

/* It runs after the library's first round, as the destructor of a pool of threads would. */
static void stop_the_writer(void)
{
	must_stop = true;
	wait_for_flag(&has_stopped);
}

static void exit_beside_a_writer(void)
{
	add_context();
	open_device();
	ck_assert_int_eq(atexit(stop_the_writer), 0);
	shared = open_region("file");
	write_on_device(shared, SIZE, 1);
	in_threads(2, write_or_exit, new_pinned(8));
}

START_TEST(any_thread_may_exit_while_another_goes_on_writing)
{
	run(exit_beside_a_writer);
	ck_assert(file_has("file", 0, 8, 2) && file_has("file", 8, SIZE - 8, 1));
	SAID_NO("incomplete");
}

static void write_late(void)
{
	host_write(shared, 0, CHUNK, 2);
	checkpoint(shared, "saved");
}

static void exit_with_a_handler(void)
{
	ck_assert_int_eq(atexit(write_late), 0);
	add_context();
	shared = open_region("file");
	host_write(shared, 0, SIZE, 1);
	exit(EXIT_SUCCESS);
}

START_TEST(what_a_later_exit_handler_writes_is_saved_too)
{
	run(exit_with_a_handler);
	ck_assert(file_has("file", 0, CHUNK, 2) && file_has("file", CHUNK, CHUNK, 1));
	ck_assert(file_has("saved", 0, CHUNK, 2));
}

static void exit_quickly(void)
{
	add_context();
	host_write(open_region("file"), 0, SIZE, 1);
	quick_exit(EXIT_SUCCESS);
}

START_TEST(a_quick_exit_is_a_normal_one)
{
	run(exit_quickly);
	ck_assert(file_has("file", 0, SIZE, 1));
}

static void leave_at_once(void)
{
	_exit(EXIT_SUCCESS);
}

static void exit_in_a_child_only(void)
{
	int status;

	/* The search for leaks would wait for ever for a lock that a thread had at the fork. */
	if (IS_SANITIZED)
		ck_assert_int_eq(atexit(leave_at_once), 0);
	add_context();
	host_write(open_region("file"), 0, SIZE, 1);
	if (fork() == 0)
		exit(EXIT_SUCCESS);
	_exit(wait(&status) < 0 || status);
}

START_TEST(a_forked_child_leaves_its_parents_files_alone)
{
	run(exit_in_a_child_only);
	ck_assert(!file_has("file", 0, CHUNK, 1));
	ck_assert_str_eq(said, "");
}

static void exit_with_a_full_disk(void)
{
	struct gputopo_checkpoint *told;

	add_context();
	shared = open_region("file");
	host_write(shared, 0, SIZE, 1);
	file_faults_fail(CALL_WRITE, ENOSPC);
	OK(gputopo_region_checkpoint(shared, "known", 0, &told));
	FAILS(gputopo_checkpoint_wait(told), -ENOSPC, "No space left");
	checkpoint(shared, "saved");
	exit(EXIT_SUCCESS);
}

START_TEST(the_log_names_each_file_that_is_incomplete)
{
	run(exit_with_a_full_disk);
	SAID("file is incomplete");
	SAID("checkpoint saved was not saved");
	SAID_NO("known");
}

/* It ends after the saving, since a driver's own end may wait for it. */
static void outlast_the_saving(void *data)
{
	while (!exit_is_saving())
		usleep(1000);
	while (exit_is_saving())
		usleep(1000);
}

static void exit_with_a_stuck_queue(void)
{
	struct gputopo_region *other;
	char *pinned;

	add_context();
	open_device();
	shared = open_region("stuck");
	other = open_region("other");
	pinned = new_pinned(CHUNK);
	host_write(shared, 0, SIZE, 1);
	host_write(other, 0, SIZE, 2);
	OK(device_write(shared, rig.queue, 0, CHUNK, pinned));
	OK(gputopo_queue_call(rig.queue, outlast_the_saving, NULL));
	OK(device_write(shared, rig.queue, 0, CHUNK, pinned));
	exit_patience_milliseconds = 2000;
	exit(EXIT_SUCCESS);
}

START_TEST(a_stuck_queue_costs_only_its_own_writes)
{
	run(exit_with_a_stuck_queue);
	ck_assert(file_has("stuck", CHUNK, SIZE - CHUNK, 1) && file_has("other", 0, SIZE, 2));
	SAID("stuck is incomplete");
	SAID_NO("other");
}

static bool is_cancelled(void)
{
	MANAGER_LOCKED(shared->manager);

	return shared->snapshot->failure.code;
}

static void *free_the_disk(void *data)
{
	while (!is_cancelled())
		usleep(1000);
	file_faults_hold(0);
	return NULL;
}

static void exit_with_wrapped_memory_gone(void)
{
	char *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	static char lasting[SIZE];
	struct gputopo_region *region;
	pthread_t thread;

	add_context();
	open_device();
	OK(gputopo_region_wrap(rig.context, memory, SIZE, GPUTOPO_WRITE, &shared));
	OK(gputopo_region_wrap(rig.context, lasting, SIZE, GPUTOPO_WRITE, &region));
	write_on_device(shared, SIZE, 1);
	write_on_device(region, SIZE, 2);
	/* What only a device has would be set aside there, and the memory would not be needed. */
	OK(gputopo_region_flush(shared));
	file_faults_hold(CALL_GROW);
	checkpoint(shared, "lost");
	checkpoint(region, "saved");
	ck_assert_int_eq(mprotect(memory, SIZE, PROT_NONE), 0);
	ck_assert_int_eq(pthread_create(&thread, NULL, free_the_disk, NULL), 0);
	pthread_detach(thread);
	exit(EXIT_SUCCESS);
}

START_TEST(wrapped_memory_that_may_be_gone_is_not_touched)
{
	run(exit_with_wrapped_memory_gone);
	SAID("checkpoint lost was not saved");
	ck_assert(access("lost", F_OK) < 0 && file_has("saved", 0, SIZE, 2));
}

Suite *exit_suite(void)
{
	return SUITE("exit", NULL, released_writes_and_checkpoints_reach_their_files,
		     any_thread_may_exit_while_another_goes_on_writing,
		     what_a_later_exit_handler_writes_is_saved_too, a_quick_exit_is_a_normal_one,
		     a_forked_child_leaves_its_parents_files_alone,
		     the_log_names_each_file_that_is_incomplete,
		     a_stuck_queue_costs_only_its_own_writes,
		     wrapped_memory_that_may_be_gone_is_not_touched);
}
