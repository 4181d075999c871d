/* What every model exports. All models use the same names, as partners' libraries do. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* Keeps a function whole and under its own name, so that it is easy to find in a profile. */
#ifdef __clang__
#define DISTINCT __attribute__((noinline))
#else
#define DISTINCT __attribute__((noipa))
#endif

void model_init(void);

/* Advances the model by one frame, and returns its output. */
double model_step(long frame);

#ifdef __cplusplus
}
#endif
