/* SPDX-License-Identifier: MIT */
#include "lib/mover/transfer/peers.h"

#include <stdio.h>

#include "lib/base/error.h"
#include "lib/map/topology/route.h"
#include "lib/mover/memory/buffer.h"
#include "lib/mover/transfer/engine.h"
#include "lib/mover/transfer/local.h"

#define TEST_WORDS (16 * KIB)
#define TEST_SIZE (TEST_WORDS * sizeof(uint64_t))
#define PATIENCE_SECONDS 5

struct pair {
	struct gputopo_device *from, *to;
	bool has_passed, is_being_tested;
	int failure; /* for good, unless it is a lack of memory */
	char reason[ROUTE_REASON_MAX];
	struct routes routes;
	uint64_t as_of; /* the version that they are up to date with */
};

/* A GPU that could not be opened to relay. */
struct unusable_relay {
	const struct gputopo_accel *accel;
	char reason[ROUTE_REASON_MAX];
};

struct peers {
	pthread_mutex_t lock; /* which is let go for a proof, and to open a relay */
	pthread_cond_t test_ended;
	struct peer_hooks hooks;
	struct vector pairs, unusable_relays;
	uint64_t version;
	atomic_bool warned;
};

int peers_new(const struct peer_hooks *hooks, struct peers **peers)
{
	*peers = calloc(1, sizeof(**peers));
	if (!*peers)
		return error_no_memory();
	pthread_mutex_init(&(*peers)->lock, NULL);
	pthread_cond_init(&(*peers)->test_ended, NULL);
	(*peers)->hooks = *hooks;
	(*peers)->version = 1;
	return 0;
}

void peers_free(struct peers *peers)
{
	if (!peers)
		return;
	vector_clear(&peers->pairs, free);
	vector_clear(&peers->unusable_relays, free);
	free(peers);
}

static struct pair *find_pair(const struct gputopo_device *from, const struct gputopo_device *to)
{
	struct pair *pair;

	vector_foreach (pair, &from->environment->peers->pairs)
		if (pair->from == from && pair->to == to)
			return pair;
	return NULL;
}

static struct pair *get_pair(struct gputopo_device *from, struct gputopo_device *to)
{
	struct pair *pair = find_pair(from, to);

	if (!pair && (pair = vector_push_new(&from->environment->peers->pairs, sizeof(*pair)))) {
		pair->from = from;
		pair->to = to;
	}
	return pair;
}

static struct end end_of_device(const struct gputopo_device *device)
{
	const struct gputopo_accel *accel = device->accel;

	return (struct end){ device->id, accel, accel ? accel->pci : NULL,
			     accel ? accel->numa_node : device->node };
}

/* Returns NULL for a relay that has not been opened. */
static const struct gputopo_device *device_of(struct end end, const struct pair *pair)
{
	if (end.id == pair->from->id || end.id == pair->to->id)
		return end.id == pair->from->id ? pair->from : pair->to;
	device_foreach (device, pair->from->environment)
		if (device->accel == end.accel && device->backend == pair->from->backend &&
		    !device->home)
			return device;
	return NULL;
}

static const char *why_not(struct end from, struct end to, void *data)
{
	const struct pair *whole = data, *known = NULL;
	const struct gputopo_device *source = device_of(from, whole);
	const struct unusable_relay *relay;

	if (whole->from->backend != whole->to->backend)
		return "they are in different runtimes";
	vector_foreach (relay, &whole->from->environment->peers->unusable_relays)
		if ((relay->accel == from.accel && !source) ||
		    (relay->accel == to.accel && !device_of(to, whole)))
			return relay->reason;
	if (source)
		known = find_pair(source, device_of(to, whole));
	return known && known->failure ? known->reason : NULL;
}

static size_t peers_of(struct end end, struct end other, void *data)
{
	const struct gputopo_device *device = device_of(end, data),
				    *besides = device_of(other, data);
	size_t count = 0;

	if (!device)
		return 0;
	device_foreach (peer, device->environment) {
		const struct pair *there = find_pair(device, peer), *back = find_pair(peer, device);

		count += peer != besides &&
			 ((there && there->has_passed) || (back && back->has_passed));
	}
	return count;
}

