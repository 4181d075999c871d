/* What a thread finds when a transfer ends, or when it is taken out of one midway. x86-64 only. */
#include "stream.h"

#include <execinfo.h>
#include <setjmp.h>
#include <sys/uio.h>
#include <ucontext.h>

#define RED_ZONE_WORDS 16
#define KEPT_REGISTERS 12
#define SIGNAL_AFTER_NS (150 * US)

/* All that a system call must leave as it is. */
struct machine {
	uint64_t registers[KEPT_REGISTERS]; /* rdi, rsi, rdx, r10, r8, r9, rbx, rbp, r12 to r15 */
	uint64_t red_zone[RED_ZONE_WORDS];
	uint64_t flags;
	uint64_t vector[2];
};

/* Loads `machine`, makes the call, and stores what it finds afterwards back into `machine`. */
long exact_call(long number, struct machine *machine);
extern const char exact_call_return[];

/* clang-format off */
__asm__(".macro each_register operation\n"
	"	.set offset, 0\n"
	"	.irp r, rdi, rsi, rdx, r10, r8, r9, rbx, rbp, r12, r13, r14, r15\n"
	"	\\operation \\r\n"
	"	.set offset, offset + 8\n"
	"	.endr\n"
	".endm\n"
	".macro load r; mov offset(%rcx), %\\r; .endm\n"
	".macro store r; mov %\\r, offset(%rcx); .endm\n"
	".text\n"
	"exact_call: .cfi_startproc\n"
	"	.irp r, rbx, rbp, r12, r13, r14, r15, rsi\n"
	"	push %\\r; .cfi_adjust_cfa_offset 8; .cfi_rel_offset %\\r, 0\n"
	"	.endr\n"
	"	mov %rdi, %rax; mov %rsi, %rcx\n"
	"	push 224(%rcx); .cfi_adjust_cfa_offset 8; popf; .cfi_adjust_cfa_offset -8\n"
	"	.irp at, 0, 16, 32, 48, 64, 80, 96, 112\n"
	"	movups 96+\\at(%rcx), %xmm0; movups %xmm0, \\at-128(%rsp)\n"
	"	.endr\n"
	"	movups 232(%rcx), %xmm0\n"
	"	each_register load\n"
	"	syscall\n"
	"exact_call_return:\n"
	"	mov (%rsp), %rcx\n"
	"	each_register store\n"
	"	movups %xmm0, 232(%rcx)\n"
	"	.irp at, 0, 16, 32, 48, 64, 80, 96, 112\n"
	"	movups \\at-128(%rsp), %xmm0; movups %xmm0, 96+\\at(%rcx)\n"
	"	.endr\n"
	"	pushf; .cfi_adjust_cfa_offset 8; pop 224(%rcx); .cfi_adjust_cfa_offset -8\n"
	"	.irp r, rsi, r15, r14, r13, r12, rbp, rbx\n"
	"	pop %\\r; .cfi_adjust_cfa_offset -8; .cfi_restore %\\r\n"
	"	.endr\n"
	"	ret; .cfi_endproc\n");
/* clang-format on */

static struct stream stream;
static sigjmp_buf escape;
static volatile sig_atomic_t in_call, is_forked_copy;
static atomic_int cleanups;

static void open_piped_stream(void)
{
	int ends[2];

	MUST(pipe(ends));
	stream = stream_open(ends);
}

/* Sends the stream's next block, and checks that the call changes nothing but its result. */
static long send_block(long number)
{
	static const uint64_t arithmetic_flags = 0x8d5, fixed_flags = 0x202;
	char *block = pattern_at(stream.position);
	struct iovec halves[] = { { block, BLOCK / 2 }, { block + BLOCK / 2, BLOCK / 2 } };
	struct machine before, after;
	long result;

	memcpy(&before, pattern_at(tally->calls), sizeof(before));
	before.registers[0] = stream.fd;
	before.registers[1] = number == SYS_write ? (uintptr_t)block : (uintptr_t)halves;
	before.registers[2] = number == SYS_write ? BLOCK : COUNT(halves);
	before.flags = (before.flags & arithmetic_flags) | fixed_flags;
	after = before;
	in_call = true;
	result = exact_call(number, &after);
	in_call = false;
	for (size_t i = 0; i < sizeof(before) / sizeof(uint64_t); i++)
		if (memcmp((uint64_t *)&before + i, (uint64_t *)&after + i, sizeof(uint64_t)) != 0)
			CORRUPT("word %zu of struct machine changed across the call", i);
	return result;
}

