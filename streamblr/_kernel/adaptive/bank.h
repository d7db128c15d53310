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
    Lanes *p, *gain;
} Bank;

static Bank bank_lay_out(Layout *layout, ptrdiff_t n)
{
    Bank b = {.n = n};
    b.diagonal = (Lanes *)field(layout, "members.diagonal", n * LANES);
    b.target = (Lanes *)field(layout, "members.target", n * LANES);
    b.upper = (Lanes *)field(layout, "members.upper", triangle(n - 1) * LANES);
    b.p = (Lanes *)scratch(layout, n * LANES);
    b.gain = (Lanes *)scratch(layout, n * LANES);
    return b;
}

/* Columns go two at a time where they can, which halves the loads of what they share. */
enum { PAIR = 2, LANE_VECTORS = LANES / WIDTH };

INLINE Lanes *bank_column(const Bank *b, ptrdiff_t j) { return b->upper + triangle(j - 1); }

INLINE void solve_pair(const Bank *b, const double *row, ptrdiff_t first, ptrdiff_t j, int count)
{
    Vector rest[PAIR][LANE_VECTORS];
    UNROLL for (int c = 0; c < count; c++) EACH_VECTOR rest[c][l / WIDTH] = ZERO + row[j + c];
    for (ptrdiff_t i = first; i < j; i++) EACH_VECTOR {
        const Vector p = AT(b->p[i] + l);
        UNROLL for (int c = 0; c < count; c++)
            rest[c][l / WIDTH] -= p * AT(bank_column(b, j + c)[i] + l);
    }
    EACH_VECTOR {
        const Vector p = AT(b->p[j] + l) = rest[0][l / WIDTH];
        if (count == PAIR)
            AT(b->p[j + 1] + l) = rest[1][l / WIDTH] - p * AT(bank_column(b, j + 1)[j] + l);
    }
}

/* p = U^-T row, for a row that is 0 before column `first`. */
INLINE void bank_solve(const Bank *bank, const double *row, ptrdiff_t first)
{
    const Bank b = *bank; /* a copy, which no store can be taken to change */
    ptrdiff_t j = first;
    if ((b.n - j) % PAIR) solve_pair(&b, row, first, j++, 1);
    for (; j < b.n; j += PAIR) solve_pair(&b, row, first, j, PAIR);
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

/* Rotate pivot j, which leaves less of the row's weight and of its error. */
INLINE void rotate_pivot(const Bank *b, ptrdiff_t j, Vector *weight, Vector *error)
{
    EACH_VECTOR {
        const Vector p = AT(b->p[j] + l), old = AT(b->diagonal[j] + l);
        const Vector grown = old + weight[l / WIDTH] * p * p, share = weight[l / WIDTH] / grown;
        weight[l / WIDTH] = share * old;
        error[l / WIDTH] -= p * AT(b->target[j] + l);
        AT(b->diagonal[j] + l) = grown;
        AT(b->gain[j] + l) = share * p;
        AT(b->target[j] + l) += share * p * error[l / WIDTH];
    }
}

/* Apply the rotations of the earlier pivots to the pair of columns from j on. */
INLINE void rotate_pair(const Bank *b, const double *row, ptrdiff_t first, ptrdiff_t j)
{
    Vector rest[PAIR][LANE_VECTORS];
    UNROLL for (int c = 0; c < PAIR; c++) EACH_VECTOR rest[c][l / WIDTH] = ZERO + row[j + c];
    for (ptrdiff_t i = first; i < j; i++) EACH_VECTOR {
        const Vector p = AT(b->p[i] + l), gain = AT(b->gain[i] + l);
        UNROLL for (int c = 0; c < PAIR; c++) {
            double *u = bank_column(b, j + c)[i] + l;
            const Vector old = AT(u);
            rest[c][l / WIDTH] -= p * old;
            AT(u) = old + gain * rest[c][l / WIDTH];
        }
    }
    EACH_VECTOR AT(bank_column(b, j + 1)[j] + l) += AT(b->gain[j] + l) * AT(b->p[j + 1] + l);
}

/* Learn the row just solved, with a target and a positive weight for each member. */
INLINE void bank_update(const Bank *bank, const double *row, ptrdiff_t first, const double *y,
                        const double *weights)
{
    const Bank b = *bank;
    Vector weight[LANE_VECTORS], error[LANE_VECTORS];
    EACH_VECTOR weight[l / WIDTH] = AT(weights + l), error[l / WIDTH] = AT(y + l);
    ptrdiff_t j = first;
    if ((b.n - j) % PAIR) rotate_pivot(&b, j++, weight, error);
    for (; j < b.n; j += PAIR) {
        rotate_pivot(&b, j, weight, error);
        rotate_pivot(&b, j + 1, weight, error);
        rotate_pair(&b, row, first, j);
    }
}
