/* Every kind of model. Each brings one table of `Operations`, from its own folder. */
#pragma once
#include "adaptive/adaptive.h"
#include "adaptive/delayed.h"
#include "diagonal/diagonal.h"
#include "exact/factored.h"
#include "exact/sherman_morrison.h"
#include "exact/targets.h"
#include "exact/window.h"
#include "linked/logistic.h"
#include "linked/poisson.h"

static const Operations *const KINDS[] = {
    &FACTORED, &SHERMAN_MORRISON, &WINDOW, &ADAPTIVE, &DELAYED, &DIAGONAL,
    &TARGETS, &LOGISTIC, &POISSON, NULL,
};
