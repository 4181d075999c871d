/* What the searches for a pipe's or a socket's other end share. */
#pragma once

#include <stacktally/proc.h>

struct proc_finder {
	GHashTable *listings;	   /* pid: struct listing, of holders.c */
	GHashTable *holders;	   /* a search's key: struct holder, of holders.c */
	GHashTable *socket_tables; /* network namespace and protocol: struct socket_table */
	int64_t now_us, cleared_us;
	int64_t cpu_limit_ns; /* no new search starts once this thread has used so much CPU */
	int64_t credit_ns;
};

/* ---- finder.c ---- */

bool finder_may_search(const struct proc_finder *finder);

/* ---- holders.c ---- */

struct holder_search {
	pid_t pid, tid;	  /* who waits */
	const char *link; /* as in /proc/PID/fd */
	mode_t access;	  /* S_IRUSR or S_IWUSR: what the holder can do with it */
};

/* S_IRUSR and S_IWUSR as descriptor `fd` allows them, or 0 if it is no longer `link`. */
mode_t holder_access(pid_t pid, pid_t tid, int fd, const char *link);

/* The nearest relative, or else any process, that has the link open. 0 if none is found. */
pid_t holder_find(struct proc_finder *finder, const struct holder_search *search);
void holder_listing_free(void *data);

/* ---- sockets.c ---- */

/* The sockets of one of /proc/net/{tcp,tcp6,udp,udp6}. */
struct socket_table;

struct socket_table *socket_table_parse(const char *text);
void socket_table_free(void *data);

/* Fills in the ends of socket `inode`, and the inode at the other end if that is listed too. */
bool socket_table_find(const struct socket_table *table, uint64_t inode, struct proc_object *object,
		       uint64_t *peer_inode);

/* Fills in the protocol and the ends. Returns the inode at the other end, or 0. */
uint64_t socket_describe(struct proc_finder *finder, pid_t pid, pid_t tid, int fd, uint64_t inode,
			 struct proc_object *object);
