/* The ends of a socket, learnt without touching it: from the tables of its network namespace. */
#include "finder.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The start of the kernel's default ip_local_port_range. */
#define FIRST_CLIENT_PORT 32768

#define HEX_DIGITS_PER_WORD 8

/* ---- TCP and UDP ---- */

struct socket_table {
	GHashTable *ends;      /* inode: "LOCAL REMOTE", as the table spells them */
	GHashTable *inodes;    /* the reverse */
	GHashTable *listening; /* a set of ports */
};

struct socket_table *socket_table_parse(const char *text)
{
	struct socket_table *table = g_new(struct socket_table, 1);
	g_auto(GStrv) lines = g_strsplit_set(text, "\n", -1);

	table->ends = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	table->inodes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	table->listening = g_hash_table_new(NULL, NULL);
	for (char **line = lines; *line; line++) {
		char local[33], remote[38];
		unsigned port, state;
		size_t inode;

		if (sscanf(*line, "%*s %32[0-9A-F]:%4x %37s %x %*s %*s %*s %*s %*s %zu", local,
			   &port, remote, &state, &inode) < 5 ||
		    !inode)
			continue;

		char *ends = g_strdup_printf("%s:%04X %s", local, port, remote);

		g_hash_table_insert(table->inodes, g_strdup(ends), GSIZE_TO_POINTER(inode));
		g_hash_table_insert(table->ends, GSIZE_TO_POINTER(inode), ends);
		if (state == TCP_LISTEN)
			g_hash_table_add(table->listening, GUINT_TO_POINTER(port));
	}
	return table;
}

void socket_table_free(void *data)
{
	struct socket_table *table = data;

	g_hash_table_unref(table->ends);
	g_hash_table_unref(table->inodes);
	g_hash_table_unref(table->listening);
	g_free(table);
}

/* The kernel prints an address as the 32-bit words in which it lies in memory. */
static void parse_end(const char *text, struct proc_socket_end *end)
{
	struct in6_addr address = { 0 };
	char digits[33], name[INET6_ADDRSTRLEN];

	if (sscanf(text, "%32[0-9A-F]:%4" SCNx16, digits, &end->port) < 2 || !end->port)
		return;

	size_t words = strlen(digits) / HEX_DIGITS_PER_WORD;

	for (size_t i = 0; i < words; i++)
		sscanf(digits + i * HEX_DIGITS_PER_WORD, "%8" SCNx32, &address.s6_addr32[i]);
	if (words == 1 || IN6_IS_ADDR_V4MAPPED(&address))
		inet_ntop(AF_INET, &address.s6_addr32[words == 1 ? 0 : 3], end->address,
			  sizeof(end->address));
	else
		snprintf(end->address, sizeof(end->address), "[%s]",
			 inet_ntop(AF_INET6, &address, name, sizeof(name)));
}

bool socket_table_find(const struct socket_table *table, uint64_t inode, struct proc_object *object,
		       uint64_t *peer_inode)
{
	const char *ends = g_hash_table_lookup(table->ends, GSIZE_TO_POINTER(inode));

	if (!ends)
		return false;

	g_auto(GStrv) end = g_strsplit(ends, " ", 2);
	g_autofree char *reversed = g_strconcat(end[1], " ", end[0], NULL);

	parse_end(end[0], &object->local);
	parse_end(end[1], &object->remote);
	if (object->local.port < FIRST_CLIENT_PORT ||
	    g_hash_table_contains(table->listening, GUINT_TO_POINTER(object->local.port)))
		object->remote.passing = object->remote.port >= FIRST_CLIENT_PORT;
	else
		object->local.passing = object->remote.port != 0;
	*peer_inode = GPOINTER_TO_SIZE(g_hash_table_lookup(table->inodes, reversed));
	return true;
}

