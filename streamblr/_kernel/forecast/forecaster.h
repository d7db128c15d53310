/* Readings into steps, steps into every band, and the bands into a forecast. */
#pragma once
#include "band.h"
#include "bank.h"
#include "effect.h"
#include "occasions.h"

/* The latest step stays open, and is learned once a later one comes. */
typedef struct {
    double step, clock, sum, count;
    double now; /* counts steps as `step` does, except that a long gap is cut short */
    double readings, is_holiday;
} OpenStep;
MEMBERS(OpenStep, step, clock, sum, count, now, readings, is_holiday);

typedef struct {
    int64_t horizon, path_steps; /* between the origins of paths */
    int bands;
    double cycle;
    OpenStep *open;
    double *x_sums, *x;
    Origin *origins; /* a ring of horizon + 1 */
    Season seasons[2];
    Likeness *likeness;
    Band band[MOST_BANDS];
    Ridges fits, spreads;
    Effect effect;
    Occasions occasions;
    Departure departure; /* of the open step */
    double open_value;   /* without its features' effect */
    double *paths; /* a ring of PATHS */
    ShapeTables tables;
} ForecasterParts;

static int divide_leads(ForecasterParts *m)
{
    int64_t lasts[MOST_BANDS] = {m->horizon};
    int bands = 1;
    for (double ratio = BAND_RATIO; lasts[bands - 1] > 1; ratio += BAND_RATIO_STEP, bands++)
        lasts[bands] = (int64_t)greater(round(lasts[bands - 1] / ratio - 0.01), 1);
    for (int count = 0; count < bands; count++) {
        const int64_t last = lasts[bands - 1 - count], first = count ? lasts[bands - count] + 1 : 1;
        const double middle = (first + last) / 2.0;
        const double period = greater(ceil(last / (SNAPSHOTS - 1.0)), LEAST_SNAPSHOT_STEPS);
        /* Errors of neighbouring origins overlap, so a far lead's rows count for less. */
        m->band[count] = (Band){
            count, first, last, (int64_t)period, middle, m->cycle, 1 / sqrt(middle)};
    }
    return bands;
}

static void forecaster_lay_out(Forecaster *f, Layout *layout)
{
    static const char *const shorter[] = {"short.cells", "short"}, *const longer[] = {"long.cells",
                                                                                      "long"};
    static const char *const fits[] = {"fit.diagonal", "fit.target", "fit.upper"};
    static const char *const spreads[] = {"spread.diagonal", "spread.target", "spread.upper"};
    begin_layout(layout);
    ForecasterParts m = {.horizon = f->horizon,
                         .cycle = clamp(f->periods[0], LEAST_CYCLE, MOST_CYCLE)};
    /* Odd, and not a third or a half of a round horizon, so that origins fall all round the clock.
     */
    m.path_steps = (int64_t)(PATH_SHARE * f->horizon) | 1;
    m.bands = divide_leads(&m);
    m.open = STRUCTS(layout, "open", OpenStep, 1);
    m.x_sums = field(layout, "open.features", f->features);
    m.x = scratch(layout, f->features);
    m.origins = STRUCTS(layout, "origin", Origin, f->horizon + 1);
    const double kinds = f->periods[1] ? f->periods[1] / f->periods[0] : 1;
    const int is_nested = kinds <= MOST_KINDS && fabs(kinds - round(kinds)) < 1e-9;
    m.seasons[0] = season_lay_out(layout, shorter, f->periods[0], is_nested ? llround(kinds) : 1,
                                  f->horizon, LEAST_SHORT_DEPTH, SHORT_DEPTH);
    m.seasons[1] =
        season_lay_out(layout, longer, is_nested ? 0 : f->periods[1], 1, f->horizon, 2, LONG_DEPTH);
    m.likeness = STRUCTS(layout, "likeness", Likeness, KIND_PARTS * m.seasons[0].kinds);
    BandScores *scores = STRUCTS(layout, "band", BandScores, m.bands);
    Snapshot *snapshots = STRUCTS(layout, "snapshot", Snapshot, SNAPSHOTS * m.bands);
    m.fits = ridges_lay_out(layout, fits, FIT_TERMS, m.bands);
    m.spreads = ridges_lay_out(layout, spreads, SPREAD_TERMS, m.bands);
    m.paths = field(layout, "paths", PATHS * f->horizon);
    m.effect = effect_lay_out(layout, f->features, f->periods[0], m.cycle);
    m.occasions = occasions_lay_out(layout, f->has_holidays, f->features);
    ForecasterParts *kept = f->parts = keep(layout, &m, sizeof m);
    if (!kept) return;
    fill_shape_tables(&kept->tables);
    for (int k = 0; k < m.bands; k++) {
        Band *b = kept->band + k;
        b->scores = scores + k, b->snapshots = snapshots + SNAPSHOTS * k;
        b->nearest = scores;
        b->fits = &kept->fits, b->spreads = &kept->spreads, b->tables = &kept->tables;
    }
}

