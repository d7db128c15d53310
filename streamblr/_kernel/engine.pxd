cdef extern from "engine.h" nogil:
    const double LARGEST, NO_TIME
    const int FACTS
    enum: MAX_FIELDS

    void PREFETCH(const void *address)
    Py_ssize_t sparse_room(Py_ssize_t n)

    ctypedef enum Status:
        OK, BAD_VALUE, TOO_LARGE, LOST_DIGITS, NO_ROOM, NEEDS_TIME, BAD_TARGET

    ctypedef enum Family:
        NUMBERS, COUNTS, YES_OR_NO

    ctypedef struct Options:
        int kind
        bint intercept, flat, diffuse, shrinks, restrains, precise, robust, screened
        bint notes_absence
        double precision, noise, forgetting, half_life, drift, drift_per, window, duration
        Py_ssize_t delay, targets, room

    ctypedef struct Prediction:
        double mean, noise, leverage, df

    ctypedef struct Member:
        const char *name
        size_t count

    ctypedef struct Field:
        const char *name
        size_t offset, count
        bint tiled
        const Member *members
        size_t stride
        const char *prefix
        bint moved

    ctypedef struct Layout:
        Field fields[MAX_FIELDS]
        int count
        size_t size
        double *memory

    ctypedef struct Model:
        Options options
        Py_ssize_t n
        double *row
        double *complete
        Py_ssize_t noted
        ptrdiff_t *columns
        const double *lines
        double **spare
        Py_ssize_t count

    ctypedef struct Batch:
        const double *x
        const double *y
        const double *w
        const double *t
        Py_ssize_t rows, width, row_stride, column_stride
        const ptrdiff_t *columns
        double *forecasts
        bint means_only
        double *summaries
        bint skips_missing, is_unordered
        double *workspace
        Py_ssize_t failed_row

    ctypedef struct Totals:
        double rows, residual, log_weights

    struct ForecasterEngine
    struct DetectorEngine
    struct MachineEngine

    ctypedef struct Engine:
        const char *name
        int find_kind(const char *name)
        void lay_out(Model *, Layout *)
        void start(Model *)
        void open(Model *, ptrdiff_t first)
        void move(Model *, const Model *old)
        void set_drift(Model *, ptrdiff_t column, double variance)
        void settle(Model *)
        size_t transfer(const Field *, double *memory, double *stored, int loading)
        bint sound(const Model *)
        double rows(const Model *)
        Status forecast(Model *, double unseen, double t, bint scored, Prediction *)
        void weigh(const Model *, double weight, Prediction *)
        Status learn(Model *, double y, double w, double t)
        Status forecast_targets(Model *, double unseen, Prediction *)
        double learn_targets(Model *, const double *y, double w, double *errors)
        Status classify(Model *, double unseen, double *probabilities)
        void revise(Model *)
        Py_ssize_t room_for(const Model *, const Batch *)
        bint needs_backup(const Model *, double w)
        size_t workspace(const Model *, bint describing)
        Family family(const Model *)
        const char *objection(const Model *, double y)
        size_t spare(const Model *)
        Status run(Model *, Batch *) nogil
        bint fold(Model *, double y, double w)
        bint absorb(Model *, const Batch *, Totals)
        bint describe(Model *, double *out, double *workspace)
        bint prepare_draws(Model *, Prediction *noise)
        void draw(Model *, double deviation, double *normals)
        void add_gram(const Batch *, const double *centres, double *gram) nogil
        const ForecasterEngine *forecaster
        const DetectorEngine *detector
        const MachineEngine *machine

    const Engine *available_engine(int rank)


