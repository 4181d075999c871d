/* A library whose constructor makes its first call. */
static volatile long steps;

__attribute__((noipa)) void plugin_step(long amount)
{
	steps += amount;
}

__attribute__((constructor)) static void begin(void)
{
	plugin_step(1);
}