INLINE Origin *origin_at(const ForecasterParts *m, int64_t now)
{
    return m->origins + wrapped(now, m->horizon + 1);
}

static void forecaster_start(Forecaster *f)
{
    ForecasterParts *m = f->parts;
    for (int k = 0; k < 2; k++) season_start(m->seasons + k);
    for (int k = 0; m->seasons[0].kinds > 1 && k < KIND_PARTS * m->seasons[0].kinds; k++)
        weigh_likeness(m->seasons, m->likeness, k);
    for (int k = 0; k < m->bands; k++) band_start(m->band + k);
    for (int k = 0; k < ANALOGUES; k++) origin_at(m, -1)->mismatch[k] = -1;
    if (f->features) ridge_start(&m->effect.fit, 0, DBL_MIN);
    occasions_start(&m->occasions);
}

static int forecaster_sound(const Forecaster *f)
{
    const ForecasterParts *m = f->parts;
    return m->open->now >= 0 && m->open->now < 1e15 && ridges_sound(&m->fits, m->bands) &&
           ridges_sound(&m->spreads, m->bands) && ridges_sound(&m->effect.fit, f->features > 0) &&
           ridges_sound(&m->occasions.fits, m->occasions.sorts);
}

INLINE void begin_profile(const ForecasterParts *m, double clock, Profile *p)
{
    p->back = 0, p->off_centre = off_centre_of(m->seasons, clock);
}

/* Bring the profile up to date for a step seen from this origin, unless it is so already. */
static void profile_from(const ForecasterParts *m, const Origin *o, const double places[2],
                         Profile *p)
{
    const int64_t back = cycles_back(m->seasons, places[0], o->place[0]);
    const int64_t long_back = cycles_back(m->seasons + 1, places[1], o->place[1]);
    if (back == p->back && long_back == p->long_back) return;
    p->back = back, p->long_back = long_back;
    find_profiles(m->seasons, m->likeness, places, o->place[0], p);
}

INLINE Marks open_marks(const ForecasterParts *m)
{
    return (Marks){m->open->is_holiday != 0, m->x, m->effect.is_occasion};
}

/* What an ordinary step would have read in place of the open one. */
RARE double without_occasions(ForecasterParts *m, const Origin *o, Profile *p, double y)
{
    Departure *d = &m->departure;
    profile_from(m, o, o->place, p);
    find_departure(&m->occasions, open_marks(m), m->seasons, o, p, m->open->clock, d);
    const double reach = OCCASION_REACH * (p->known ? p->spread : o->move_size[MOVES - 1]);
    const double rest = unshifted(o->shift, y) - d->usual - d->departure;
    return shifted(o->shift, d->usual + limit(rest, reach));
}

