/* SPDX-License-Identifier: MIT */
#include <sys/wait.h>

#include "lib/mover/device/device.h"
#include "tests/conformance/suites.h"

static void append_one(void *text)
{
	((char *)text)[strlen(text)] = '1';
}

static void append_two(void *text)
{
	((char *)text)[strlen(text)] = '2';
}

START_TEST(opening_a_device_twice_gives_the_same_one)
{
	const struct gputopo_accel *accel = gputopo_device_get_accel(rig.device);
	struct gputopo_device *again;

	OK(accel && !is_backend("opencl") ?
		   gputopo_device_open(rig.context, accel, &again) :
		   gputopo_device_open_index(rig.context, rig.backend, rig.index, &again));
	ck_assert_ptr_eq(again, rig.device);
	ck_assert_str_eq(gputopo_device_get_backend(again), rig.backend);
	FAILS(gputopo_device_open_index(rig.context, rig.backend, 999, &again), -ENODEV, "999");
	FAILS(gputopo_device_open_index(rig.context, "abacus", 0, &again), -EINVAL, "abacus");
}

START_TEST(work_runs_in_order)
{
	char text[8] = "";

	stall(rig.queue);
	OK(gputopo_queue_call(rig.queue, append_one, text));
	OK(gputopo_queue_call(rig.queue, append_two, text));
	OK(gputopo_queue_call(rig.queue, append_one, text));
	OK(gputopo_queue_finish(rig.queue));
	ck_assert_str_eq(text, "121");
}

START_TEST(an_event_completes_with_the_work_before_it)
{
	struct gputopo_event *event;
	atomic_bool go = false, done = false;

	hold_until(rig.queue, &go);
	stall_then_set(rig.queue, &done);
	OK(gputopo_queue_record(rig.queue, &event));
	ck_assert_int_eq(gputopo_event_poll(event), 0);
	go = true;
	OK(gputopo_event_wait(event));
	ck_assert(done);
	ck_assert_int_eq(gputopo_event_poll(event), 1);
}

START_TEST(freeing_a_queue_waits_and_its_events_live_on)
{
	struct gputopo_event *event;
	atomic_bool done = false;

	stall_then_set(rig.queue, &done);
	OK(gputopo_queue_record(rig.queue, &event));
	OK(gputopo_queue_free(rig.queue));
	ck_assert(done);
	ck_assert_int_eq(gputopo_event_poll(event), 1);
}

START_TEST(freeing_the_context_waits_for_its_queues)
{
	char *host = new_pinned(MIB);
	atomic_bool done = false;

	stall_then_set(rig.queue, &done);
	OK(gputopo_download(rig.queue, host, new_buffer(MIB), 0, MIB, 0, NULL));
	gputopo_free(steal(&rig.context));
	ck_assert(done);
}

/* A copy follows the wait, since a driver runs all callbacks one after another anyway. */
static void check_waits_for(struct gputopo_queue *first)
{
	struct gputopo_buffer *buffer = new_buffer(KIB);
	char *host = memset(new_pinned(KIB), 0, KIB);
	struct gputopo_event *event;

	stall(first);
	OK(gputopo_queue_call(first, append_one, host));
	OK(gputopo_queue_record(first, &event));
	OK(gputopo_queue_wait_event(rig.queue, event));
	gputopo_event_free(event);
	OK(gputopo_upload(rig.queue, buffer, 0, host, 2, 0, NULL));
	OK(gputopo_download(rig.queue, host + 8, buffer, 0, 2, 0, NULL));
	OK(gputopo_queue_finish(rig.queue));
	ck_assert_str_eq(host + 8, "1");
}

START_TEST(a_queue_waits_for_another_queues_event)
{
	check_waits_for(rig.other_queue);
}

START_TEST(a_queue_waits_for_an_event_of_the_cpu)
{
	struct gputopo_device *cpu;
	struct gputopo_queue *queue;

	OK(gputopo_device_open_index(rig.context, "host", 0, &cpu));
	OK(gputopo_queue_new(cpu, 0, &queue));
	check_waits_for(queue);
}

