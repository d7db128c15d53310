/* What the binding sees of the arithmetic. Nothing below this header knows Python:
 * routines work in the caller's memory and return a Status.
 *
 * Precisions are stored relative to the noise precision, so a row of weight 1 adds
 * phi phi' whether the noise is given or learned.
 */
#ifndef STREAMBLR_ENGINE_H
#define STREAMBLR_ENGINE_H

#include <stddef.h>

/* Squares of accepted values leave room for a sum of 1e8 of them. */
#define LARGEST 1e150
/* Outside the accepted range, and finite so that a stored state holds no NaN. */
#define NO_TIME (-1e300)
#define MAX_FIELDS 48
/* A summary starts with this many facts; n coefficients and n deviations follow. */
#define FACTS 4

#ifdef __GNUC__
#define PREFETCH(address) __builtin_prefetch((const void *)(address), 0, 2)
#define PREFETCH_NEAR(address) __builtin_prefetch((const void *)(address), 0, 3)
#else
#define PREFETCH(address)
#define PREFETCH_NEAR(address)
#endif

/* A model of sparse rows has memory for this many columns: the power of two that holds its own. */
static inline ptrdiff_t sparse_room(ptrdiff_t n)
{
    ptrdiff_t room = 8;
    while (room < n) room *= 2;
    return room;
}

typedef enum { OK, BAD_VALUE, TOO_LARGE, LOST_DIGITS, NO_ROOM, NEEDS_TIME, BAD_TARGET } Status;

/* What a forecast is of. Counts are negative binomial, with its mean and variance. */
typedef enum { NUMBERS, COUNTS, YES_OR_NO } Family;

typedef struct {
    int kind;      /* its place in kinds.h */
    int intercept; /* column 0 is the constant 1 */
    int flat;      /* and has no prior */
    int diffuse;   /* nor have the others, wherever the data determine them */
    int shrinks;   /* but a ridge forecasts the rows that they do not support */
    int restrains; /* `precision` alone is their prior, and every row counts in full */
    int precise;   /* a weight divides a row's noise variance, instead of repeating the row */
    int robust;
    int screened;     /* the first rows are checked for spikes in hindsight */
    int notes_absence; /* it keeps `complete` */
    double precision; /* prior precision of a coefficient */
    double noise;     /* noise variance; 0 learns it */
    double forgetting, half_life;
    double drift, drift_per; /* the variance per row, or per this much time */
    double window, duration; /* in rows or in time */
    ptrdiff_t delay, targets;
    ptrdiff_t room; /* for a window's or a sample's rows: a power of two, which NO_ROOM asks to double */
} Options;

/* Student's t with df degrees of freedom and squared scale noise * (1 + leverage). */
typedef struct {
    double mean, noise, leverage, df;
} Prediction;

/* A named run of doubles within a struct. */
typedef struct {
    const char *name;
    size_t offset, count;
} Member;

/* A piece of learned state. Each is ordered so that a new column only appends to it.
 * A tiled field is that many triangles laid out as in factor.h, and count is their side. A field
 * with members holds structs of `stride` doubles, and each member is stored as an array of its own.
 */
typedef struct {
    const char *name;
    size_t offset, count;
    int tiled;
    const Member *members; /* ends at one with no name */
    size_t stride;
    const char *prefix; /* of its name, within a model that holds another */
    int moved;          /* the kind's own `move` carries it into new memory */
} Field;

typedef struct {
    Field fields[MAX_FIELDS];
    int count;
    size_t size; /* of the memory in doubles, scratch space included */
    double *memory;
    const char *prefix;
} Layout;

typedef struct {
    Options options;
    ptrdiff_t n;   /* columns, the intercept included */
    double *row;   /* the row at hand, written by the caller */
    double *known; /* the row whose solve `parts` still holds, if `solved` */
    /* 1 for a column that every learned row has had, as the caller keeps it; or NULL. */
    double *complete;
    ptrdiff_t noted; /* the columns that it has room for */
    /* A sparse kind's row is `count` features' values, in these columns. Others have NULL, and
     * a value for each of the n. */
    ptrdiff_t *columns, count;
    const double *lines; /* a sparse kind's cache line for each column, to fetch ahead */
    double *const *spare; /* where to find `spare` doubles, which any call may write over */
    int solved;
    void *clock, *held, *warmup, *parts;
    double *held_rows, *warmup_rows;
} Model;

