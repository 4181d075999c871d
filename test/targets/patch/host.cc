/*
 * host CASE: runs one case round after round, checks each, and prints the true counts as JSON.
 * With ROUNDS it runs that many at once. Without, it prints "ready", and then obeys lines: a number
 * runs that many rounds and prints "done", and "run" goes on until the next line or the end.
 */
#include <atomic>
#include <chrono>
#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <map>
#include <poll.h>
#include <pthread.h>
#include <stdexcept>
#include <string>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <termios.h>
#include <thread>
#include <ucontext.h>
#include <unistd.h>
#include <utility>
#include <vector>

extern "C" {
uint64_t work(uint64_t value);
void throw_from(int depth, long *destroyed);
void jump_from(int depth, jmp_buf *to);
void wait_for_cancellation(long *destroyed);
int trace_from(int depth, void **frames, int room);
void yield_to(ucontext_t *from, ucontext_t *to);
uint64_t in_handler(uint64_t count);
int load_from(const volatile int *address);
uint64_t call_in_turn(uint64_t value);
}

#define CHECK(condition)                                                        \
	do {                                                                    \
		if (!(condition)) {                                             \
			fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
			_exit(1);                                               \
		}                                                               \
	} while (0)

static const int DEPTH = 4, BATCH = 1000;
static std::map<std::string, long> truth;

static void compute()
{
	for (uint64_t value = 0; value < BATCH; value++)
		CHECK(work(value) == (((value ^ value >> 29) * 0x7feb352d + 1 + value) ^ 1));
}

static void plain()
{
	compute();
	truth["work"] += BATCH;
}

static void in_threads(int count)
{
	pthread_barrier_t barrier;
	std::vector<std::thread> all;

	pthread_barrier_init(&barrier, nullptr, count);
	for (int i = 0; i < count; i++)
		all.emplace_back([&] {
			compute();
			pthread_barrier_wait(&barrier);
			compute();
		});
	for (auto &thread : all)
		thread.join();
	truth["work"] += 2 * count * BATCH;
}

static void exceptions()
{
	long destroyed = 0;

	try {
		throw_from(DEPTH, &destroyed);
	} catch (const std::runtime_error &) {
		destroyed++;
	}
	CHECK(destroyed == DEPTH + 2);
	truth["throw_from"] += DEPTH + 1;
}

static void jumps()
{
	jmp_buf to;

	if (!setjmp(to)) {
		jump_from(DEPTH, &to);
		CHECK(false);
	}
	truth["jump_from"] += DEPTH + 1;
}

static void cancellation()
{
	long destroyed = 0;
	pthread_t thread;
	void *result;

	pthread_create(
		&thread, nullptr,
		[](void *count) -> void * { return wait_for_cancellation((long *)count), nullptr; },
		&destroyed);
	pthread_cancel(thread);
	pthread_join(thread, &result);
	CHECK(result == PTHREAD_CANCELED && destroyed == 1);
	truth["wait_for_cancellation"]++;
}

/* Every frame lies in a file, and each level of the recursion returns to the same place. */
static void backtraces()
{
	void *frames[32];
	int count = trace_from(DEPTH, frames, 32), inside = 0;
	Dl_info found;

	for (int i = 0; i < count; i++) {
		CHECK(dladdr(frames[i], &found));
		inside += found.dli_saddr == (void *)trace_from;
	}
	CHECK(inside == DEPTH + 1 && count > inside + 2 && frames[1] == frames[DEPTH]);
	truth["trace_from"] += DEPTH + 1;
}

static void coroutines()
{
	static ucontext_t outer, inner;
	static char stack[65536];

	getcontext(&inner);
	inner.uc_stack = { stack, 0, sizeof(stack) };
	inner.uc_link = &outer;
	makecontext(
		&inner,
		[] {
			plain();
			yield_to(&inner, &outer);
			plain();
		},
		0);
	yield_to(&outer, &inner);
	plain();
	yield_to(&outer, &inner);
	truth["yield_to"] += 3;
}

static std::atomic<uint64_t> handled;

/* The timer interrupts probes, and its handler runs the same ones. */
static void signals()
{
	const itimerval often = { { 0, 100 }, { 0, 100 } }, never = {};
	const uint64_t before = handled;

	signal(SIGALRM, [](int) { handled = in_handler(handled); });
	setitimer(ITIMER_REAL, &often, nullptr);
	while (handled < before + 5)
		plain();
	setitimer(ITIMER_REAL, &never, nullptr);
	truth["in_handler"] = (long)handled;
}