static void update(struct peers *peers, struct pair *pair)
{
	const struct route_facts facts = { why_not, peers_of, pair };

	if (pair->as_of != peers->version)
		pair->routes =
			routes_between(pair->from->environment->topology, end_of_device(pair->from),
				       end_of_device(pair->to), &facts);
	pair->as_of = peers->version;
}

struct side {
	struct gputopo_queue *queue;
	struct gputopo_buffer *buffer;
	struct place place;
	uint64_t words[TEST_WORDS];
};

static int set_up(struct side *side, struct gputopo_device *device, uint64_t seed)
{
	int r = queue_new(device, &side->queue);

	if (r == 0)
		r = buffer_new_if_room(side->queue, TEST_SIZE, &side->buffer);
	if (r < 0)
		return r;
	side->place = (struct place){ device, gputopo_buffer_get_pointer(side->buffer) };
	if (!side->place.memory)
		return -EIO;
	for (size_t i = 0; i < TEST_WORDS; i++)
		side->words[i] = (2 * i + seed) * 0x9e3779b97f4a7c15U;
	r = local_copy(side->queue,
		       &(struct segment){ side->place, { NULL, side->words }, TEST_SIZE }, 0);
	return r < 0 ? r : queue_finish(side->queue);
}

static int try_copy(struct side *from, struct side *to, struct side *runner)
{
	AUTO_EVENT struct gputopo_event *arrived = NULL;
	int r = segment_enqueue(runner->queue,
				&(struct segment){ to->place, from->place, TEST_SIZE });

	if (r == 0)
		r = queue_record(runner->queue, &arrived);
	if (r != 0)
		return r;
	r = event_wait_briefly(arrived, PATIENCE_SECONDS);
	if (r == 0) {
		/* Freeing them now would hang, so they are left to the context. */
		device_track(runner->place.device, &runner->place.device->queues,
			     &runner->queue->entry);
		runner->queue = NULL;
		from->buffer = to->buffer = NULL;
		return error_set(-EBADMSG, "a test copy did not arrive in %d seconds",
				 PATIENCE_SECONDS);
	}
	if (r > 0)
		r = local_copy(to->queue,
			       &(struct segment){ { NULL, to->words }, to->place, TEST_SIZE }, 0);
	if (r == 0 && memcmp(to->words, from->words, TEST_SIZE) != 0)
		return error_set(-EBADMSG,
				 "a test copy delivered wrong data; check the IOMMU and ACS");
	return r;
}

static int try_pair(struct gputopo_device *from, struct gputopo_device *to)
{
	AUTO_FREE struct side *sides = calloc(2, sizeof(*sides));
	int r;

	if (!sides)
		return error_no_memory();
	r = set_up(&sides[0], from, 1);
	if (r == 0)
		r = set_up(&sides[1], to, 2);
	if (r == 0)
		r = try_copy(&sides[0], &sides[1], &sides[peer_runner(from, to) == to]);
	for (size_t i = 0; i < 2; i++)
		queue_free(sides[i].queue);
	for (size_t i = 0; i < 2; i++)
		gputopo_buffer_free(sides[i].buffer, NULL);
	return r;
}

/*
 * A peer copy can return success and deliver zeros, so this enables access and tries it with data.
 * It fails with -EBADMSG if the data was wrong or never came, and with -ENOTSUP if the runtime has
 * no way at all. After a failure, access is as the application had it.
 */
static int test_link(struct gputopo_device *from, struct gputopo_device *to)
{
	struct gputopo_device *runner = peer_runner(from, to), *other = runner == from ? to : from;
	bool is_new = false;
	int r = BACKEND(runner, peer_enable, other->handle, &is_new);

	if (r == 0)
		r = try_pair(from, to);
	/* What works stays on for good: the application may since have come to count on it. */
	if (r < 0 && is_new)
		BACKEND(runner, peer_disable, other->handle);
	return r;
}

