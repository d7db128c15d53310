/* The loops for processors with AVX-512. */
#include "engine.h"

#ifdef X86_DISPATCH
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512vl,avx2,fma"))), \
                             apply_to = function)
#else
#pragma GCC target("avx512f,avx512vl,avx2,fma")
#endif

#define WIDTH 8
#define ENGINE engine_avx512
#define ENGINE_NAME "avx512"
#include "driver/model.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
