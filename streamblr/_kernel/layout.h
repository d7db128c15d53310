/* Carving one block of memory into stored fields and scratch space. */
#pragma once
#include "vector.h"

#define DOUBLES_IN(type) ((sizeof(type) + sizeof(double) - 1) / sizeof(double))

static double *scratch(Layout *layout, size_t count)
{
    size_t offset = layout->size;
    layout->size += padded(count);
    return layout->memory ? layout->memory + offset : NULL;
}

static double *field(Layout *layout, const char *name, size_t count)
{
    layout->fields[layout->count++] = (Field){name, layout->size, count, 0};
    return scratch(layout, count);
}

/* Keep a struct of pointers inside the block that it points into. */
static void *keep(Layout *layout, const void *parts, size_t bytes)
{
    double *home = scratch(layout, bytes / sizeof(double) + 1);
    return home ? memcpy(home, parts, bytes) : NULL;
}
