/* The tracer's end of its socket to the front end. Sending never waits. */
#pragma once

#include <stacktally/capture.h>
#include <sys/uio.h>

/* What the front end sends. It ends sampling by shutting its side down. */
struct stack_hint {
	uint64_t top;
	pid_t tid;
	int remapped; /* if set, it is about the mappings instead */
};

/* Events start at multiples of eight bytes. */
static inline size_t event_size(const struct capture_event *event)
{
	return sizeof(*event) + (event->data_size + 7) / 8 * 8;
}

struct channel {
	int fd;
	bool broken;	  /* the front end is gone, so events are discarded */
	size_t left_over; /* by the last flush */
	GString *bytes;
	size_t sent;  /* of `bytes` */
	GQueue files; /* the offsets in `bytes` of file events whose descriptor is still to send */
};

void channel_init(struct channel *channel, int fd);
void channel_clear(struct channel *channel);

/* Queues `event` with `count` pieces of data, and takes over a file event's descriptor. */
void channel_send(struct channel *channel, struct capture_event *event, const struct iovec *data,
		  size_t count);
void channel_send_text(struct channel *channel, struct capture_event *event, const char *text);

size_t channel_backlog(const struct channel *channel);

/* Sends what the socket will take. */
void channel_flush(struct channel *channel);

/* Sends everything, however long that takes. Only for when no thread is attached. */
void channel_drain(struct channel *channel);