cdef extern from "series.h" nogil:
    enum:
        KNOTS, PATHS, FEATURES_AT_ONCE, FAULT_EVENT, SECOND_FAULT_EVENT, SILENT_EVENT, LIMIT_EVENT
        EVENT_SLOTS
        MOST_DETECTOR_FEATURES
        PARTS, BANK_MEMBERS, BANK_SCALES, BANK_COPIES, MOVING_TERMS
        PLAIN_ROW, BELIEVED_ROW, DOUBTED_ROW, WAITING_ROW, MISSING_ROW, HOLIDAY_ROW
        MOST_SENSORS, NOISE_CAUSE, STUCK_CAUSE, LIMIT_CAUSE
    const double KNOT_REACH

    ctypedef struct Forecaster:
        Py_ssize_t horizon, features
        double periods[2]
        bint has_holidays

    ctypedef struct StepValue:
        double step, clock, y
        const double *x
        bint is_holiday

    ctypedef struct Leads:
        Py_ssize_t count
        const double *leads
        const double *clocks
        const double *are_holidays
        const double *x
        bint is_early

    ctypedef struct BankChoice:
        const double *log_priors
        bint is_sparse
        double centre, unit

    ctypedef struct BankScores:
        double seen

    ctypedef struct KalmanBank:
        Py_ssize_t terms, horizon
        Py_ssize_t marks[2]
        bint has_logs, is_robust
        const double *noise
        const double *damping
        const double *fading
        const double *drift
        double *covariance
        double *means
        double *work
        BankScores *scores

    struct ForecasterEngine:
        void lay_out(Forecaster *, Layout *)
        void start(Forecaster *)
        bint sound(const Forecaster *)
        void read(Forecaster *, const StepValue *)
        void forecast(Forecaster *, const Leads *, double *quantiles, double *parts)
        void learn_bank(KalmanBank *, ptrdiff_t count, const double *x, const double *y)
        void judge_bank(const KalmanBank *, bint is_sparse, double *merits)
        void forecast_bank(const KalmanBank *, const BankChoice *, ptrdiff_t first,
                           ptrdiff_t count, const double *x, double *quantiles, double *parts)
        void past(const Forecaster *, ptrdiff_t count, double *means)
        ptrdiff_t errors(Forecaster *, double *paths, double *sizes)

    ctypedef struct Event:
        double cause, start, end, peak, expected, observed, observed_at, moved, size, severity
        double quantum, lasting, is_covered

    ctypedef struct Detector:
        Py_ssize_t features
        double period, threshold, rarity, above, below
        double *x
        Event *events

    ctypedef struct Observation:
        int use
        double y, time, clock, read, wait, mean_wait, stamp
        bint is_whole

    ctypedef struct Judgement:
        double score
        int opened, changed, closed
        Event *ended

    struct DetectorEngine:
        void lay_out(Detector *, Layout *)
        void start(Detector *)
        bint sound(const Detector *)
        double score(Detector *, const Observation *)
        void learn(Detector *, const Observation *, Judgement *)
        bint wait(Detector *, double waited)

    ctypedef struct Machine:
        Py_ssize_t sensors, watched
        bint raises_events
        double threshold, rarity
        Event *events
        double *means
        double *deviations

    ctypedef struct Blame:
        double blame, expected, observed, quantum, is_off, likeness

    struct MachineEngine:
        void lay_out(Machine *, Layout *)
        void start(Machine *)
        bint sound(const Machine *)
        void learn(Machine *, const double *y, const Observation *, Judgement *)
        void wait(Machine *, double waited, const Observation *row, Judgement *)
        void take_over(Machine *, const Machine *former)
        void blame(const Machine *, int slot, bint has_ended, Blame *out)


cdef extern from "tuning.h":
    const int LEAST_ROOM, MOST_ROOM, GRAM_ROWS
    const double RANK_TOLERANCE, USABLE_DOF


cdef extern from "linalg/counts.h" nogil:
    double count_size(double mean, double variance)
    double count_log_chance(double mean, double variance, double k)
    double count_tail(double mean, double variance, double k, bint above)
    double count_quantile(double mean, double variance, double p)


cdef extern from "linalg/student.h" nogil:
    double student_log_density(double df, double t)
    double student_tails(double df, double t)
    double gaussian_bound(double tails)
    double student_bound(double df, double tails, double z)