/* Work out the open step's origin from its readings so far. */
static Origin *open_origin(ForecasterParts *m, Profile *p)
{
    const OpenStep *open = m->open;
    const Origin *before = origin_at(m, as_index(open->now) - 1);
    Origin *o = origin_at(m, as_index(open->now));
    *o = *before;
    for (int k = 0; k < 2; k++) o->place[k] = place_of(m->seasons + k, open->clock);
    o->is_read = 0, m->departure.count = 0;
    begin_profile(m, open->clock, p);
    if (m->effect.features) find_occasions(&m->occasions, m->effect.is_occasion);
    for (ptrdiff_t j = 0; j < m->effect.features; j++)
        m->effect.ranges[j].ahead = m->effect.ranges[j].smooth;
    if (open->count > 0) {
        for (ptrdiff_t j = 0; j < m->effect.features; j++) m->x[j] = m->x_sums[j] / open->count;
        double y = m->open_value =
            open->sum / open->count - effect_of(&m->effect, m->x, open->clock, 1);
        /* Until a few cycles have shown what is usual, nothing can depart from it. */
        if (o->count > FEW_CYCLES * m->cycle && has_marks(&m->occasions, open_marks(m)))
            y = without_occasions(m, o, p, y);
        o->is_read = has_weight(o, y, m->cycle);
        if (o->is_read) {
            follow_value(o, unshifted(o->shift, y), m->cycle);
            profile_from(m, o, o->place, p);
            if (p->known) {
                p->value[ANALOGUE] = analogue_of(m->seasons, p, o->mismatch);
                follow_profile(o, p, m->cycle);
            }
        }
    }
    fill_slots(o, before, m->seasons);
    for (int k = 0; k < m->bands; k++) band_error_sizes(m->band + k, o, o->error_size[k]);
    return o;
}

/* Between the middles of two bands, each has a say. Returns the usual spread's multiple. */
static double lead_quantiles(const ForecasterParts *m, int64_t origin, const Profile *p,
                             int64_t lead, double *quantiles)
{
    const Band *b = m->band, *last = b + m->bands - 1;
    while (b < last && b[1].middle <= lead) b++;
    const double further = b < last ? (lead - b->middle) / (b[1].middle - b->middle) : 0;
    double spread = 0;
    memset(quantiles, 0, KNOTS * sizeof(double));
    const Origin *o = origin_at(m, origin);
    const int count = 1 + (further > 0);
    const Snapshot *s[2] = {snapshot_at(b, origin), snapshot_at(b + count - 1, origin)};
    BandForecast f[2];
    look_ahead(m->seasons, o, p, (double)lead, &f[0].outlook);
    f[1].outlook = f[0].outlook;
    for (int k = 0; k < count; k++) band_median(s[k], o, f + k);
    for (int k = 0; k < count; k++) band_spread_terms(b + k, s[k], o, (double)lead, f + k);
    for (int k = 0; k < count; k++) band_spread(s[k], f + k);
    for (int k = 0; k < count; k++) {
        const double share = k ? further : 1 - greater(further, 0);
        add_quantiles(s[k], f + k, share, quantiles);
        spread += share * (f[k].spread[0] + f[k].spread[1]) / 2;
    }
    return spread;
}

/* Add the step's error to each path that is under way. A gap leaves a 0. */
static void extend_paths(ForecasterParts *m, int64_t now, const Origin *step, Profile *p)
{
    for (int64_t path = (now - 1) / m->path_steps; path >= 0; path--) {
        const int64_t origin = path * m->path_steps, lead = now - origin;
        if (lead > m->horizon || lead < 1) break;
        double quantiles[KNOTS], *error = m->paths + path % PATHS * m->horizon + lead - 1;
        *error = 0;
        if (!step->is_read || !origin_at(m, origin)->is_read) continue;
        profile_from(m, origin_at(m, origin), step->place, p);
        const double spread = lead_quantiles(m, origin, p, lead, quantiles);
        /* Weighted as a total weights them. */
        *error = normal_score(quantiles, step->value) * sqrt(spread);
    }
}

/* Each band learns from one of its leads. The bands go through each stage together, since a stage
 * would otherwise wait for what the one before has just written. */