static uint64_t describe_inet(struct proc_finder *finder, pid_t pid, pid_t tid, const char *file,
			      uint64_t inode, struct proc_object *object)
{
	char network[64];
	uint64_t peer_inode = 0;

	proc_read_link(pid, tid, "ns/net", network, sizeof(network));

	g_autofree char *key = g_strconcat(network, file, NULL);
	struct socket_table *table = g_hash_table_lookup(finder->socket_tables, key);

	if ((table && socket_table_find(table, inode, object, &peer_inode)) ||
	    !finder_may_search(finder))
		return peer_inode;

	g_autofree char *text = proc_read_all(pid, tid, file, NULL);

	table = socket_table_parse(text ? text : "");
	g_hash_table_insert(finder->socket_tables, g_steal_pointer(&key), table);
	socket_table_find(table, inode, object, &peer_inode);
	return peer_inode;
}

/* ---- Unix sockets ---- */

static void keep_name(struct proc_socket_end *end, const char *name, size_t length)
{
	memcpy(end->address, name, MIN(length, sizeof(end->address) - 1));
	if (length > 0 && name[0] == '\0')
		end->address[0] = '@';
}

/* /proc does not list the peer; sock_diag(7) does, for a socket in our own network namespace. */
static uint32_t query_unix(int diag, uint32_t inode, struct proc_socket_end *end)
{
	struct {
		struct nlmsghdr header;
		struct unix_diag_req body;
	} request = {
		{ sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0 },
		{ .sdiag_family = AF_UNIX,
		  .udiag_ino = inode,
		  .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER,
		  .udiag_cookie = { ~0U, ~0U } },
	};
	struct {
		struct nlmsghdr header;
		struct unix_diag_msg body;
		struct rtattr attributes[128];
	} reply;
	uint32_t peer = 0;

	if (send(diag, &request, sizeof(request), 0) < 0)
		return 0;

	int left = (int)(recv(diag, &reply, sizeof(reply), MSG_DONTWAIT) -
			 (ssize_t)NLMSG_LENGTH(sizeof(reply.body)));

	if (left < 0 || reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
		return 0;
	for (struct rtattr *item = reply.attributes; RTA_OK(item, left);
	     item = RTA_NEXT(item, left)) {
		if (item->rta_type == UNIX_DIAG_NAME)
			keep_name(end, RTA_DATA(item), RTA_PAYLOAD(item));
		else if (item->rta_type == UNIX_DIAG_PEER)
			memcpy(&peer, RTA_DATA(item), sizeof(peer));
	}
	return peer;
}

static uint64_t describe_unix(struct proc_finder *finder, uint64_t inode,
			      struct proc_object *object)
{
	if (!finder_may_search(finder))
		return 0;

	int diag = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

	if (diag < 0)
		return 0;

	uint32_t peer = query_unix(diag, inode, &object->local);

	if (peer && !object->local.address[0])
		query_unix(diag, peer, &object->remote);
	close(diag);
	return peer;
}

uint64_t socket_describe(struct proc_finder *finder, pid_t pid, pid_t tid, int fd, uint64_t inode,
			 struct proc_object *object)
{
	static const struct {
		const char *kernel_name, *name, *file;
	} protocols[] = {
		{ "TCP", "TCP", "net/tcp" },
		{ "TCPv6", "TCP", "net/tcp6" },
		{ "UDP", "UDP", "net/udp" },
		{ "UDPv6", "UDP", "net/udp6" },
	};
	g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/fd/%d", pid, tid, fd);
	char name[32] = "";

	getxattr(path, "system.sockprotoname", name, sizeof(name) - 1);
	if (g_str_has_prefix(name, "UNIX")) {
		object->protocol = "Unix";
		return describe_unix(finder, inode, object);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(protocols); i++) {
		if (g_str_equal(name, protocols[i].kernel_name)) {
			object->protocol = protocols[i].name;
			return describe_inet(finder, pid, tid, protocols[i].file, inode, object);
		}
	}
	return 0;
}
