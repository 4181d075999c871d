/* All that knows x86-64: registers, system calls, machine code and the repair stub. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/user.h>

enum arch_abi {
	ARCH_ABI_64,
	ARCH_ABI_32,
};

/* ---- Registers ---- */

/* The DWARF numbers of x86-64. A 32-bit thread's registers sit in their 64-bit namesakes. */
enum {
	ARCH_REG_RESULT = 0,
	ARCH_REG_FP = 6,
	ARCH_REG_SP = 7,
	ARCH_REG_PC = 16,
	ARCH_REG_COUNT = 17,
};

/* Bytes below the stack pointer that a function may use without moving it. */
#define ARCH_RED_ZONE 128

/* Where the mapping of AddressSanitizer's shadow memory starts. */
#define ARCH_ASAN_SHADOW 0x7fff7000

struct arch_regs {
	uint64_t value[ARCH_REG_COUNT];
	uint32_t known; /* bit n: value[n] holds. /proc gives little more than SP and PC. */
	enum arch_abi abi;
};

/* ---- Machine code ---- */

/* Readable code: `size` bytes that belong at `address`. */
struct arch_code {
	const uint8_t *bytes;
	size_t size;
	uint64_t address;
};

/* As much of [start, end) as `code` holds, if it holds `start`. */
struct arch_code arch_code_part(const struct arch_code *code, uint64_t start, uint64_t end);

/* The index in `struct arch_regs` of the ABI's DWARF register `number`, or -1. */
int arch_reg_from_dwarf(enum arch_abi abi, uint64_t number);

/* Bit n: a function must preserve register n for its caller. */
uint32_t arch_preserved_regs(enum arch_abi abi);

enum arch_call_site {
	ARCH_SITE_NONE,
	ARCH_SITE_DIRECT,
	ARCH_SITE_INDIRECT,
};

/* The kind of call instruction that ends at `addr`. A direct one sets `target`. */
enum arch_call_site arch_code_call_before(const struct arch_code *code, uint64_t addr,
					  uint64_t *target);

/* Whether `code` seems to hold a direct jump to `target`, as a tail call does. */
bool arch_code_jumps_to(const struct arch_code *code, uint64_t target);

/* Whether `addr` is an instruction of the stub that a signal handler returns to. If so, the kernel
 * saved the interrupted registers `context` bytes above SP. */
bool arch_code_is_sigreturn(const struct arch_code *code, enum arch_abi abi, uint64_t addr,
			    int32_t *context);

/* Where register `reg` is among those, in bytes; -1 if the ABI has no such register. */
int arch_context_offset(enum arch_abi abi, int reg);

/* Whether `addr` is in the few instructions after a clone system call, which both threads run. */
bool arch_code_follows_clone(const struct arch_code *code, uint64_t addr);

/* A PLT entry: it jumps through the GOT slot at `slot`. */
struct arch_plt_entry {
	uint64_t start, end;
	uint64_t slot;
};

/* Decodes the 64-bit PLT entry around `addr`, if the code there has that shape. */
bool arch_code_plt_entry(const struct arch_code *code, uint64_t addr, struct arch_plt_entry *entry);

/* Where a frame ends, as its 64-bit code tells. The return address is the frame's last word. */
struct arch_frame {
	int base;	  /* ARCH_REG_SP or ARCH_REG_FP */
	int64_t size;	  /* the caller's SP minus `base` */
	int64_t fp_below; /* the caller's FP is saved this far below its SP; 0: it is still in FP */
	bool certain;	  /* no call lay on the way, which might never have returned */
};

enum arch_exit {
	ARCH_EXIT_UNKNOWN,
	ARCH_EXIT_RETURNS,
	ARCH_EXIT_HALTS, /* as only a thread's outermost function does */
};

/* Follows the code from `addr` to its way out. Sets `frame` if that is a return. */
enum arch_exit arch_code_find_exit(const struct arch_code *code, uint64_t addr,
				   struct arch_frame *frame);

/* FP minus SP at `addr`, in the 64-bit function that is all of `function`. False if the distance
 * is not fixed, as after alloca(). */
bool arch_code_frame_depth(const struct arch_code *function, uint64_t addr, int64_t *depth);

/* ---- System calls ---- */

#define ARCH_CALL_ARGS 6

struct arch_call {
	long number; /* negative: the thread is in no system call */
	uint64_t arg[ARCH_CALL_ARGS];
	enum arch_abi abi;
};