static void note_failure(struct pair *pair, int failure)
{
	const struct environment *environment = pair->from->environment;

	if (pair->failure)
		return;
	pair->failure = failure;
	snprintf(pair->reason, sizeof(pair->reason), "%s", error_message());
	environment->peers->version++;
	if (failure != -ENOTSUP)
		log_fallback(&environment->log, &environment->peers->warned,
			     "%s cannot copy straight to %s: %s; its copies take a slower way",
			     pair->from->id, pair->to->id, pair->reason);
}

/*
 * These two let go of the lock. They give 1 if the way was known to be open, and 0 if they have
 * learnt something, after which the route is to be chosen again.
 */
static int ensure_tested(struct gputopo_device *from, struct gputopo_device *to)
{
	struct peers *peers = from->environment->peers;
	struct pair *pair = get_pair(from, to);
	int r;

	if (!pair)
		return -ENOMEM;
	if (pair->has_passed || pair->failure)
		return !pair->failure;
	if (pair->is_being_tested) {
		pthread_cond_wait(&peers->test_ended, &peers->lock);
		return 0;
	}
	pair->is_being_tested = true;
	pthread_mutex_unlock(&peers->lock);
	r = test_link(from, to);
	pthread_mutex_lock(&peers->lock);
	pair->is_being_tested = false;
	if (r < 0)
		note_failure(pair, r);
	pair->has_passed = r == 0;
	peers->version++;
	pthread_cond_broadcast(&peers->test_ended);
	return 0;
}

static int open_relay(struct peers *peers, const struct pair *pair, struct gputopo_device **via)
{
	const struct gputopo_accel *accel = pair->routes.via;
	struct unusable_relay *relay;
	int r;

	pthread_mutex_unlock(&peers->lock);
	r = peers->hooks.open_sibling(peers->hooks.context, pair->from, accel, via);
	pthread_mutex_lock(&peers->lock);
	if (r == 0) {
		r = ensure_tested(pair->from, *via);
		return r > 0 ? ensure_tested(*via, pair->to) : r;
	}
	relay = vector_push_new(&peers->unusable_relays, sizeof(*relay));
	if (!relay)
		return -ENOMEM;
	relay->accel = accel;
	snprintf(relay->reason, sizeof(relay->reason), "%s", error_message());
	peers->version++;
	return 0;
}

static enum gputopo_route_kind choose(const struct routes *routes, size_t size, unsigned int flags)
{
	if (flags & GPUTOPO_STAGED)
		return GPUTOPO_ROUTE_STAGED;
	return flags & COPY_ONLY_DIRECT ? GPUTOPO_ROUTE_DIRECT : routes_choose(routes, size);
}

static struct gputopo_route describe(const struct routes *routes, enum gputopo_route_kind kind,
				     size_t size)
{
	const struct route *chosen = &routes->by_kind[kind];
	struct gputopo_route route = { kind, kind == GPUTOPO_ROUTE_RELAYED ? routes->via : NULL,
				       kind == GPUTOPO_ROUTE_STAGED ? routes->node : UNKNOWN,
				       chosen->is_known ? chosen->bytes_per_second : UNKNOWN };

	if (kind != GPUTOPO_ROUTE_DIRECT)
		routes_explain(routes, GPUTOPO_ROUTE_DIRECT, size, route.reason);
	return route;
}

static int settle_route(struct gputopo_device *from, struct gputopo_device *to, size_t size,
			unsigned int flags, struct gputopo_route *route,
			struct gputopo_device **via)
{
	struct peers *peers = from->environment->peers;
	LOCKED(&peers->lock);
	struct pair *pair = get_pair(from, to);
	int r = pair ? 0 : -ENOMEM;

	if (pair && pair->failure == -ENOMEM) {
		pair->failure = 0;
		peers->version++;
	}
	while (r == 0) {
		enum gputopo_route_kind kind;

		update(peers, pair);
		kind = choose(&pair->routes, size, flags);
		*route = describe(&pair->routes, kind, size);
		if (!pair->routes.by_kind[kind].is_possible)
			return error_set(
				-ENOTSUP,
				"%s cannot copy straight to %s: %s; without strict it takes a slower way",
				from->id, to->id, pair->routes.by_kind[kind].refusal);
		if (kind == GPUTOPO_ROUTE_STAGED)
			return 0;
		r = kind == GPUTOPO_ROUTE_DIRECT ? ensure_tested(from, to) :
						   open_relay(peers, pair, via);
	}
	return r < 0 ? r : 0;
}