/* Rows of a matrix with strides in doubles. y, w, t and forecasts may be NULL. */
typedef struct {
    const double *x, *y, *w, *t;
    ptrdiff_t rows, width, row_stride, column_stride;
    const ptrdiff_t *columns; /* the model's column for each of x's, or -1 */
    double *forecasts;        /* 4 x rows: mean, noise, leverage, df; or rows x classes */
    int means_only;           /* forecasts is 1 x rows */
    double *summaries;        /* rows x a summary, each after its row; or NULL */
    int skips_missing;        /* a NaN in x leaves a row out, and in y only forecasts it */
    int is_unordered;         /* it only teaches, and its rows may be learned in any order */
    double *workspace;        /* `workspace`'s count of doubles, aligned */
    ptrdiff_t failed_row;
} Batch;

/* What a set of rows adds up to, beside the pseudo-rows of its factor. */
typedef struct {
    double rows, residual, log_weights;
} Totals;

typedef struct {
    const char *name;
    /* The place in kinds.h of the kind with this name, or -1. */
    int (*find_kind)(const char *name);
    /* Measure the layout and, if it has memory (zeroed, 64-byte aligned), move in. */
    void (*lay_out)(Model *, Layout *);
    void (*start)(Model *);
    /* Give columns from `first` on their prior. */
    void (*open)(Model *, ptrdiff_t first);
    /* After the fields have been copied from `old`: the rest, for a kind that has any. */
    void (*move)(Model *, const Model *old);
    /* The variance of one coefficient's walk. */
    void (*set_drift)(Model *, ptrdiff_t column, double variance);
    /* Bring the fields up to date. Call it before any is read or copied. */
    void (*settle)(Model *);
    /* Move a field to or from its stored form; returns how many doubles that takes. */
    size_t (*transfer)(const Field *, double *memory, double *stored, int loading);
    int (*sound)(const Model *);
    double (*rows)(const Model *);
    Family (*family)(const Model *);
    /* For a model with as many classes as `targets`: the probability of each. */
    Status (*classify)(Model *, double unseen, double *probabilities);
    /* For such a model, after its sample has been changed: fit it again. */
    void (*revise)(Model *);
    /* The `room` that this batch needs or, with none, that the model should keep after one. */
    ptrdiff_t (*room_for)(const Model *, const Batch *);
    /* Why this is a BAD_TARGET, or NULL. */
    const char *(*objection)(const Model *, double y);
    /* `unseen` is the sum of squares of values that have no column. `scored`: the row's target
     * is at hand, and will be learned next. */
    Status (*forecast)(Model *, double unseen, double t, int scored, Prediction *);
    void (*weigh)(const Model *, double weight, Prediction *); /* for a row of this precision */
    Status (*learn)(Model *, double y, double w, double t);
    /* For the kind named "targets", with an entry for each; see exact/targets.h. */
    Status (*forecast_targets)(Model *, double unseen, Prediction *);
    /* After that. It returns the share of the residuals that was kept. */
    double (*learn_targets)(Model *, const double *y, double w, double *errors);
    /* Whether a failed `learn` of this weight could leave the model half changed. */
    int (*needs_backup)(const Model *, double w);
    size_t (*workspace)(const Model *, int describing);
    size_t (*spare)(const Model *);
    Status (*run)(Model *, Batch *);
    /* The next four return whether the model's kind has them.
     * Sweep in the row with any weight, counting it in the residual alone. */
    int (*fold)(Model *, double y, double w);
    /* Take in other rows by their factor, whose pseudo-rows have the model's columns. */
    int (*absorb)(Model *, const Batch *, Totals);
    /* A summary. Its facts are the rows, then for an exact model df and a deviation over its
     * scale, or for the adaptive one its memory, noise and the level's gain. */
    int (*describe)(Model *, double *out, double *workspace);
    /* The noise that draws of the coefficients go by, unless its posterior is improper. */
    int (*prepare_draws)(Model *, Prediction *noise);
    /* After that: n standard normals become a draw, given the noise's deviation. */
    void (*draw)(Model *, double deviation, double *normals);
    /* Add to the upper triangle of the Gram matrix of [x - centres, 1, y - the last centre]. Its
     * side is padded to a multiple of 8, and the workspace holds GRAM_ROWS such rows of zeros. */
    void (*add_gram)(const Batch *, const double *centres, double *gram);
    /* In series.h. */
    const struct ForecasterEngine *forecaster;
    const struct DetectorEngine *detector;
    const struct MachineEngine *machine;
    const struct TabularEngine *tabular; /* in tabular.h */
} Engine;

#if defined(__x86_64__) && defined(__GNUC__) && !defined(_MSC_VER)
#define X86_DISPATCH 1
extern const Engine engine_avx512, engine_avx2;
#endif
extern const Engine engine_portable;

/* The rank-th fastest engine that this processor runs, or NULL past the last. */
const Engine *available_engine(int rank);

#endif
