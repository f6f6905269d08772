/* SPDX-License-Identifier: MIT */
#include "tests/support/mix.h"

#define AREA (640 * KIB)
#define AREAS 7
#define PIECES 24

/* Memory of one kind, and what it should hold. */
struct area {
	struct gputopo_place place;
	char *model;
};

struct player {
	const struct mix *mix;
	unsigned int state;
	struct gputopo_queue *queues[3], *queue;
	struct area areas[AREAS];
};

static size_t below(struct player *player, size_t limit)
{
	return (size_t)rand_r(&player->state) % limit;
}

static struct gputopo_device *any_device(struct player *player)
{
	return player->mix->devices[below(player, player->mix->device_count)];
}

static struct gputopo_place at(const struct area *area, size_t offset)
{
	struct gputopo_place place = area->place;

	place.offset = offset;
	return place;
}

/* The first is pageable, the second pinned, the third zero-copy where it can be, and the rest
 * buffers. */
static void make_area(struct player *player, size_t index)
{
	struct gputopo_device *device =
		player->mix->devices[(below(player, 2) * 3 + index) % player->mix->device_count];
	struct area *area = &player->areas[index];
	struct gputopo_queue *queue;

	PERSIST(player, gputopo_queue_new(device, 0, &queue));
	if (index == 0)
		area->place.host = malloc(AREA);
	else if (index == 1)
		PERSIST(player, gputopo_host_alloc(device, AREA, 0, &area->place.host));
	else
		PERSIST(player, gputopo_buffer_new(queue, AREA, index == 2 ? GPUTOPO_ZERO_COPY : 0,
						   &area->place.buffer));
	fill(area->model = malloc(AREA), below(player, MIB), AREA, (unsigned int)index);
	PERSIST(player,
		gputopo_copy(queue, area->place, gputopo_place_at(area->model), AREA, 0, NULL));
	PERSIST(player, gputopo_queue_free(queue));
}

static void one_copy(struct player *player, const struct area *to, const struct area *from)
{
	size_t size = 1 + below(player, AREA >> below(player, 4) * 4);
	size_t to_offset = below(player, AREA - size + 1),
	       from_offset = below(player, AREA - size + 1);
	unsigned int flags = below(player, 6) ? 0 : GPUTOPO_STAGED;

	PERSIST(player, gputopo_copy(player->queue, at(to, to_offset), at(from, from_offset), size,
				     flags, NULL));
	memcpy(to->model + to_offset, from->model + from_offset, size);
}

static void some_pieces(struct player *player, const struct area *to, const struct area *from)
{
	struct gputopo_piece pieces[PIECES];

	for (size_t i = 0; i < PIECES; i++) {
		size_t size = below(player, 20000 >> below(player, 12));

		pieces[i] = (struct gputopo_piece){ at(to, i * (AREA / PIECES) + below(player, 64)),
						    at(from, below(player, AREA - size)), size };
		memcpy(to->model + pieces[i].to.offset, from->model + pieces[i].from.offset, size);
	}
	PERSIST(player, gputopo_copy_pieces(player->queue, pieces, PIECES, 0, NULL));
}

static void one_block(struct player *player, const struct area *to, const struct area *from)
{
	const size_t unit = (size_t)1 << below(player, 5);
	const size_t to_offset = unit * below(player, 99), from_offset = unit * below(player, 99);
	struct gputopo_block block = { unit * (1 + below(player, 40)), 1 + below(player, 9),
				       1 + below(player, 4) };

	block.to_row_stride = block.width + unit * below(player, 9);
	block.from_row_stride = block.width + unit * below(player, 9);
	block.to_plane_stride = block.rows * block.to_row_stride + unit * below(player, 2);
	block.from_plane_stride = (block.rows + 1) * block.from_row_stride;
	PERSIST(player, gputopo_copy_block(player->queue, at(to, to_offset), at(from, from_offset),
					   &block, 0, NULL));
	for (size_t z = 0; z < block.planes; z++)
		for (size_t y = 0; y < block.rows; y++)
			memcpy(to->model + to_offset + z * block.to_plane_stride +
				       y * block.to_row_stride,
			       from->model + from_offset + z * block.from_plane_stride +
				       y * block.from_row_stride,
			       block.width);
}

static void change_queue(struct player *player)
{
	struct gputopo_event *event;

	PERSIST(player, gputopo_queue_record(player->queue, &event));
	player->queue = player->queues[below(player, ARRAY_SIZE(player->queues))];
	PERSIST(player, gputopo_queue_wait_event(player->queue, event));
	gputopo_event_free(event);
}

static void check_area(struct player *player, const struct area *area, unsigned int step)
{
	AUTO_FREE char *seen = malloc(AREA);

	PERSIST(player,
		gputopo_copy(player->queue, gputopo_place_at(seen), area->place, AREA, 0, NULL));
	ck_assert_msg(memcmp(seen, area->model, AREA) == 0, "area %td differs after step %u",
		      area - player->areas, step);
}

static void play(unsigned int thread, void *data)
{
	struct player player = { data, thread + 1 };

	for (size_t i = 0; i < AREAS; i++)
		make_area(&player, i);
	for (size_t i = 0; i < ARRAY_SIZE(player.queues); i++)
		PERSIST(&player, gputopo_queue_new(any_device(&player), 0, &player.queues[i]));
	player.queue = player.queues[0];
	for (unsigned int step = 0; step < player.mix->steps; step++) {
		static void (*const actions[])(struct player *, const struct area *,
					       const struct area *) = { one_copy, one_copy,
									some_pieces, one_block };
		size_t to = below(&player, AREAS),
		       from = (to + 1 + below(&player, AREAS - 1)) % AREAS;

		if (player.mix->before_step)
			player.mix->before_step(&player.state);
		if (below(&player, 3) == 0)
			change_queue(&player);
		actions[below(&player, ARRAY_SIZE(actions))](&player, &player.areas[to],
							     &player.areas[from]);
		if (below(&player, 4) == 0)
			check_area(&player, &player.areas[to], step);
	}
	for (size_t i = 0; i < AREAS; i++) {
		check_area(&player, &player.areas[i], player.mix->steps);
		free(player.areas[i].model);
	}
	free(player.areas[0].place.host);
}

void mix_copies(const struct mix *mix)
{
	struct mix own = *mix;

	in_threads(mix->threads, play, &own);
	/* Fallbacks are part of the mix. */
	rig.warnings = 0;
}
