/* SPDX-License-Identifier: MIT */
/*
 * Gives Python's segments to the library in requests, and cancels those on a Ctrl-C. Python makes
 * the segments of one request while the library copies those of the one before.
 */
#include "python/extension/handle.h"
#include "python/extension/request.h"

/* A request ends with an idle link for a moment, so each may be larger than the last. */
#define GROWTH 4

/* Python handles a signal only between waits of this length. */
#define WAIT_SECONDS 0.01

/* Python takes longer to make short segments than the link to copy them, so those start early. */
#define SEGMENTS_ENOUGH 128
#define BYTES_ENOUGH (8 << 20)

/* With segments this long, Python mostly waits, so the library need not leave it a CPU. */
#define LONG_SEGMENT (1 << 20)

struct transfer {
	struct gputopo_queue *queue;
	unsigned int flags;
	size_t limit, most; /* bytes at which a request is closed: this one, and any */
	PyObject *prepare, *progress;
	size_t done;
	struct request filling, flying;
};

static bool call_back(PyObject *function, const char *format, size_t number)
{
	AUTO_OBJECT PyObject *result = NULL;

	if (function == Py_None)
		return true;
	result = PyObject_CallFunction(function, format, (unsigned long long)number);
	return result != NULL;
}

static bool succeeded(int result)
{
	if (result < 0)
		raise_failure(result);
	return result >= 0;
}

static bool wait_in_steps(struct transfer *transfer)
{
	struct gputopo_event *event = transfer->flying.event;
	size_t done, total;
	int r;

	while ((r = WITHOUT_GIL(gputopo_event_wait_for(event, WAIT_SECONDS))) == 0)
		if (PyErr_CheckSignals() < 0 ||
		    !succeeded(gputopo_event_get_progress(event, &done, &total)) ||
		    !call_back(transfer->progress, "K", transfer->done + done))
			return false;
	return succeeded(r);
}

static bool land(struct transfer *transfer)
{
	if (!transfer->flying.count)
		return true;
	if ((transfer->flying.is_async && !wait_in_steps(transfer)) ||
	    !succeeded(WITHOUT_GIL(request_wait(&transfer->flying))))
		return false;
	transfer->done += transfer->flying.bytes;
	request_clear(&transfer->flying);
	return call_back(transfer->progress, "K", transfer->done);
}

/* A short copy runs on the calling thread, which saves waking another. */
static unsigned int choose_flags(const struct transfer *transfer, bool is_last)
{
	const struct request *request = &transfer->filling;

	if (is_last && !transfer->flying.count && request->bytes <= transfer->limit)
		return 0;
	return is_last || request->bytes / request->count >= LONG_SEGMENT ?
		       GPUTOPO_ASYNC | GPUTOPO_ALL_CPUS :
		       GPUTOPO_ASYNC;
}

static bool launch(struct transfer *transfer, bool is_last)
{
	const unsigned int flags = transfer->flags | choose_flags(transfer, is_last);
	/* The bound frees sources in memory early, and a file has no need of that. */
	const size_t most =
		end_file(&transfer->filling.segments->from) ? SIZE_MAX / 2 : transfer->most;

	if (PyErr_CheckSignals() < 0 || !call_back(transfer->prepare, NULL, 0) ||
	    !succeeded(WITHOUT_GIL(request_submit(&transfer->filling, transfer->queue, flags))) ||
	    !land(transfer))
		return false;
	transfer->flying = transfer->filling;
	transfer->filling = (struct request){ NULL };
	transfer->limit = transfer->limit < most / GROWTH ? transfer->limit * GROWTH : most;
	return true;
}

/* Writes are not started early, since each durable one ends with a sync. */
static bool is_closed_to(const struct transfer *transfer, const struct segment *next)
{
	const struct request *request = &transfer->filling;

	if (!request->count)
		return false;
	return request->bytes + next->size > transfer->limit ||
	       end_file(&request->segments->to) != end_file(&next->to) ||
	       end_file(&request->segments->from) != end_file(&next->from) ||
	       (request->count >= SEGMENTS_ENOUGH && request->bytes >= BYTES_ENOUGH &&
		!end_file(&next->to));
}

static bool add(struct transfer *transfer, const struct segment *segment)
{
	if (!segment->size)
		return true;
	return (!is_closed_to(transfer, segment) || launch(transfer, false)) &&
	       request_add(&transfer->filling, segment);
}

static bool run(struct transfer *transfer, PyObject *segments)
{
	AUTO_OBJECT PyObject *iterator = PyObject_GetIter(segments);

	while (iterator) {
		AUTO_OBJECT PyObject *tuple = PyIter_Next(iterator);
		struct segment segment;

		if (!tuple)
			break;
		if (!segment_parse(tuple, &segment) || !add(transfer, &segment))
			return false;
	}
	return !PyErr_Occurred() && (!transfer->filling.count || launch(transfer, true)) &&
	       land(transfer);
}

/* However it ends, nothing is then in flight. */
static PyObject *transfer(PyObject *module, PyObject *args)
{
	struct transfer state = { NULL };
	PyObject *segments;
	bool is_done;

	if (!PyArg_ParseTuple(args, "O&OI(O&O&)OO", to_queue, &state.queue, &segments, &state.flags,
			      to_size, &state.limit, to_size, &state.most, &state.prepare,
			      &state.progress))
		return NULL;
	is_done = run(&state, segments);
	if (!is_done) {
		request_cancel(&state.flying);
		request_cancel(&state.filling);
		(void)WITHOUT_GIL(gputopo_queue_finish(state.queue));
	}
	request_clear(&state.flying);
	request_clear(&state.filling);
	return is_done ? none_or_failure(0) : NULL;
}

static PyObject *copy_block(PyObject *module, PyObject *args)
{
	struct request request = { NULL };
	struct gputopo_queue *queue;
	struct gputopo_block block;
	struct segment segment;
	PyObject *tuple, *result;
	int r;

	if (!PyArg_ParseTuple(args, "O&O(O&O&O&)(O&O&)(O&O&)", to_queue, &queue, &tuple, to_size,
			      &block.width, to_size, &block.rows, to_size, &block.planes, to_size,
			      &block.to_row_stride, to_size, &block.to_plane_stride, to_size,
			      &block.from_row_stride, to_size, &block.from_plane_stride) ||
	    !segment_parse(tuple, &segment) || !request_add(&request, &segment))
		return NULL;
	r = WITHOUT_GIL(request_submit_block(&request, queue, &block));
	result = none_or_failure(r < 0 ? r : WITHOUT_GIL(request_wait(&request)));
	request_clear(&request);
	return result;
}

static PyObject *queue_explain(PyObject *module, PyObject *args)
{
	struct gputopo_explanation why;
	struct gputopo_queue *queue;

	if (!PyArg_ParseTuple(args, "O&", to_queue, &queue) ||
	    !succeeded(gputopo_queue_explain(queue, &why, sizeof(why))))
		return NULL;
	return Py_BuildValue("ssnn", why.stages, why.reason, (Py_ssize_t)why.threads,
			     (Py_ssize_t)why.piece_size);
}

PyMethodDef transfer_functions[] = {
	FUNCTION(copy_block), FUNCTION(queue_explain), FUNCTION(transfer), { NULL }
};