static void registers(const char *call)
{
	open_piped_stream();
	while (running()) {
		long result = send_block(strcmp(call, "write") ? SYS_writev : SYS_write);

		expect(call, result, BLOCK);
		stream_advance(&stream, result);
	}
	stream_close(&stream);
}

/* ---- Signal handlers ---- */

static bool stack_reaches_program(void)
{
	void *frames[8];
	int depth = backtrace(frames, COUNT(frames));

	return depth > 5;
}

static void check_context(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)info, (void)context;
	if (in_call)
		expect("a backtrace from the handler", stack_reaches_program(), true);
}

/* Both copies return from the handler into the call. The new one must not go on writing. */
static void fork_in_handler(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)info;
	if (in_call && ((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX] > SYS_write &&
	    !is_forked_copy) {
		in_call = false;
		is_forked_copy = MUST(fork()) == 0;
	}
}

/* The count that the call was about to return is in the context. */
static void jump_from_handler(int signal, siginfo_t *info, void *context)
{
	const greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs;

	check_context(signal, info, context);
	if (saved[REG_RIP] == (greg_t)exact_call_return) {
		in_call = false;
		stream_advance(&stream, saved[REG_RAX]);
		siglongjmp(escape, 1);
	}
}

static void handlers(const char *name)
{
	static const struct {
		const char *name;
		void (*function)(int, siginfo_t *, void *);
	} handlers[] = {
		{ "backtrace", check_context },
		{ "fork", fork_in_handler },
		{ "siglongjmp", jump_from_handler },
	};

	stack_reaches_program(); /* The first backtrace() loads a library. */
	open_piped_stream();
	handle(SIGUSR1, FIND(handlers, name)->function, 0);
	sigsetjmp(escape, 1);
	for (; running(); tally->calls++) {
		signal_after(SIGNAL_AFTER_NS, 0);
		stream_advance(&stream, send_block(SYS_write));
		if (is_forked_copy)
			_exit(0);
		waitpid(-1, NULL, WNOHANG);
	}
	signal_after(0, 0);
	stream_close(&stream);
}

/* ---- Cancellation ---- */

static void count_cleanup(void *unused)
{
	(void)unused;
	cleanups++;
}

/* Built with -fexceptions, both clean-ups are found by unwinding, as C++ destructors are. */
static void *write_forever(void *fd)
{
	__attribute__((cleanup(count_cleanup))) int guard = 0;

	pthread_cleanup_push(count_cleanup, &guard);
	while (true)
		MUST(write(*(int *)fd, pattern, BLOCK));
	pthread_cleanup_pop(0);
	return NULL;
}

static void cancel(const char *unused)
{
	static char buffer[1 << 16];
	int ends[2];

	(void)unused;
	MUST(pipe(ends));
	while (running()) {
		pthread_t writer = start_thread(write_forever, &ends[1]);

		for (int i = 0; i < 72; i++)
			MUST(read(ends[0], buffer, sizeof(buffer)));
		pthread_cancel(writer);
		pthread_join(writer, NULL);
		expect("the count of clean-ups", atomic_exchange(&cleanups, 0), 2);
	}
}

int main(int argc, char **argv)
{
	static const struct harm_case cases[] = {
		{ "registers", registers },
		{ "handler", handlers },
		{ "cancel", cancel },
	};

	return harm_main(argc, argv, cases, COUNT(cases));
}
