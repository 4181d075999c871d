/* Finds the ways out of a function, so that breakpoints there can see its calls end. */
#include <stacktally/arch.h>

#include <capstone/capstone.h>

static void follow_jump(const struct arch_code *function, const cs_insn *insn,
			struct arch_returns *returns)
{
	const cs_x86_op *operand = &insn->detail->x86.operands[0];
	uint64_t offset = (uint64_t)operand->imm - function->address;

	if (operand->type != X86_OP_IMM || offset >= function->size)
		returns->leaves = true;
	else if (offset == 0)
		returns->loops = true;
}

static void note_return(const cs_insn *insn, struct arch_returns *returns)
{
	if (returns->count < ARCH_MAX_RETURNS)
		returns->addresses[returns->count] = insn->address;
	returns->count++;
}

struct arch_returns arch_code_returns(const struct arch_code *function, enum arch_abi abi)
{
	struct arch_returns returns = { 0 };
	const uint8_t *bytes = function->bytes;
	uint64_t address = function->address;
	size_t size = function->size;
	csh capstone;

	if (!size || cs_open(CS_ARCH_X86, abi == ARCH_ABI_64 ? CS_MODE_64 : CS_MODE_32,
			     &capstone) != CS_ERR_OK)
		return (struct arch_returns){ .leaves = true };
	cs_option(capstone, CS_OPT_DETAIL, CS_OPT_ON);

	cs_insn *insn = cs_malloc(capstone);

	while (cs_disasm_iter(capstone, &bytes, &size, &address, insn)) {
		if (insn->id == X86_INS_RET)
			note_return(insn, &returns);
		else if (cs_insn_group(capstone, insn, CS_GRP_JUMP))
			follow_jump(function, insn, &returns);
	}
	cs_free(insn, 1);
	cs_close(&capstone);

	/* What could not be decoded may hold anything. */
	returns.leaves |= size > 0;
	if (returns.leaves || returns.count > ARCH_MAX_RETURNS)
		returns.count = 0;
	return returns;
}
