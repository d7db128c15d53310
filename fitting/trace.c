/* Runs a stream through the kernel's detector or machine, and keeps what its score was made of. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine.h"
#define WIDTH 2
#include "alarms/detector.h"
#include "machine/machine.h"

int measure_count(void) { return MEASURES; }

/* Each row gets these in `flags`. One that was measured gets a line of `measures`. */
enum { MEASURED = 1, OPENED = 2 };

void trace(const double *values, int rows, int sensors, int judged_from, double start, double step,
           double threshold, unsigned char *flags, float *measures)
{
    Detector detector = {0, SECONDS_A_DAY, threshold, 0, INFINITY, -INFINITY};
    Machine machine = {sensors, sensors, 1, threshold};
    Layout layout = {0};
    for (int pass = 0; pass < 2; pass++) {
        if (pass) layout.memory = memset(aligned_alloc(64, 64 * layout.size), 0, 8 * layout.size);
        if (sensors == 1) detector_lay_out(&detector, &layout);
        else machine_lay_out(&machine, &layout);
    }
    if (sensors == 1) detector_start(&detector);
    else machine_start(&machine);
    Watch *w = sensors == 1 ? detector.parts : machine.parts;
    for (int k = 0; k < rows; k++, values += sensors) {
        const double time = start + k * step;
        const Observation row = {PLAIN_ROW, *values, time, time, NAN, k ? step : 0, step, time, 1};
        Judgement judgement;
        /* Once a fault has stood for a while, it is the novelty that could open another. */
        const int elder = elder_fault(w);
        const int is_old = elder >= 0 && event_of(w, elder)->rows >= SETTLED_ROWS - 1;
        const int is_apart = is_old && w->faults[elder].deficit < SURE_DEFICIT;
        w->is_measured[0] = w->is_measured[1] = 0;
        if (sensors == 1) {
            detector_learn(&detector, &row, &judgement);
        } else {
            machine_wait(&machine, row.wait, &row, &judgement);
            machine_learn(&machine, values, &row, &judgement);
        }
        const int is_measured = w->is_measured[is_apart] && k >= judged_from;
        flags[k] = MEASURED * is_measured | OPENED * (judgement.opened != 0);
        for (int j = 0; is_measured && j < MEASURES; j++) *measures++ = w->measures[is_apart][j];
    }
    free(layout.memory);
}
