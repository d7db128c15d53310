/* How a machine's sensors go together. One factor holds the regression of each row on the last
 * two. Its leading block is the covariance of a row, and its trailing block that of the errors.
 * Their inverses say what each sensor should read, given all the others.
 */
#pragma once
#include "constants.h"
#include "linked/unit_prior.h"

/* Gaussian values about some centres. The precision is dense, with padded rows. */
typedef struct {
    double *precision, *centres;
    double *values, *weighted; /* of the row in hand: less the centres, and times the precision */
} Ellipse;

typedef struct {
    ptrdiff_t n, width, lags; /* the sensors, that padded, and the columns before the present row */
    Factor factor;
    UnitPrior prior;
    double *row;    /* 1, the last row, the one before, and the present one */
    double *slopes; /* for each of those columns before it, a row over the sensors */
    Ellipse moving, still; /* given the last rows, and not */
    double *work;
} Relations;

static Relations relations_lay_out(Layout *layout, ptrdiff_t n)
{
    static const char *const names[] = {"diagonal", "target", "upper"};
    Relations r = {n, padded(n), 2 * n + 1};
    r.factor = factor_lay_out(layout, 3 * n + 1, names);
    r.prior = unit_prior_lay_out(layout, 3 * n + 1);
    r.row = field(layout, "row", 3 * n + 1);
    r.slopes = field(layout, "slopes", r.lags * r.width);
    r.moving = (Ellipse){field(layout, "moving.precision", n * r.width), scratch(layout, n)};
    r.still.precision = field(layout, "still.precision", n * r.width);
    r.still.centres = field(layout, "still.centres", n);
    r.moving.values = scratch(layout, n), r.moving.weighted = scratch(layout, n);
    r.still.values = scratch(layout, n), r.still.weighted = scratch(layout, n);
    r.work = scratch(layout, r.width);
    return r;
}

static void relations_start(Relations *r)
{
    r->row[0] = 1;
    for (ptrdiff_t j = 1; j < r->factor.n; j++) r->factor.diagonal[j] = UNVARIED;
}

/* The column, among those of `n` sensors, that was column j among those of fewer. */
INLINE ptrdiff_t moved_column(ptrdiff_t j, ptrdiff_t fewer, ptrdiff_t n)
{
    return j ? 1 + (j - 1) / fewer * n + (j - 1) % fewer : 0;
}

/* The further sensors have never varied. */
static void relations_take_over(Relations *r, const Relations *old)
{
    *r->prior.weight = *old->prior.weight;
    for (ptrdiff_t j = 0; j < old->factor.n; j++) {
        const ptrdiff_t k = moved_column(j, old->n, r->n);
        r->row[k] = old->row[j];
        r->factor.diagonal[k] = old->factor.diagonal[j];
        r->prior.means[k] = old->prior.means[j];
        r->prior.squares[k] = old->prior.squares[j];
        r->prior.reach[k] = old->prior.reach[j];
        r->prior.last[k] = old->prior.last[j];
        r->prior.held[k] = old->prior.held[j];
        for (ptrdiff_t i = 0; i < j; i++)
            *entry(r->factor.upper, moved_column(i, old->n, r->n), k) =
                *entry(old->factor.upper, i, j);
    }
}

/* The rows so far had no reading of a sensor that has now come, and would hide how it goes with
 * the others. So they are left the weight of one row for each sensor. */
static void relations_discount(Relations *r)
{
    const double kept = lesser(r->n / *r->prior.weight, 1);
    *r->prior.weight *= kept;
    for (ptrdiff_t j = 0; j < r->factor.n; j++) {
        if (!j || r->prior.held[j] > 0) r->factor.diagonal[j] *= kept;
        r->prior.squares[j] *= kept;
        r->prior.held[j] *= kept;
    }
}

/* The present row becomes the last. */
static void relations_advance(Relations *r)
{
    memcpy(r->row + 1 + r->n, r->row + 1, r->n * sizeof(double));
    memcpy(r->row + 1, r->row + r->lags, r->n * sizeof(double));
}

static void relations_learn(Relations *r, double decay)
{
    Factor *f = &r->factor;
    for (ptrdiff_t j = 0; decay < 1 && j < f->n; j++)
        if (!j || r->prior.held[j] > 0) f->diagonal[j] *= decay;
    if (track_spreads(&r->prior, r->row, f->n, 1, decay, MACHINE_PRIOR))
        top_up_prior(&r->prior, f, 1, 0);
    factor_solve(f, r->row);
    factor_update(f, r->row, 0, 1);
}

