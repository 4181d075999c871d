/* A library for host.c. -DHOT=name renames its hot function. */
#include "target.h"

#ifndef HOT
#define HOT hot
#endif

void unused_export(void);
void plugin_run(void);
void plugin_call(void (*callee)(void));
void plugin_nothing(void);

FRAME void unused_export(void)
{
	STAY();
}

__asm__(".text; .globl sizeless_export; .type sizeless_export, @function; sizeless_export: ret");

static inline __attribute__((always_inline)) void inlined(void)
{
	WORK(); /* the hot line */
}

FRAME static void HOT(void)
{
	inlined(); /* the inlined call */
}

FRAME void plugin_run(void)
{
	HOT(); /* the real call */
	STAY();
}

FRAME void plugin_call(void (*callee)(void))
{
	callee();
	STAY();
}

FRAME void plugin_nothing(void)
{
}
