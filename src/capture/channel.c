/* Queues events for the front end, and sends them in batches. */
#include "channel.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

void channel_init(struct channel *channel, int fd)
{
	*channel = (struct channel){ .fd = fd, .bytes = g_string_new(NULL) };
}

void channel_clear(struct channel *channel)
{
	g_string_free(channel->bytes, TRUE);
	g_queue_clear(&channel->files);
}

void channel_send(struct channel *channel, struct capture_event *event, const struct iovec *data,
		  size_t count)
{
	static const char padding[8];
	size_t offset = channel->bytes->len;

	if (channel->broken)
		return;
	event->data_size = 0;
	for (size_t i = 0; i < count; i++)
		event->data_size += data[i].iov_len;

	g_string_append_len(channel->bytes, (const char *)event, sizeof(*event));
	for (size_t i = 0; i < count; i++)
		g_string_append_len(channel->bytes, data[i].iov_base, (gssize)data[i].iov_len);
	g_string_append_len(channel->bytes, padding,
			    (gssize)(offset + event_size(event) - channel->bytes->len));
	if (event->kind == CAPTURE_EVENT_FILE && event->file.fd >= 0)
		g_queue_push_tail(&channel->files, GSIZE_TO_POINTER(offset));
}

void channel_send_text(struct channel *channel, struct capture_event *event, const char *text)
{
	channel_send(channel, event, &(struct iovec){ (void *)text, strlen(text) + 1 }, 1);
}

size_t channel_backlog(const struct channel *channel)
{
	return channel->bytes->len - channel->sent;
}

/* A descriptor travels with the first byte of its event, and alone, so that the receiver can tell
 * which one it had no room for. */
static bool send_some(struct channel *channel)
{
	const GList *file = channel->files.head;
	bool at_file = file && GPOINTER_TO_SIZE(file->data) == channel->sent;
	const GList *next = at_file ? file->next : file;
	size_t end = next ? GPOINTER_TO_SIZE(next->data) : channel->bytes->len;
	struct iovec bytes = { channel->bytes->str + channel->sent, end - channel->sent };
	struct msghdr message = { .msg_iov = &bytes, .msg_iovlen = 1 };
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = { 0 };
	int fd = -1;

	if (at_file) {
		memcpy(&fd, (char *)bytes.iov_base + offsetof(struct capture_event, file.fd),
		       sizeof(fd));
		message.msg_control = control;
		message.msg_controllen = sizeof(control);

		struct cmsghdr *header = CMSG_FIRSTHDR(&message);

		*header = (struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(header), &fd, sizeof(fd));
	}

	ssize_t count = sendmsg(channel->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (count < 0) {
		channel->broken = errno == EPIPE || errno == ECONNRESET;
		return false;
	}
	if (at_file) {
		g_queue_pop_head(&channel->files);
		close(fd);
	}
	channel->sent += (size_t)count;
	return true;
}

void channel_flush(struct channel *channel)
{
	while (channel_backlog(channel) > 0 && send_some(channel))
		;
	channel->left_over = channel->broken ? 0 : channel_backlog(channel);

	/* Moving the rest only once it is the smaller half keeps the cost linear. */
	if (channel->sent < channel_backlog(channel))
		return;
	g_string_erase(channel->bytes, 0, (gssize)channel->sent);
	for (GList *file = channel->files.head; file; file = file->next)
		file->data = GSIZE_TO_POINTER(GPOINTER_TO_SIZE(file->data) - channel->sent);
	channel->sent = 0;
}

void channel_drain(struct channel *channel)
{
	for (channel_flush(channel); channel->left_over; channel_flush(channel))
		poll(&(struct pollfd){ .fd = channel->fd, .events = POLLOUT }, 1, -1);
}