static void learn_bands(ForecasterParts *m, int64_t now, const Origin *step, Profile *p)
{
    /* The golden ratio takes each band evenly through its leads. */
    const double turns = now * 0.6180339887498949, turn = turns - floor(turns);
    struct {
        const Band *band;
        const Origin *origin;
        const Snapshot *snapshot;
        double lead;
        BandForecast forecast;
    } lessons[MOST_BANDS], *end = lessons, *each;
    for (const Band *b = m->band; b < m->band + m->bands; b++) {
        const int64_t lead = b->first + (int64_t)(turn * (b->last - b->first + 1));
        const Origin *o = origin_at(m, now - lead);
        if (lead > now || !o->is_read) continue;
        end->band = b, end->origin = o, end->lead = (double)lead;
        end->snapshot = snapshot_at(b, now - lead);
        profile_from(m, o, step->place, p);
        look_ahead(m->seasons, o, p, end->lead, &end->forecast.outlook);
        end++;
    }
    for (each = lessons; each < end; each++)
        band_median(each->snapshot, each->origin, &each->forecast);
    for (each = lessons; each < end; each++)
        band_spread_terms(each->band, each->snapshot, each->origin, each->lead, &each->forecast);
    for (each = lessons; each < end; each++) band_spread(each->snapshot, &each->forecast);
    for (each = lessons; each < end; each++)
        band_learn(each->band, each->snapshot, &each->forecast, step->value);
}

static void learn_step(ForecasterParts *m, int64_t now, const Origin *step, Profile *p)
{
    if (!m->departure.count) learn_bands(m, now, step, p);
    const Origin *before = origin_at(m, now - 1);
    learn_likeness(m->seasons, m->likeness, step->place[0], before->place[0], step->value);
    if (m->occasions.sorts)
        occasions_learn(&m->occasions, open_marks(m), &m->departure,
                        unshifted(step->shift, m->open_value), m->open->clock, m->seasons->period);
    if (!m->effect.features) return;
    const double y = unshifted(step->shift, m->open->sum / m->open->count);
    effect_learn(&m->effect, m->x, m->open->clock, y);
}

static void close_step(ForecasterParts *m)
{
    Profile p;
    const int64_t now = as_index(m->open->now);
    const Origin *step = open_origin(m, &p);
    extend_paths(m, now, step, &p);
    if (step->is_read) learn_step(m, now, step, &p);
    for (const Band *b = m->band; b < m->band + m->bands; b++)
        if ((now + 1) % b->period == 0) take_snapshot(b, now + 1);
    m->open->now++, m->open->sum = m->open->count = 0;
    memset(m->x_sums, 0, m->effect.features * sizeof(double));
}

static void forecaster_read(Forecaster *f, const StepValue *r)
{
    ForecasterParts *m = f->parts;
    OpenStep *open = m->open;
    const int is_first = !open->readings++;
    const double ahead = r->step - open->step;
    if (is_first || ahead != 0) {
        /* No lead spans more of a gap than the horizon. */
        const double most = m->horizon + 1.0, steps = ahead < 0 ? most : lesser(ahead, most);
        for (int64_t k = 0; !is_first && k < steps; k++) close_step(m);
        open->step = r->step, open->clock = r->clock, open->is_holiday = r->is_holiday;
        for (int k = 0; k < 2; k++) season_advance(m->seasons + k, r->clock, is_first);
    }
    if (isnan(r->y)) return;
    open->sum += r->y, open->count++;
    add_scaled(m->x_sums, 1, r->x, f->features);
}

/* Adds the occasions' departure and their doubt to a step's quantiles, and returns the first. */
RARE double with_occasions(const ForecasterParts *m, Marks marks, const Origin *o, const Profile *p,
                           double clock, double *quantiles)
{
    Departure d;
    find_departure(&m->occasions, marks, m->seasons, o, p, clock, &d);
    const double median = quantiles[KNOTS / 2];
    for (int k = 0; k < KNOTS; k++) {
        const double score = KNOT_REACH * (2.0 * k / (KNOTS - 1) - 1);
        const double away = quantiles[k] - median;
        /* A Gaussian's deviation is 1.25 times its mean absolute error. */
        quantiles[k] = median + d.departure + sign_of(score) * hypot(away, 1.25 * d.doubt * score);
    }
    return d.departure;
}

/* At the edge of the hours that have readings, a slot may have had none. The nearest that has had
 * some says more of it than the level does. */
