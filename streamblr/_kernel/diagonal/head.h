/* The measurements among sparse rows, such as a price beside one-hot stores.
 *
 * They are in nearly every row and far from 0, so their slopes go with the intercept and with each
 * other. Dropping those correlations would freeze them at their first guesses. So they share an
 * exact factor with the intercept, by default under a unit prior, which frees them of their units.
 */
#pragma once
#include "linked/unit_prior.h"

typedef struct {
    double count;               /* of its features; with 0, the intercept is on its own */
    double columns[HEAD_WIDTH]; /* theirs in the model, from index 1 on */
} HeadColumns;
MEMBERS(HeadColumns, count, columns);

typedef struct {
    HeadColumns *columns;
    UnitPrior prior;
    Factor factors[DIAGONAL_FITS];
    double *row;
} Head;

static Head head_lay_out(Layout *layout)
{
    static const char *const prefixes[] = {"head0.", "head1.", "head2.", "head3."};
    static const char *const names[] = {"diagonal", "target", "upper"};
    Head h = {STRUCTS(layout, "head", HeadColumns, 1), unit_prior_lay_out(layout, HEAD_WIDTH)};
    for (int fit = 0; fit < DIAGONAL_FITS; fit++) {
        layout->prefix = prefixes[fit];
        h.factors[fit] = factor_lay_out(layout, HEAD_WIDTH, names);
    }
    layout->prefix = "";
    h.row = scratch(layout, HEAD_WIDTH);
    return h;
}

INLINE ptrdiff_t head_size(const Head *h) { return (ptrdiff_t)h->columns->count; }

/* From the first row: its largest values, other than the 1s of categories. */
static void choose_head(Head *h, const Model *m)
{
    HeadColumns *chosen = h->columns;
    for (ptrdiff_t k = 0; k < m->count; k++) {
        ptrdiff_t larger = 0;
        for (ptrdiff_t j = 0; j < m->count && larger < HEAD_WIDTH; j++)
            larger += m->row[j] != 1 && fabs(m->row[j]) > fabs(m->row[k]);
        if (m->row[k] != 1 && larger < HEAD_WIDTH - 1 && chosen->count < HEAD_WIDTH - 1)
            chosen->columns[(int)++chosen->count] = (double)m->columns[k];
    }
    for (int fit = 0; fit < DIAGONAL_FITS; fit++)
        for (ptrdiff_t j = 0; j < HEAD_WIDTH; j++) h->factors[fit].diagonal[j] = j ? UNVARIED : 0;
}

/* Its place in the head, or 0. */
INLINE ptrdiff_t place_in_head(const Head *h, ptrdiff_t column)
{
    for (ptrdiff_t j = 1; j <= head_size(h); j++)
        if (h->columns->columns[j] == column) return j;
    return 0;
}

/* Whether some feature is far enough from 0, in enough rows, to need the head. */
static int is_head_needed(const Head *h)
{
    int is_needed = 0;
    for (ptrdiff_t j = 1; j <= head_size(h); j++)
        is_needed |= square(h->prior.means[j]) * *h->prior.weight > h->prior.squares[j];
    return is_needed;
}

/* The means and the relative variances of a fit's coefficients. */
static void describe_head(const Head *h, int fit, double *means, double *variances)
{
    double per_pivot[HEAD_WIDTH], inverse[HEAD_WIDTH * HEAD_WIDTH];
    Factor whole = h->factors[fit];
    whole.n = HEAD_WIDTH;
    for (ptrdiff_t j = 0; j < HEAD_WIDTH; j++) per_pivot[j] = 1 / greater(whole.diagonal[j], TINY);
    factor_mean(&whole, means);
    factor_variances(&whole, per_pivot, variances, inverse);
}
