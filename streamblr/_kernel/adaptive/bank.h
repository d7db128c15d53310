/* Sixteen factored filters with the same rows, one to each vector lane.
 *
 * The arithmetic is factor.h's with every number widened to LANES; U is packed by columns.
 * Column 0 is a flat intercept, so letting the level drift only touches D[0].
 */
#pragma once
#include "linalg/layout.h"

#define LANES 16
#define EACH_LANE for (int l = 0; l < LANES; l++)
#define EACH_VECTOR UNROLL for (int l = 0; l < LANES; l += WIDTH)

typedef double Lanes[LANES];

typedef struct {
    ptrdiff_t n;
    Lanes *diagonal, *target, *upper;
    Lanes *p, *gain, *coefficients;
} Bank;

static Bank bank_lay_out(Layout *layout, ptrdiff_t n)
{
    Bank b = {.n = n};
    b.diagonal = (Lanes *)field(layout, "members.diagonal", n * LANES);
    b.target = (Lanes *)field(layout, "members.target", n * LANES);
    b.upper = (Lanes *)field(layout, "members.upper", triangle(n - 1) * LANES);
    b.p = (Lanes *)scratch(layout, n * LANES);
    b.gain = (Lanes *)scratch(layout, n * LANES);
    b.coefficients = (Lanes *)scratch(layout, n * LANES);
    return b;
}

/* p = U^-T row, for a row that is 0 before column `first`. */
INLINE void bank_solve(Bank *b, const double *row, ptrdiff_t first)
{
    for (ptrdiff_t j = first; j < b->n; j++) {
        Lanes *u = b->upper + triangle(j - 1);
        Vector rest[LANES / WIDTH];
        EACH_VECTOR rest[l / WIDTH] = ZERO + row[j];
        for (ptrdiff_t i = first; i < j; i++)
            EACH_VECTOR rest[l / WIDTH] -= AT(b->p[i] + l) * AT(u[i] + l);
        EACH_VECTOR AT(b->p[j] + l) = rest[l / WIDTH];
    }
}

/* Each member's mean for the row just solved, and the leverage of its features alone. */
INLINE void bank_forecast(const Bank *b, double *means, double *leverages)
{
    EACH_VECTOR {
        Vector mean = AT(b->target[0] + l), leverage = ZERO;
        for (ptrdiff_t j = 1; j < b->n; j++) {
            const Vector p = AT(b->p[j] + l);
            mean += p * AT(b->target[j] + l);
            leverage += p * p / AT(b->diagonal[j] + l);
        }
        AT(means + l) = mean;
        AT(leverages + l) = leverage;
    }
}

/* Learn the row just solved, with a target and a positive weight for each member. */
INLINE void bank_update(Bank *b, const double *row, ptrdiff_t first, const double *y,
                        const double *weights)
{
    Vector weight[LANES / WIDTH], error[LANES / WIDTH], rest[LANES / WIDTH];
    EACH_VECTOR weight[l / WIDTH] = AT(weights + l), error[l / WIDTH] = AT(y + l);
    for (ptrdiff_t j = first; j < b->n; j++) {
        EACH_VECTOR {
            const Vector p = AT(b->p[j] + l), old = AT(b->diagonal[j] + l);
            const Vector grown = old + weight[l / WIDTH] * p * p, share = weight[l / WIDTH] / grown;
            weight[l / WIDTH] = share * old;
            error[l / WIDTH] -= p * AT(b->target[j] + l);
            AT(b->diagonal[j] + l) = grown;
            AT(b->gain[j] + l) = share * p;
            AT(b->target[j] + l) += share * p * error[l / WIDTH];
            rest[l / WIDTH] = ZERO + row[j];
        }
        Lanes *u = b->upper + triangle(j - 1);
        for (ptrdiff_t i = first; i < j; i++) EACH_VECTOR {
            const Vector old = AT(u[i] + l);
            rest[l / WIDTH] -= AT(b->p[i] + l) * old;
            AT(u[i] + l) = old + AT(b->gain[i] + l) * rest[l / WIDTH];
        }
    }
}

/* coefficients = U^-1 z */
static void bank_mean(Bank *b)
{
    memcpy(b->coefficients, b->target, b->n * sizeof(Lanes));
    for (ptrdiff_t j = b->n - 1; j > 0; j--) {
        Lanes *u = b->upper + triangle(j - 1);
        for (ptrdiff_t i = 0; i < j; i++)
            EACH_VECTOR AT(b->coefficients[i] + l) -= AT(u[i] + l) * AT(b->coefficients[j] + l);
    }
}
