/* The loops for any processor, and the choice among builds. */
#include "engine.h"

#ifdef __GNUC__
#define WIDTH 2
#else
#define WIDTH 1
#endif
#define ENGINE engine_portable
#define ENGINE_NAME "portable"
#include "driver/model.h"

#ifdef X86_DISPATCH
/* Products enough to repay a lowered clock: about a millisecond's. */
#define WIDE_WORK 1e7

static Status mixed_run(Model *m, Batch *b)
{
    const int is_wide = !b->forecasts && (double)b->rows * b->width * b->width > WIDE_WORK;
    return (is_wide ? &engine_avx512 : &engine_avx2)->run(m, b);
}

/* AVX-512 for big batches alone. Before Ice Lake, which brought VBMI2, it lowers the clock for all
 * code, and that costs single rows a fifth of their pace. */
static const Engine *mixed_engine(void)
{
    static Engine mixed;
    if (!mixed.name) {
        mixed = engine_avx2;
        mixed.name = "mixed", mixed.run = mixed_run, mixed.add_gram = engine_avx512.add_gram;
    }
    return &mixed;
}
#endif

const Engine *available_engine(int rank)
{
#ifdef X86_DISPATCH
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl")) {
            if (!__builtin_cpu_supports("avx512vbmi2") && !rank--) return mixed_engine();
            if (!rank--) return &engine_avx512;
        }
        if (!rank--) return &engine_avx2;
    }
#endif
    return rank ? NULL : &engine_portable;
}
