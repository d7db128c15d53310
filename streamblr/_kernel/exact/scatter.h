/* The centred rows' scatter matrix, U' W U, where W has the pivots that count. It is never formed.
 * All vectors are padded. */
#pragma once
#include "linalg/factor.h"

typedef struct {
    double *upper, *weights;
    ptrdiff_t n, rows; /* those from here on have no weight. A multiple of TILE */
} Scatter;

/* Its diagonal, and U' W z. */
INLINE void sum_columns(Scatter s, const double *z, double *spreads, double *out)
{
    enum { SUMS = WIDTH < 4 ? 1 : WIDTH / 2 };
    for (ptrdiff_t j = 0; j < s.n; j += TILE) {
        Vector squares[SUMS][TILE_VECTORS] = {0}, sums[SUMS][TILE_VECTORS] = {0};
        for (ptrdiff_t i = 0; i < s.rows && i <= j; i += TILE) {
            const double *u = tile(s.upper, i, j);
            UNROLL for (int k = 0; k < TILE; k++)
                UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
                    const Vector values = AT(u + TILE * k + WIDTH * v);
                    const Vector weighted = s.weights[i + k] * values;
                    squares[k % SUMS][v] += weighted * values;
                    sums[k % SUMS][v] += weighted * z[i + k];
                }
        }
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
            const ptrdiff_t at = j + WIDTH * v;
            Vector spread = AT(s.weights + at), sum = spread * AT(z + at);
            UNROLL for (int k = 0; k < SUMS; k++) spread += squares[k][v], sum += sums[k][v];
            AT(spreads + at) = spread, AT(out + at) = sum;
        }
    }
}

/* out += the corner before row i, with its diagonal, times its entries of `weighted`. */
INLINE void add_corner(Scatter s, ptrdiff_t i, const double *weighted, double *out)
{
    const ptrdiff_t start = i - TILE;
    const double *u = tile(s.upper, start, start);
    UNROLL for (int l = 0; l < TILE; l += WIDTH) {
        Vector sum = AT(out + start + l) + AT(weighted + start + l);
        UNROLL for (int k = 0; k < TILE - 1; k++) sum += weighted[start + k] * AT(u + TILE * k + l);
        AT(out + start + l) = sum;
    }
}

/* Along two strips of eight rows. That from row i on `finds` its entries of `weighted`, which is
 * W U v. That above it has its own already, and `adds` to `out` while it is in the nearest cache.
 * Returns the first one's share of v' U' W U v. */
INLINE Vector along_strips(Scatter s, ptrdiff_t i, int finds, int adds, const double *v,
                           double *weighted, double *out)
{
    Vector sums[TILE] = {0}, share = ZERO;
    double above[TILE];
    if (adds) add_corner(s, i, weighted, out);
    UNROLL for (int k = 0; k < TILE; k++) above[k] = adds ? weighted[i - TILE + k] : 0;
    const double *u = tile(s.upper, i, i);
    for (ptrdiff_t j = i; j < s.n; j += TILE, u += TILE * j)
        UNROLL for (int l = 0; l < TILE; l += WIDTH) {
            Vector sum = AT(out + j + l);
            UNROLL for (int k = 0; k < TILE; k++) {
                if (finds) sums[k] += AT(u + TILE * k + l) * AT(v + j + l);
                if (adds) sum += above[k] * AT(u + TILE * (k - TILE) + l);
            }
            if (adds) AT(out + j + l) = sum;
        }
    if (finds) UNROLL for (int l = 0; l < TILE; l += WIDTH) {
        const Vector image = AT(v + i + l) + totals(sums + l);
        AT(weighted + i + l) = AT(s.weights + i + l) * image;
        share += AT(weighted + i + l) * image;
    }
    return share;
}

/* out = U' W U v, in one pass. Returns v' out. `weighted` is scratch space. */
INLINE double times_scatter(Scatter s, const double *v, double *weighted, double *out)
{
    for (ptrdiff_t j = 0; j < padded(s.n); j += WIDTH) AT(out + j) = ZERO;
    Vector product = along_strips(s, 0, 1, 0, v, weighted, out);
    for (ptrdiff_t i = TILE; i < s.rows; i += TILE)
        product += along_strips(s, i, 1, 1, v, weighted, out);
    along_strips(s, s.rows, 0, 1, v, weighted, out);
    return total(product);
}
