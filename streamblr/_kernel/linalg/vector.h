/* WIDTH doubles as one value. Without the GNU vector extension WIDTH is 1. */
#pragma once
#include <float.h>
#include <math.h>
#include <stdint.h>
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
enum { TILE_VECTORS = TILE / WIDTH };

INLINE ptrdiff_t padded(ptrdiff_t n) { return (n + TILE - 1) & -TILE; }
INLINE ptrdiff_t triangle(ptrdiff_t n) { return n * (n + 1) / 2; }
INLINE double square(double a) { return a * a; }
INLINE double lesser(double a, double b) { return a < b ? a : b; }
INLINE double greater(double a, double b) { return a > b ? a : b; }
INLINE double clamp(double a, double low, double high) { return lesser(greater(a, low), high); }
INLINE double limit(double a, double bound) { return clamp(a, -bound, bound); }
INLINE int acceptable(double a) { return fabs(a) <= LARGEST; }
INLINE int is_finite(double a) { return fabs(a) <= DBL_MAX; }

/* The log of a positive normal number, in steps that a loop can take for several at once. It is
 * 2^exponent times a rest near 1, whose log is twice the series of atanh. */
INLINE double plain_log(double a)
{
    const uint64_t root_half = 0x3FE6A09E667F3BCD, fraction = ((uint64_t)1 << 52) - 1;
    union { double value; uint64_t bits; } whole = {a}, rest, exponent = {0x1p52};
    whole.bits += ((uint64_t)1023 << 52) - root_half;
    rest.bits = (whole.bits & fraction) + root_half;
    exponent.bits |= whole.bits >> 52;
    const double s = (rest.value - 1) / (rest.value + 1);
    double series = 0;
    UNROLL for (int odd = 19; odd > 0; odd -= 2) series = series * (s * s) + 2.0 / odd;
    return (exponent.value - (0x1p52 + 1023)) * log(2) + s * series;
}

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

/* 1 for each of the places from `start` on that is at least `first`, and before `end`. */
INLINE Vector each_between(ptrdiff_t start, ptrdiff_t first, ptrdiff_t end)
{
    static const double OFFSETS[TILE] = {0, 1, 2, 3, 4, 5, 6, 7};
    const Vector places = (double)start + AT(OFFSETS);
    return each_over(places, first - 0.5) - each_over(places, end - 0.5);
}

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

INLINE double largest_of(Vector v)
{
    double values[WIDTH];
    AT(values) = v;
    for (int l = 1; l < WIDTH; l++) values[0] = greater(values[0], values[l]);
    return values[0];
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

/* WIDTH of the elements of a and b, which lie end to end: from one place on, by a step. */
#if WIDTH == 8
#define PLACES(from, step) \
    from, from + step, from + 2 * step, from + 3 * step, from + 4 * step, from + 5 * step, \
        from + 6 * step, from + 7 * step
#elif WIDTH == 4
#define PLACES(from, step) from, from + step, from + 2 * step, from + 3 * step
#else
#define PLACES(from, step) from, from + step
#endif
#if WIDTH == 1
#define PICKED(a, b, from, step) (from ? (b) : (a))
#elif defined(__clang__)
#define PICKED(a, b, from, step) __builtin_shufflevector(a, b, PLACES(from, step))
#else
typedef long long Places __attribute__((vector_size(8 * WIDTH)));
typedef double Plain __attribute__((vector_size(8 * WIDTH)));
#define PICKED(a, b, from, step) \
    __builtin_shuffle((Plain)(a), (Plain)(b), (Places){PLACES(from, step)})
#endif

/* Each element moves so many places on, and those of `fill` come in before them. */
#define SHIFTED(v, places, fill) PICKED(fill, v, WIDTH - places, 1)

/* The totals of WIDTH vectors, which are used up. */
INLINE Vector totals(Vector *v)
{
    UNROLL for (int count = WIDTH / 2; count > 0; count /= 2)
        UNROLL for (int k = 0; k < count; k++)
            v[k] = PICKED(v[2 * k], v[2 * k + 1], 0, 2) + PICKED(v[2 * k], v[2 * k + 1], 1, 2);
    return v[0];
}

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
