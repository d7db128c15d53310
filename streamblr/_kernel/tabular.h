/* The loops of the tabular models, which make a raw row's terms and keep their covariance. */
#ifndef STREAMBLR_TABULAR_H
#define STREAMBLR_TABULAR_H

#include "engine.h"

/* The most factors in a term. */
#define DEGREE 3
/* A covariance is stored as the lower triangle of square tiles with this side. */
#define COVARIANCE_TILE 8

/* A function of one cell: `slope * (cell - centre)`, kept from `low` to `high`. With no slope, it
 * is 1 if the cell equals the centre, and else 0. A missing cell, which is NaN, gives `gap`. */
typedef struct {
    double column, centre, slope, low, high, gap;
} TermFactor;

/* The product of its factors, up to the first whose column is negative. */
typedef struct {
    TermFactor factors[DEGREE];
} Term;

typedef struct TabularEngine {
    void (*terms_of_row)(const Term *, ptrdiff_t count, const double *cells, double *values);
    /* `cells` has `rows` values for each column, and `values` gets as many for each term. */
    void (*terms_of_rows)(const Term *, ptrdiff_t count, const double *cells, ptrdiff_t rows,
                          float *values);
    /* A Gaussian of the distance from `point` to each of `count` others, which lie by dimension. */
    void (*bumps)(const float *others, ptrdiff_t count, ptrdiff_t dimensions, const float *point,
                  float *values);
    /* Subtract the outer product of `change` from the covariance, and then multiply it by `x`. */
    void (*sweep)(double *covariance, ptrdiff_t size, const double *change, const double *x,
                  double *product);
    /* Add each row's `width` values to its bin's sums. */
    void (*histogram)(const unsigned char *bins, ptrdiff_t rows, const float *values,
                      ptrdiff_t width, float *sums);
} TabularEngine;

static inline const TabularEngine *tabular_engine(const Engine *engine) { return engine->tabular; }

#endif
