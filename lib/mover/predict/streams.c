/* SPDX-License-Identifier: MIT */
#include "lib/mover/predict/streams.h"

#define HITS_CERTAIN 12

static size_t gap(const struct stream *stream, const struct access *access)
{
	size_t ahead = access->offset - stream->last.offset;

	return ahead < -ahead ? ahead : -ahead;
}

/* It may begin inside the last, as a tile with a halo does. Most sweeps begin at the beginning. */
static struct stream begin(const struct stream *nearest, const struct access *access)
{
	size_t stride = nearest ? access->offset - nearest->last.offset : 0;

	if (access->offset == 0)
		return (struct stream){ *access, access->length, 1 };
	return (struct stream){ *access, stride, nearest && stride <= nearest->last.length };
}

void streams_observe(struct streams *streams, const struct access *access)
{
	struct stream *oldest = streams->all, *nearest = NULL, *continued = NULL;

	for (struct stream *stream = streams->all; stream < streams->all + STREAMS_MAX; stream++) {
		oldest = stream->used_at < oldest->used_at ? stream : oldest;
		if (stream->last.region != access->region || stream->last.device != access->device)
			continue;
		if (stream->last.offset + stream->stride == access->offset &&
		    (!continued || stream->hits > continued->hits))
			continued = stream;
		if (gap(stream, access) && (!nearest || gap(stream, access) < gap(nearest, access)))
			nearest = stream;
	}
	/* In a small region, chance alone often continues a young one. */
	if (!continued || !continued->hits || continued->hits > 2)
		streams->trust = trust_after(streams->trust, continued && continued->hits);
	if (continued) {
		continued->last = *access;
		continued->hits++;
	} else {
		*oldest = begin(nearest, access);
		continued = oldest;
	}
	continued->used_at = ++streams->now;
	streams->current = (size_t)(continued - streams->all);
}

const struct stream *streams_current(const struct streams *streams)
{
	const struct stream *stream = &streams->all[streams->current];

	return stream->stride && stream->hits >= (is_trusted(streams->trust) ? 1 : HITS_CERTAIN) ?
		       stream :
		       NULL;
}
