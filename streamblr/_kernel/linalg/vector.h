/* WIDTH doubles as one value. Without the GNU vector extension WIDTH is 1. */
#pragma once
#include <float.h>
#include <math.h>
#include <string.h>

#include "engine.h"
#include "tuning.h"

#if WIDTH > 1
typedef double Vector __attribute__((vector_size(8 * WIDTH), aligned(8), may_alias));
#define INLINE static inline __attribute__((always_inline))
#define RARE static __attribute__((noinline))
#define FLATTEN static __attribute__((flatten))
#define UNROLL _Pragma("GCC unroll 16")
#define NO_UNROLL _Pragma("GCC unroll 1")
#else
typedef double Vector;
#define INLINE static inline
#define RARE static
#define FLATTEN static
#define UNROLL
#define NO_UNROLL
#endif

#define AT(pointer) (*(Vector *)(pointer))
#define ZERO ((Vector){0})
/* Arrays are padded to a multiple of this, the widest vector. */
#define TILE 8

INLINE ptrdiff_t padded(ptrdiff_t n) { return (n + TILE - 1) & -TILE; }
INLINE ptrdiff_t triangle(ptrdiff_t n) { return n * (n + 1) / 2; }
INLINE double square(double a) { return a * a; }
INLINE double lesser(double a, double b) { return a < b ? a : b; }
INLINE double greater(double a, double b) { return a > b ? a : b; }
INLINE double clamp(double a, double low, double high) { return lesser(greater(a, low), high); }
INLINE double limit(double a, double bound) { return clamp(a, -bound, bound); }
INLINE int acceptable(double a) { return fabs(a) <= LARGEST; }
INLINE int is_finite(double a) { return fabs(a) <= DBL_MAX; }

/* Those of each element. A loop over them is what compilers turn into one instruction. */
#define ELEMENTWISE(v, formula) \
    double in[WIDTH], out[WIDTH]; \
    AT(in) = v; \
    NO_UNROLL for (int l = 0; l < WIDTH; l++) out[l] = formula; \
    return AT(out)

INLINE Vector each_limit(Vector v, double bound) { ELEMENTWISE(v, limit(in[l], bound)); }
INLINE Vector each_least(Vector v, double most) { ELEMENTWISE(v, lesser(in[l], most)); }
INLINE Vector each_over(Vector v, double bound) { ELEMENTWISE(v, in[l] > bound ? 1 : 0); }
INLINE Vector each_size(Vector v) { ELEMENTWISE(v, fabs(in[l])); }
INLINE Vector each_root(Vector v) { ELEMENTWISE(v, sqrt(in[l])); }

INLINE double total(Vector v)
{
#if WIDTH == 8
    return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
#elif WIDTH == 4
    return (v[0] + v[2]) + (v[1] + v[3]);
#elif WIDTH == 2
    return v[0] + v[1];
#else
    return v;
#endif
}

/* From values that are in registers. A vector's load would wait for their separate stores. */
INLINE Vector gathered(const double *a)
{
#if WIDTH == 8
    return (Vector){a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]};
#elif WIDTH == 4
    return (Vector){a[0], a[1], a[2], a[3]};
#elif WIDTH == 2
    return (Vector){a[0], a[1]};
#else
    return a[0];
#endif
}

INLINE double last_of(Vector v)
{
#if WIDTH > 1
    return v[WIDTH - 1];
#else
    return v;
#endif
}

/* Each element moves so many places on, and those of `fill` come in before them. */
#if WIDTH == 8
#define PLACES_FROM(from) from, from + 1, from + 2, from + 3, from + 4, from + 5, from + 6, from + 7
#elif WIDTH == 4
#define PLACES_FROM(from) from, from + 1, from + 2, from + 3
#else
#define PLACES_FROM(from) from, from + 1
#endif
#if WIDTH == 1
#define SHIFTED(v, places, fill) (fill)
#elif defined(__clang__)
#define SHIFTED(v, places, fill) __builtin_shufflevector(fill, v, PLACES_FROM(WIDTH - places))
#else
typedef long long Places __attribute__((vector_size(8 * WIDTH)));
typedef double Plain __attribute__((vector_size(8 * WIDTH)));
#define SHIFTED(v, places, fill) \
    __builtin_shuffle((Plain)(fill), (Plain)(v), (Places){PLACES_FROM(WIDTH - places)})
#endif

/* Each element with the sum of those before it. */
INLINE Vector running_sums(Vector v)
{
#if WIDTH > 1
    v += SHIFTED(v, 1, ZERO);
#endif
#if WIDTH > 2
    v += SHIFTED(v, 2, ZERO);
#endif
#if WIDTH > 4
    v += SHIFTED(v, 4, ZERO);
#endif
    return v;
}

INLINE double dot(const double *a, const double *b, ptrdiff_t n)
{
    Vector sum = ZERO, other = ZERO;
    const ptrdiff_t whole = n & -WIDTH, pairs = n & -(2 * WIDTH);
    for (ptrdiff_t i = 0; i < pairs; i += 2 * WIDTH)
        sum += AT(a + i) * AT(b + i), other += AT(a + i + WIDTH) * AT(b + i + WIDTH);
    if (pairs < whole) sum += AT(a + pairs) * AT(b + pairs);
    double result = total(sum + other);
    for (ptrdiff_t i = whole; i < n; i++) result += a[i] * b[i];
    return result;
}

/* a += scale * b */
INLINE void add_scaled(double *__restrict a, double scale, const double *__restrict b, ptrdiff_t n)
{
    for (ptrdiff_t i = 0; i < n; i++) a[i] += scale * b[i];
}
