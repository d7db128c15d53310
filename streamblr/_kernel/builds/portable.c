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

const Engine *available_engine(int rank)
{
#ifdef X86_DISPATCH
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && !rank--)
            return &engine_avx512;
        if (!rank--) return &engine_avx2;
    }
#endif
    return rank ? NULL : &engine_portable;
}
