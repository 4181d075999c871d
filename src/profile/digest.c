/* Recognises a source file by its contents. */
#include <stacktally/profile.h>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define MAX_SOURCE_BYTES (16 << 20)

uint64_t profile_digest(const void *bytes, size_t size)
{
	return (uint64_t)size << 32 | crc32_z(0, bytes, size);
}

uint64_t profile_source_digest(const char *path, int64_t built_unix_ns)
{
	struct stat status;

	/* The path is the target's word, and merely opening a device can act on it. */
	if (!g_path_is_absolute(path) || stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
	    status.st_size == 0 || status.st_size > MAX_SOURCE_BYTES ||
	    (__int128)status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec > built_unix_ns)
		return 0;

	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd < 0)
		return 0;

	g_autofree char *bytes = g_malloc(status.st_size);
	ssize_t size = read(fd, bytes, status.st_size);

	close(fd);
	return size == status.st_size ? profile_digest(bytes, size) : 0;
}