void peers_learn_links(struct gputopo_device *device)
{
	struct peers *peers = device->environment->peers;

	if (!device->accel || engine_of(device)->knows_links)
		return;
	peers->hooks.learn_links(device->accel);
	pthread_mutex_lock(&peers->lock);
	peers->version++;
	pthread_mutex_unlock(&peers->lock);
	engine_of(device)->knows_links = true;
}

int peers_expect_route(struct gputopo_device *from, struct gputopo_device *to, size_t size,
		       struct gputopo_route *route)
{
	LOCKED(&from->environment->peers->lock);
	struct pair *pair = get_pair(from, to);

	if (!pair)
		return -ENOMEM;
	update(from->environment->peers, pair);
	*route = describe(&pair->routes, routes_choose(&pair->routes, size), size);
	return 0;
}

int peers_route(struct gputopo_device *from, struct gputopo_device *to, size_t size,
		unsigned int flags, struct gputopo_route *route, struct gputopo_device **via)
{
	bool is_staged = flags & GPUTOPO_STAGED;

	if (from != to && from->backend == to->backend)
		peers_learn_links(from);
	if (from != to)
		return settle_route(from, to, size, flags, route, via);
	*route = (struct gputopo_route){ is_staged ? GPUTOPO_ROUTE_STAGED : GPUTOPO_ROUTE_DIRECT,
					 NULL, is_staged ? to->node : UNKNOWN, UNKNOWN };
	return 0;
}

void peers_note_refusal(struct gputopo_device *from, struct gputopo_device *to)
{
	LOCKED(&from->environment->peers->lock);

	note_failure(find_pair(from, to), -EIO);
}

const char *peers_get_refusal(const struct gputopo_device *from, const struct gputopo_device *to)
{
	LOCKED(&from->environment->peers->lock);
	const struct pair *pair = find_pair(from, to);

	return pair && pair->failure ? pair->reason : NULL;
}

int gputopo_device_get_route(struct gputopo_device *from, struct gputopo_device *to, size_t size,
			     struct gputopo_route *route, size_t route_size)
{
	struct gputopo_route own = { GPUTOPO_ROUTE_DIRECT, NULL, UNKNOWN, UNKNOWN };
	struct gputopo_device *via;
	int r = to && route ? device_check(from) : error_null_argument();

	if (r == 0 && from->environment != to->environment)
		r = error_set(-EINVAL, "the devices are of different contexts; use one");
	/* The CPU's memory is the host's, which every device reaches. */
	if (r == 0 && !from->backend->is_cpu && !to->backend->is_cpu)
		r = peers_route(from, to, size, 0, &own, &via);
	if (r == 0)
		fill_sized(route, route_size, &own, sizeof(own));
	return r;
}

static struct gputopo_copy_stats stats_of(const struct gputopo_device *device)
{
	struct gputopo_copy_stats stats = {
		engine_of(device)->bytes_by_route[GPUTOPO_ROUTE_DIRECT],
		engine_of(device)->bytes_by_route[GPUTOPO_ROUTE_RELAYED],
		engine_of(device)->bytes_by_route[GPUTOPO_ROUTE_STAGED],
		.batch_fallbacks = engine_of(device)->batch_fallbacks
	};
	LOCKED(&device->environment->peers->lock);
	const struct pair *pair;

	vector_foreach (pair, &device->environment->peers->pairs)
		if (pair->from == device && pair->failure && pair->failure != -ENOTSUP)
			++*(pair->failure == -EBADMSG ? &stats.peers_corrupt :
							&stats.peers_refused);
	return stats;
}

int gputopo_device_get_copy_stats(struct gputopo_device *device, struct gputopo_copy_stats *stats,
				  size_t stats_size)
{
	struct gputopo_copy_stats own;
	int r = stats ? device_check(device) : error_null_argument();

	if (r != 0)
		return r;
	own = stats_of(device);
	fill_sized(stats, stats_size, &own, sizeof(own));
	return 0;
}