static void faults()
{
	static sigjmp_buf recovery;
	struct sigaction action = {};

	action.sa_flags = SA_SIGINFO;
	action.sa_sigaction = [](int, siginfo_t *, void *context) {
		CHECK(((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] - (greg_t)load_from <
		      8ul);
		siglongjmp(recovery, 1);
	};
	sigaction(SIGSEGV, &action, nullptr);
	if (!sigsetjmp(recovery, 1))
		CHECK(load_from(nullptr) && false);

	int value = 1;

	CHECK(load_from(&value) == 0x12346);
}

static void await(pid_t child)
{
	int status;

	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void forks(bool executes)
{
	pid_t child = fork();

	if (!child) {
		compute();
		if (executes)
			execl("/bin/true", "true", nullptr);
		_exit(executes);
	}
	await(child);
	truth["work"] += BATCH;
}

/* The child computes for as long as its parent lives. */
static void daemonize()
{
	const pid_t parent = getpid(), child = fork();

	if (child) {
		printf("child %d\n", child);
		return;
	}
	while (getppid() == parent)
		compute();
	_exit(0);
}

/* In a small library a function's address is also its offset in the file. */
static bool is_patched(const void *function)
{
	char original[32];
	Dl_info found;

	CHECK(dladdr(function, &found));

	int fd = open(found.dli_fname, O_RDONLY);

	CHECK(pread(fd, original, sizeof(original), (char *)function - (char *)found.dli_fbase) >
	      0);
	close(fd);
	return memcmp(original, function, sizeof(original)) != 0;
}

/* Two different files take turns at one address. The first stays until it has been patched. */
static void reloads()
{
	for (const char *variable : { "PLUGIN", "OTHER_PLUGIN" }) {
		void *plugin = dlopen(getenv(variable), RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
		auto function = (decltype(&work))dlsym(plugin, "work");
		static bool seen_patched;

		while (!seen_patched && usleep(500) == 0)
			seen_patched = is_patched((void *)function);
		for (int i = rand() % 40; i >= 0; i--, usleep(500))
			CHECK(function(7) == work(7));
		CHECK(dlclose(plugin) == 0);
	}
}

/* Neither may fail or end early. */
static void sleep_in(bool epoll)
{
	static const int epoll_fd = epoll_create1(0);
	const auto began = std::chrono::steady_clock::now();
	epoll_event event;

	CHECK((epoll ? epoll_wait(epoll_fd, &event, 1, 30) : usleep(30000)) == 0);
	CHECK(std::chrono::steady_clock::now() - began >= std::chrono::milliseconds(30));
}

static void receive_in(long us)
{
	const timeval timeout = { us / 1000000, us % 1000000 };
	int pair[2];
	char byte;

	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
	CHECK(setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) == 0);
	CHECK(read(pair[0], &byte, 1) == -1 && errno == EAGAIN);
	close(pair[0]);
	close(pair[1]);
}

static void read_timed_terminal()
{
	const int master = posix_openpt(O_RDWR | O_NOCTTY);
	termios modes = {};
	char byte;

	CHECK(unlockpt(master) == 0);

	const int terminal = open(ptsname(master), O_RDWR | O_NOCTTY);

	modes.c_cflag = CS8 | CREAD;
	modes.c_cc[VTIME] = 255;
	CHECK(tcsetattr(terminal, TCSANOW, &modes) == 0 && read(terminal, &byte, 1) == 0);
}

static void fill_vdso()
{
	auto *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	const uintptr_t end =
		(uintptr_t)header + header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);

	CHECK(pwrite(open("/proc/self/mem", O_RDWR), "x", 1, (end - 1) | 4095) == 1);
}

/* It is looked up, since a program that imports it would always get the compact memory. */
static void lock_memory()
{
	CHECK(((int (*)(int))dlsym(RTLD_DEFAULT, (std::string("mlock") + "all").c_str()))(
		      MCL_FUTURE) == 0);
	CHECK(mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
	plain();
}

/* As large arrays do. The kernel fills the highest gap first. */
static void fill_gaps()
{
	auto reserve = [](size_t size) {
		void *start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		CHECK(start != MAP_FAILED);
		return (uintptr_t)start;
	};
	static const uintptr_t lowest = reserve(4ul << 30);

	while (reserve(64 << 10) > lowest)
		;
	plain();
}

static void change_code()
{
	auto *code = (volatile char *)dlsym(RTLD_DEFAULT, "load_from");
	void *page = (void *)((uintptr_t)code & -4096ul);

	CHECK(mprotect(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
	*code = (char)0xcc;
	CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
}

#include "stepping.h"

static void everything()
{
	for (auto one :
	     { exceptions, jumps, cancellation, backtraces, coroutines, signals, faults })
		one();
	in_threads(2);
	forks(false);
}

static const std::map<std::string, void (*)()> cases = {
	{ "plain", plain },
	{ "threads", [] { in_threads(3); } },
	{ "crowd", [] { in_threads(300); } },
	{ "exceptions", exceptions },
	{ "jumps", jumps },
	{ "cancellation", cancellation },
	{ "backtraces", backtraces },
	{ "coroutines", coroutines },
	{ "signals", signals },
	{ "faults", faults },
	{ "steps", steps },
	{ "forks", [] { forks(false); } },
	{ "execs", [] { forks(true); } },
	{ "daemon", daemonize },
	{ "reloads", reloads },
	{ "locked", lock_memory },
	{ "no-gaps", fill_gaps },
	{ "read", plain },
	{ "nanosleep", [] { sleep_in(false); } },
	{ "epoll", [] { sleep_in(true); } },
	{ "socket", [] { receive_in(30000); } },
	{ "slow-socket", [] { receive_in(600000000); } },
	{ "slow-terminal", read_timed_terminal },
	{ "park", park },
	{ "full-vdso", fill_vdso },
	{ "changed", change_code },
	{ "everything", everything },
};

int main(int argc, char **argv)
{
	auto round = cases.at(argv[1]);
	pollfd input = { STDIN_FILENO, POLLIN, 0 };
	char line[64];

	setvbuf(stdin, nullptr, _IONBF, 0);
	setvbuf(stdout, nullptr, _IOLBF, 0);
	for (long left = argc > 2 ? atol(argv[2]) : 0; left > 0; left--)
		round();
	if (argc <= 2)
		puts("ready");
	while (argc <= 2 && fgets(line, sizeof(line), stdin)) {
		for (long left = atol(line); left > 0; left--)
			round();
		if (strcmp(line, "run\n") != 0)
			puts("done");
		else
			while (poll(&input, 1, 0) <= 0)
				round();
	}
	const char *separator = "";

	putchar('{');
	for (auto &[name, calls] : truth)
		printf("%s\"%s\": %ld", std::exchange(separator, ", "), name.c_str(), calls);
	puts("}");
}