RARE void borrow_profile(const ForecasterParts *m, const Origin *o, const double places[2],
                         Profile *p)
{
    const int64_t reach = 1 + (int64_t)(NEIGHBOURING_SHARE * m->seasons->slots);
    for (int64_t k = 2; k < 2 * (reach + 1) && !p->known; k++) {
        const double near[2] = {places[0] + (k % 2 ? k / 2 : -k / 2), places[1]};
        p->back = 0;
        profile_from(m, o, near, p);
    }
}

static void forecaster_forecast(Forecaster *f, const Leads *leads, double *quantiles, double *parts)
{
    ForecasterParts *m = f->parts;
    Profile p;
    const Origin *o = open_origin(m, &p);
    const int early = leads->is_early;
    const int64_t origin = as_index(m->open->now) - early;
    if (early) o = origin_at(m, origin);
    for (ptrdiff_t i = 0; i < leads->count; i++, quantiles += KNOTS, parts += PARTS) {
        const double clock = leads->clocks[i], level = o->level[SLOW_LEVEL];
        const double places[] = {place_of(m->seasons, clock), place_of(m->seasons + 1, clock)};
        const Marks marks = {leads->are_holidays[i] != 0, leads->x + i * f->features,
                             m->effect.is_occasion};
        begin_profile(m, clock, &p);
        profile_from(m, o, places, &p);
        if (!p.known && o->compared) borrow_profile(m, o, places, &p);
        lead_quantiles(m, origin, &p, as_index(leads->leads[i]) + early, quantiles);
        const double effect = effect_of(&m->effect, marks.x, clock, 0);
        const double departure =
            has_marks(&m->occasions, marks) ? with_occasions(m, marks, o, &p, clock, quantiles) : 0;
        for (int k = 0; k < KNOTS; k++) quantiles[k] = shifted(o->shift, quantiles[k]) + effect;
        parts[LEVEL_PART] = shifted(o->shift, level);
        parts[SHORT_PART] = p.known ? p.value[ALL_CYCLES] - level : 0;
        parts[LONG_PART] = p.known ? p.value[LONG_CYCLES] - p.value[ALL_CYCLES] : 0;
        parts[HOLIDAY_PART] = marks.is_holiday ? departure : 0;
        parts[FEATURE_PART] = effect + departure - parts[HOLIDAY_PART];
    }
}

static ptrdiff_t forecaster_errors(Forecaster *f, double *paths, double *sizes)
{
    ForecasterParts *m = f->parts;
    Profile p;
    const Origin *o = open_origin(m, &p);
    for (const Band *b = m->band; b < m->band + m->bands; b++)
        for (int64_t lead = b->first; lead <= b->last; lead++)
            sizes[lead - 1] = o->error_size[b->index][0];
    const int64_t now = as_index(m->open->now), begun = now > 1 ? (now - 2) / m->path_steps + 1 : 0;
    ptrdiff_t count = 0;
    for (int64_t path = begun > PATHS ? begun - PATHS : 0; path * m->path_steps + m->horizon < now;
         path++)
        memcpy(paths + count++ * m->horizon, m->paths + path % PATHS * m->horizon,
               m->horizon * sizeof(double));
    return count;
}

static void forecaster_past(const Forecaster *f, ptrdiff_t count, double *means)
{
    const ForecasterParts *m = f->parts;
    const Season *s = m->seasons;
    const Origin *o = origin_at(m, as_index(m->open->now) - 1);
    for (ptrdiff_t back = 0; back < count; back++) {
        const int is_kept = s->slots && back < s->recalled * s->period;
        const double mean = is_kept ? *cell_at(s, place_of(s, m->open->clock - back)) : UNREAD;
        means[count - 1 - back] = mean == UNREAD ? NAN : shifted(o->shift, mean);
    }
}

static const struct ForecasterEngine FORECASTER = {
    .lay_out = forecaster_lay_out,
    .start = forecaster_start,
    .sound = forecaster_sound,
    .read = forecaster_read,
    .forecast = forecaster_forecast,
    .errors = forecaster_errors,
    .past = forecaster_past,
    .learn_bank = kalman_learn,
    .judge_bank = judge_filters,
    .forecast_bank = kalman_forecast,
};