/* What a thread that sleeps in the call is waiting for. */
enum arch_wait {
	ARCH_WAIT_OTHER,
	ARCH_WAIT_READ,	     /* object: a descriptor */
	ARCH_WAIT_WRITE,     /* object: a descriptor */
	ARCH_WAIT_ACCEPT,    /* object: a descriptor */
	ARCH_WAIT_CONNECT,   /* object: a descriptor */
	ARCH_WAIT_SYNC,	     /* object: a descriptor */
	ARCH_WAIT_FILE_LOCK, /* object: a descriptor */
	ARCH_WAIT_DEVICE,    /* object: a descriptor */
	ARCH_WAIT_EPOLL,     /* object: the epoll descriptor */
	ARCH_WAIT_POLL,	     /* object: the pollfd array; its length follows */
	ARCH_WAIT_SELECT,    /* object: the descriptor count; the sets follow */
	ARCH_WAIT_ASYNC_IO,
	ARCH_WAIT_PATH,	     /* object: a path in the target's memory */
	ARCH_WAIT_CHILD,     /* object: a pid, or not positive for any */
	ARCH_WAIT_CHILD_ID,  /* object: an id type; the id follows */
	ARCH_WAIT_SPAWN,     /* a vfork parent */
	ARCH_WAIT_FUTEX,     /* object: the word; the operation follows */
	ARCH_WAIT_SEMAPHORE, /* object: a System V id */
	ARCH_WAIT_MESSAGE,   /* object: a System V id */
	ARCH_WAIT_SIGNAL,
	ARCH_WAIT_SLEEP, /* object: the timespec */
};

/* What the call does when a stop interrupts it before it has done anything. */
enum arch_interrupt {
	ARCH_INTERRUPT_RESUMES, /* the kernel restarts it */
	ARCH_INTERRUPT_FAILS,	/* it can return EINTR, and running it again is safe */
	ARCH_INTERRUPT_WATCHED, /* the same, but the second run must be followed to its end */
	ARCH_INTERRUPT_BREAKS,	/* it ends early, and must not be run twice */
};

/* How the call lays out work that a stop can leave half done. */
enum arch_transfer {
	ARCH_TRANSFER_NONE,
	ARCH_TRANSFER_BUFFER,	/* descriptor, buffer, length */
	ARCH_TRANSFER_VECTOR,	/* descriptor, iovec array, count */
	ARCH_TRANSFER_VECTOR2,	/* the same, then an offset in two halves, and RWF_* flags */
	ARCH_TRANSFER_MESSAGE,	/* descriptor, msghdr */
	ARCH_TRANSFER_MESSAGES, /* descriptor, mmsghdr array, count */
	ARCH_TRANSFER_SENDFILE, /* out, in, offset pointer, length */
	ARCH_TRANSFER_SPLICE,	/* in, offset pointer, out, offset pointer, length, flags */
	ARCH_TRANSFER_RANDOM,	/* buffer, length */
	ARCH_TRANSFER_ENTRIES,	/* directory, buffer, length */
	ARCH_TRANSFER_EVENTS,	/* context, least, most, event array, timeout */
	ARCH_TRANSFER_URING,	/* descriptor, to submit, least, flags */
};

struct arch_syscall {
	const char *name;
	long number[2]; /* by enum arch_abi; -1 where the ABI lacks the call */
	enum arch_wait wait;
	int object; /* the argument that `wait` speaks of */
	enum arch_interrupt interrupt;
	enum arch_transfer transfer;
	int msg_flags; /* the argument with MSG_* flags, or 0 */
};

/* The table's row for `call`, or NULL for a call that neither waits nor needs a repair. */
const struct arch_syscall *arch_syscall_find(const struct arch_call *call);

/* i386 can reach the socket calls through one entry, with their arguments in memory. If `call`
 * does, this gives the address of those arguments, else 0. */
uint64_t arch_call_wrapped_args(const struct arch_call *call);

/* Makes such a call the direct one, if the table has a repair for that. */
void arch_call_unwrap(struct arch_call *call, const uint32_t args[ARCH_CALL_ARGS]);

/* Whether the call only carries on a timed wait that a stop interrupted. */
bool arch_call_is_restart(const struct arch_call *call);

static inline size_t arch_word_size(enum arch_abi abi)
{
	return abi == ARCH_ABI_64 ? 8 : 4;
}

/* ---- Registers, as each source gives them ---- */

/* For PTRACE_GETREGS and PTRACE_SETREGS. */
struct arch_context {
	struct user_regs_struct regs;
};

void arch_context_regs(const struct arch_context *context, struct arch_regs *regs);

/* The thread's control block, which a thread library puts at the top of the stack; or 0. */
uint64_t arch_context_thread_block(const struct arch_context *context);

/* False unless the thread is leaving a system call: one that the kernel has already rewound for a
 * restart holds its own number where the result would be. */
bool arch_context_call(const struct arch_context *context, struct arch_call *call, int64_t *result);

/* The kernel still acts on a restart code set this way. */
void arch_context_set_result(struct arch_context *context, int64_t result);

/* Ends the call with `result` for good: it no longer looks like a call in progress. */
void arch_context_end_call(struct arch_context *context, int64_t result);

