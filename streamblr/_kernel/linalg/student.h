/* Tails and quantiles of Student's t, to about 13 digits. An infinite df gives the Gaussian's.
 *
 * With x = df / (df + t^2), the two tails beyond t hold I_x(df / 2, 1 / 2), the regularised
 * incomplete beta function. A monitor needs one for every row, so they are computed here.
 */
#pragma once
#include <float.h>
#include <math.h>

#define ROOT_PI 1.7724538509055160273
#define ROOT_HALF 0.70710678118654752440
/* The series below has all its digits from this df on, and up to this -log x. */
#define SERIES_DF 20.0
#define SERIES_REACH 0.7
/* From this df z^-2 on, the quantile's expansion in 1 / df needs no refining. */
#define EXPANSION_DF 1000.0
/* Both iterations converge in far fewer steps. */
#define MOST_ITERATIONS 200

/* Putting x = exp(-s) turns the beta integral into that of exp(-T s) s^-1/2 h(s), with
 * T = df / 2 - 1 / 4 and h = (sinh(s / 2) / (s / 2))^-1/2. These are h's even Taylor
 * coefficients, and each term integrates to an incomplete gamma function. */
static const double SINH_SERIES[] = {
    1.0, -1.0 / 48, 1.0 / 2560, -7.8796709656084656e-6, 1.6967665791721781e-7,
    -3.8050641917219066e-9, 8.7483775963154073e-11, -2.0445233594119738e-12,
};

static inline double tails_by_series(double df, double s)
{
    const double per_t = 1 / (df / 2 - 0.25), u = s / per_t, root = sqrt(u);
    double upper = erfc(root), whole = 1, edge = root * exp(-u) / ROOT_PI;
    double part = upper, total = 1, order = 0.5;
    for (int k = 1; k < (int)(sizeof SINH_SERIES / sizeof(double)); k++) {
        for (int twice = 0; twice < 2; twice++, order++) {
            upper = (order * upper + edge) * per_t;
            whole *= order * per_t;
            edge *= s;
        }
        part += SINH_SERIES[k] * upper;
        total += SINH_SERIES[k] * whole;
    }
    return part / total;
}

/* The continued fraction of I_x(a, b) (DLMF 8.17.22), by its forward recurrence. */
static inline double beta_fraction(double a, double b, double x)
{
    double top = 1, last_top = 1, bottom = 1 - (a + b) * x / (a + 1), last_bottom = 1, value = 0;
    for (int m = 1; m < MOST_ITERATIONS; m++) {
        const double even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m));
        const double odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1));
        last_top = top + even * last_top, last_bottom = bottom + even * last_bottom;
        top = last_top + odd * top, bottom = last_bottom + odd * bottom;
        /* Over many terms all four would underflow. */
        const double before = value, scale = 1 / bottom;
        last_top *= scale;
        last_bottom *= scale;
        value = top *= scale;
        bottom = 1;
        if (fabs(value - before) <= 4 * DBL_EPSILON * value) break;
    }
    return value;
}

/* log B(df / 2, 1 / 2). For a large df the log-gammas would cancel. */
static inline double student_log_beta(double df)
{
    const double a = df / 2;
    if (df > 1000) return log(ROOT_PI / sqrt(a)) + (1 - 1 / (24 * a * a)) / (8 * a);
    return lgamma(a) - lgamma(a + 0.5) + log(ROOT_PI);
}

/* -log x, for a t whose square may overflow. */
static inline double student_depth(double df, double t)
{
    return t < 1e100 ? log1p(t * t / df) : 2 * log(t) - log(df);
}

static inline double student_log_density(double df, double t)
{
    if (df == INFINITY) return log(ROOT_HALF / ROOT_PI) - t * t / 2;
    return -(df + 1) / 2 * student_depth(df, fabs(t)) - student_log_beta(df) - log(df) / 2;
}

/* The chance of a value further from 0 than t >= 0, on either side. */
static inline double student_tails(double df, double t)
{
    if (df == INFINITY || t == INFINITY || t == 0) return erfc(t * ROOT_HALF);
    const double s = student_depth(df, t), a = df / 2;
    if (df >= SERIES_DF && s < SERIES_REACH) return tails_by_series(df, s);
    const double x = exp(-s), rest = -expm1(-s);
    const double front = exp(-a * s - student_log_beta(df)) * sqrt(rest);
    if (x < (a + 1) / (a + 2.5)) return front / a * beta_fraction(a, 0.5, x);
    return 1 - 2 * front * beta_fraction(0.5, a, rest);
}

/* Newton's method on log tails against log t, which is concave, so that it cannot diverge. */
static inline double refine_bound(double df, double tails, double t)
{
    for (int k = 0; k < MOST_ITERATIONS && t > 0 && t < INFINITY; k++) {
        const double found = student_tails(df, t);
        if (found == 0) { /* underflow: start nearer */
            t = 0.9 * t;
            continue;
        }
        const double slope = 2 * exp(log(t) + student_log_density(df, t) - log(found));
        const double step = log(found / tails) / slope;
        t *= exp(step);
        if (fabs(step) < 1e-9) break;
    }
    return t;
}

/* The t whose two tails hold this chance, between 0 and 1, in the Gaussian. */
static inline double gaussian_bound(double tails)
{
    const double start = tails > 0.5 ? (1 - tails) * ROOT_PI * ROOT_HALF : sqrt(-2 * log(tails));
    return tails > 1 - 1e-8 ? start : refine_bound(INFINITY, tails, start);
}

/* The same for Student's t, given the Gaussian's z (Abramowitz and Stegun 26.7.5). */
static inline double student_bound(double df, double tails, double z)
{
    if (df == INFINITY) return z;
    if (tails > 1 - 1e-8) return (1 - tails) / 2 / exp(student_log_density(df, 0));
    const double q = z * z, k = 1 / df;
    const double g1 = (q + 1) / 4, g2 = ((5 * q + 16) * q + 3) / 96;
    const double g3 = (((3 * q + 19) * q + 17) * q - 15) / 384;
    const double g4 = ((((79 * q + 776) * q + 1482) * q - 1920) * q - 945) / 92160;
    const double expansion = z * (1 + k * (g1 + k * (g2 + k * (g3 + k * g4))));
    if (df > EXPANSION_DF * (q > 4 ? q / 4 : 1)) return expansion;
    /* Far out the tails are a power law, which lies above them everywhere. */
    const double power_law = sqrt(df) * exp((log(2 / df / tails) - student_log_beta(df)) / df);
    return refine_bound(df, tails, df > q && df > 2 ? expansion : power_law);
}
