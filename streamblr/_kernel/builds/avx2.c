/* The loops for processors with AVX2 and FMA. */
#include "engine.h"

#ifdef X86_DISPATCH
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define WIDTH 4
#define ENGINE engine_avx2
#define ENGINE_NAME "avx2"
#include "driver/model.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
