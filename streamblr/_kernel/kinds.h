/* Every kind of model. Each brings one table of `Operations`, from its own folder. */
#pragma once
#include "adaptive/adaptive.h"
#include "exact/factored.h"
#include "exact/sherman_morrison.h"

static const Operations *const KINDS[] = {&FACTORED, &SHERMAN_MORRISON, &ADAPTIVE, NULL};
