/* The values of a basis's terms, for one row or for a whole sample. */
#pragma once
#include <stdint.h>

#include "linalg/vector.h"
#include "tabular.h"

INLINE double ramp_at(TermFactor f, double cell)
{
    const double value = clamp(f.slope * (cell - f.centre), f.low, f.high);
    return cell == cell ? value : f.gap;
}

INLINE double indicator_at(TermFactor f, double cell)
{
    const double value = cell == f.centre ? 1 : 0;
    return cell == cell ? value : f.gap;
}

static void terms_of_row(const Term *terms, ptrdiff_t count, const double *cells, double *values)
{
    for (ptrdiff_t k = 0; k < count; k++) {
        double value = 1;
        for (int j = 0; j < DEGREE && terms[k].factors[j].column >= 0; j++) {
            const TermFactor f = terms[k].factors[j];
            const double cell = cells[(ptrdiff_t)f.column];
            value *= f.slope ? ramp_at(f, cell) : indicator_at(f, cell);
        }
        values[k] = value;
    }
}

static void terms_of_rows(const Term *terms, ptrdiff_t count, const double *cells, ptrdiff_t rows,
                          float *values)
{
    for (ptrdiff_t k = 0; k < count; k++) {
        float *__restrict out = values + k * rows;
        for (ptrdiff_t i = 0; i < rows; i++) out[i] = 1;
        for (int j = 0; j < DEGREE && terms[k].factors[j].column >= 0; j++) {
            const TermFactor f = terms[k].factors[j];
            const double *__restrict column = cells + (ptrdiff_t)f.column * rows;
            if (f.slope)
                for (ptrdiff_t i = 0; i < rows; i++) out[i] *= (float)ramp_at(f, column[i]);
            else
                for (ptrdiff_t i = 0; i < rows; i++) out[i] *= (float)indicator_at(f, column[i]);
        }
    }
}

/* 2^power for a power of at most 0, to seven digits, in steps that a compiler can vectorise. It
 * stops short of values whose squares would be subnormal, since those are slow. */
INLINE float power_of_two(float power)
{
    power = power < -40 ? -40 : power;
    const int32_t whole = (int32_t)(power - 0.5f), bits = (whole + 127) << 23;
    const float x = (power - (float)whole) * 0.693147181f;
    const float series =
        1 + x * (1 + x * (1 / 2.f + x * (1 / 6.f + x * (1 / 24.f + x * (1 / 120.f + x / 720.f)))));
    float scale;
    memcpy(&scale, &bits, sizeof scale);
    return scale * series;
}

static void bumps(const float *others, ptrdiff_t count, ptrdiff_t dimensions, const float *point,
                  float *__restrict values)
{
    enum { BLOCK = 64 };
    for (ptrdiff_t first = 0; first < count; first += BLOCK) {
        float squares[BLOCK] = {0};
        const ptrdiff_t size = count - first < BLOCK ? count - first : BLOCK;
        for (ptrdiff_t d = 0; d < dimensions; d++) {
            const float *along = others + d * count + first, at = point[d];
            if (size == BLOCK)
                for (int i = 0; i < BLOCK; i++) squares[i] += (along[i] - at) * (along[i] - at);
            else
                for (int i = 0; i < size; i++) squares[i] += (along[i] - at) * (along[i] - at);
        }
        for (int i = 0; i < size; i++) values[first + i] = power_of_two(-0.721347520f * squares[i]);
    }
}