/* In place, by Gauss and Jordan. The matrix is positive definite. */
static void invert(double *matrix, ptrdiff_t n, ptrdiff_t width)
{
    for (ptrdiff_t k = 0; k < n; k++) {
        double *pivot_row = matrix + k * width;
        const double per_pivot = 1 / greater(pivot_row[k], LEAST_PIVOT);
        pivot_row[k] = 1;
        for (ptrdiff_t j = 0; j < width; j++) pivot_row[j] *= per_pivot;
        for (double *other = matrix; other < matrix + n * width; other += width) {
            const double share = other[k];
            if (other != pivot_row) other[k] = 0, add_scaled(other, -share, pivot_row, width);
        }
    }
}

INLINE void copy_row_of(const Relations *r, ptrdiff_t i, ptrdiff_t first, double *out)
{
    for (ptrdiff_t j = 0; j < r->n; j++)
        out[j] = first + j > i ? *entry(r->factor.upper, i, first + j) : first + j == i;
}

/* From the block that starts at this column. `floors` are variances that no sensor goes below. */
static void find_precision(Relations *r, ptrdiff_t first, const double *floors, double *out)
{
    const Factor *f = &r->factor;
    memset(out, 0, r->n * r->width * sizeof(double));
    for (ptrdiff_t i = 0; i < r->n; i++) {
        const double variance = f->diagonal[first + i] / f->diagonal[0];
        if (!(r->prior.held[first + i] > 0 && variance > 0)) continue;
        copy_row_of(r, first + i, first, r->work);
        for (ptrdiff_t j = i; j < r->n; j++)
            add_scaled(out + j * r->width, variance * r->work[j], r->work, r->width);
    }
    for (ptrdiff_t i = 0; i < r->n; i++) out[i * r->width + i] += floors[i];
    invert(out, r->n, r->width);
}

/* It costs the cube of the sensors, so it is done about once in twice as many rows. */
static void relations_settle(Relations *r, const double *floors)
{
    for (ptrdiff_t i = r->lags - 1; i >= 0; i--) {
        double *slopes = r->slopes + i * r->width;
        copy_row_of(r, i, r->lags, slopes);
        for (ptrdiff_t j = i + 1; j < r->lags; j++)
            add_scaled(slopes, -*entry(r->factor.upper, i, j), r->slopes + j * r->width, r->width);
    }
    copy_row_of(r, 0, 1, r->still.centres);
    find_precision(r, 1, floors, r->still.precision);
    find_precision(r, r->lags, floors, r->moving.precision);
}

INLINE double own_precision(const Relations *r, const Ellipse *e, ptrdiff_t i)
{
    return greater(e->precision[i * r->width + i], LEAST_PIVOT);
}

/* Where y is NaN, the value becomes what the others imply. */
static void weigh_values(const Relations *r, const Ellipse *e, const double *y, int lacks_some)
{
    for (ptrdiff_t i = 0; i < r->n; i++) e->values[i] = isnan(y[i]) ? 0 : y[i] - e->centres[i];
    for (ptrdiff_t i = 0; i < r->n; i++)
        e->weighted[i] = dot(e->precision + i * r->width, e->values, r->width);
    for (int sweep = 0; lacks_some && sweep < IMPUTING_SWEEPS; sweep++)
        for (ptrdiff_t i = 0; i < r->n; i++) {
            if (!isnan(y[i])) continue;
            const double step = -e->weighted[i] / own_precision(r, e, i);
            e->values[i] += step;
            add_scaled(e->weighted, step, e->precision + i * r->width, r->width);
        }
}

static void relations_weigh(Relations *r, const double *y, int lacks_some)
{
    memset(r->moving.centres, 0, r->width * sizeof(double));
    for (ptrdiff_t j = 0; j < r->lags; j++)
        add_scaled(r->moving.centres, r->row[j], r->slopes + j * r->width, r->width);
    weigh_values(r, &r->moving, y, lacks_some);
    weigh_values(r, &r->still, y, lacks_some);
}

/* How far a sensor is from what the others imply. */
INLINE double departure_of(const Relations *r, const Ellipse *e, ptrdiff_t i)
{
    const double departure = e->weighted[i] / own_precision(r, e, i);
    return is_finite(departure) ? limit(departure, LARGEST) : LARGEST;
}