START_TEST(handles_fail_in_a_forked_child)
{
	struct gputopo_buffer *buffer = new_buffer(KIB);
	pid_t child = fork();
	char byte = 0;
	int status;

	if (child == 0) {
		void *memory;
		bool refused = gputopo_queue_finish(rig.queue) == -ECHILD &&
			       gputopo_upload(rig.queue, buffer, 0, &byte, 1, 0, NULL) == -ECHILD &&
			       gputopo_host_alloc(rig.device, 1, 0, &memory) == -ECHILD;

		gputopo_free(rig.context);
		_exit(!refused);
	}
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_int_eq(status, 0);
	OK(gputopo_upload(rig.queue, buffer, 0, &byte, 1, 0, NULL));
}

START_TEST(null_is_refused_or_harmless)
{
	struct gputopo_queue *queue;
	struct gputopo_view *view;

	FAILS(gputopo_queue_new(NULL, 0, &queue), -EINVAL, "NULL");
	FAILS(gputopo_queue_new(rig.device, 0, NULL), -EINVAL, "NULL");
	FAILS(gputopo_queue_call(rig.queue, NULL, NULL), -EINVAL, "NULL");
	FAILS(gputopo_event_wait(NULL), -EINVAL, "NULL");
	FAILS(gputopo_upload(rig.queue, NULL, 0, "", 1, 0, NULL), -EINVAL, "NULL");
	FAILS(gputopo_region_acquire(NULL, NULL, 0, 1, GPUTOPO_READ, &view), -EINVAL, "NULL");
	OK(gputopo_queue_free(NULL));
	OK(gputopo_buffer_free(NULL, NULL));
	OK(gputopo_host_free(rig.device, NULL, NULL));
	OK(gputopo_region_free(NULL));
	OK(gputopo_view_release(NULL));
}

START_TEST(a_back_end_has_the_operations_of_its_capabilities)
{
	const struct backend *backend = rig.device->backend;

#define CHECK(capability, operation) ck_assert(backend->capability == !!backend->operation)
	CHECK(knows_addresses, locate);
	CHECK(finishes_all, finish_all);
	CHECK(captures, stream_capturing);
	CHECK(knows_when_idle, stream_idle);
	CHECK(copies_if_idle, stream_copy_if_idle);
	CHECK(has_kernels, stream_pieces);
	CHECK(has_kernels, stream_strided);
	CHECK(copies_rectangles, stream_rectangle);
	CHECK(closes_memory, peer_reaches);
	CHECK(closes_memory, span_share);
	CHECK(hides_failures, health);
	CHECK(has_handles, part_new);
	CHECK(has_handles, part_free);
	CHECK(pins, pin);
	CHECK(pins, unpin);
	CHECK(knows_pointers, classify);
	CHECK(allocates_pinned, host_new);
	CHECK(allocates_pinned, host_free);
	CHECK(has_spaces, space_reserve);
	CHECK(has_spaces, space_free);
	CHECK(may_refuse_spaces, space_probe);
	CHECK(moves_spans, span_move);
	CHECK(controls_l2, l2_load);
	CHECK(controls_l2, l2_hold);
	CHECK(controls_l2, l2_release);
	CHECK(has_managed_memory, managed_prefetch);
	CHECK(has_managed_memory, managed_advise);
}

START_TEST(a_device_does_what_it_says_that_it_can)
{
	const bool can_finish = gputopo_device_can(rig.device, GPUTOPO_CAN_FINISH);

	ck_assert_int_eq(gputopo_device_finish(rig.device), can_finish ? 0 : -ENOTSUP);
	ck_assert_int_eq(gputopo_device_can(rig.device, GPUTOPO_CAN_CAPTURE),
			 !!rig.device->backend->stream_capturing);
	ck_assert_int_eq(gputopo_device_can(NULL, GPUTOPO_CAN_FINISH), 0);
	ck_assert_int_eq(gputopo_device_can(rig.device, GPUTOPO_CAN_CAPTURE + 1), 0);
}

Suite *queue_suite(void)
{
	return SUITE("queue", rig_set_up, opening_a_device_twice_gives_the_same_one,
		     work_runs_in_order, an_event_completes_with_the_work_before_it,
		     freeing_a_queue_waits_and_its_events_live_on,
		     freeing_the_context_waits_for_its_queues,
		     a_queue_waits_for_another_queues_event, a_queue_waits_for_an_event_of_the_cpu,
		     handles_fail_in_a_forked_child, null_is_refused_or_harmless,
		     a_back_end_has_the_operations_of_its_capabilities,
		     a_device_does_what_it_says_that_it_can);
}