/* What /proc/PID/syscall shows. */
void arch_sleeper_regs(const struct arch_call *call, uint64_t sp, uint64_t pc,
		       struct arch_regs *regs);

/* The sample_regs_user mask of a perf event, and the number of values that it yields. */
#define ARCH_PERF_REGS_MASK UINT64_C(0xff01ff)
#define ARCH_PERF_REGS_COUNT 17

void arch_perf_regs(const uint64_t *values, enum arch_abi abi, struct arch_regs *regs);

/* If the `size` stack bytes from address `start` hold the frame of a signal that moved the thread
 * to an alternate stack: the stack pointer that the signal interrupted. Else 0. */
uint64_t arch_interrupted_sp(const uint8_t *bytes, size_t size, uint64_t start);

/* ---- Hardware breakpoints ---- */

/* How many a thread can have. */
#define ARCH_BREAKPOINTS 4

/* The sample_regs_user mask for a hit, and the number of values that it yields. */
#define ARCH_HIT_REGS_MASK UINT64_C(0xf001c2)
#define ARCH_HIT_REGS_COUNT 8

/* A thread about to run the instruction at `pc`. */
struct arch_hit {
	uint64_t pc, sp;
	uint64_t popped;    /* where the word lies that a return to `pc` has just taken */
	uint64_t caller;    /* the word at SP: on entering a function, its return address; or 0 */
	uint64_t preserved; /* a hash of the registers that a function leaves as it found them */
};

struct arch_hit arch_hit(const uint64_t *values, uint64_t stack_word, enum arch_abi abi);

#define ARCH_MAX_RETURNS (ARCH_BREAKPOINTS - 1)

/* How a function ends. */
struct arch_returns {
	size_t count; /* of its return instructions; 0 if they are too many, or if it `leaves` */
	uint64_t addresses[ARCH_MAX_RETURNS];
	bool leaves;	 /* it may jump to other code, as a tail call does */
	uint64_t detour; /* one place that it leaves for, or 0 */
	bool loops;	 /* it jumps to its own first instruction */
};

/* `cold` is empty, or the code around `detour`: compilers move a function's rare paths away. */
struct arch_returns arch_code_returns(const struct arch_code *function,
				      const struct arch_code *cold, enum arch_abi abi);

/* A loader makes this call after mapping the linked libraries, and before running any of them. */
bool arch_call_sets_thread_pointer(const struct arch_call *call);

/* ---- The repair stub ---- */

/* Code for the target that makes one system call and returns to the interrupted one's caller with
 * every register as it was. It needs no tracer, so the tracer's death cannot break it. */
const uint8_t *arch_stub_code(enum arch_abi abi, size_t *size);

/* Room for a msghdr and UIO_MAXIOV iovecs. */
#define ARCH_STUB_MAX_DATA (64 + 1024 * 16)

struct arch_stub_job {
	struct arch_call call;
	int64_t done;	 /* the caller gets this ... */
	bool add_result; /* ... plus, if this is set, the call's result if it is positive */

	/* With `poll_events`, the call is made only once the descriptor is ready without any of
	 * `poll_refusals`. */
	int poll_fd, poll_timeout_ms;
	uint16_t poll_events, poll_refusals;

	size_t data_size;
	uint8_t data[ARCH_STUB_MAX_DATA];
};

/* What goes on the thread's stack, below its red zone. */
struct arch_stub_frame {
	uint64_t address;
	size_t size;
	uint8_t bytes[ARCH_STUB_MAX_DATA + 256];
};

/* Where a job's data will be in the target. */
uint64_t arch_stub_data_address(const struct arch_context *caller, size_t data_size);

/* Lays out `frame`, and gives the registers that start the job in the stub at `stub_address`. */
void arch_stub_prepare(const struct arch_context *caller, const struct arch_stub_job *job,
		       uint64_t stub_address, struct arch_stub_frame *frame,
		       struct arch_context *entry);

enum arch_stub_step {
	ARCH_STUB_OUTSIDE,
	ARCH_STUB_BUSY,
	ARCH_STUB_POLLED, /* `result` is poll()'s, and `pollfd` is its argument */
	ARCH_STUB_CALLED, /* `result` is the call's */
};

enum arch_stub_step arch_stub_step(const struct arch_context *context, uint64_t stub_address,
				   int64_t *result, uint64_t *pollfd);

/* ---- Disassembly ---- */

struct arch_instruction {
	uint64_t address;
	size_t size;
	uint64_t target; /* of a direct call or jump, or an operand relative to the PC; else 0 */
	bool branches;	 /* `target` is code */
	char text[200];	 /* in AT&T syntax, as objdump and gdb have it */
};

/* Appends the instructions of `code`. It stops at one that it does not know or that is cut off, and
 * returns how many bytes came before. */
size_t arch_disassemble(enum arch_abi abi, const struct arch_code *code, GArray *instructions);
