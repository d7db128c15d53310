/* Carving one block of memory into stored fields and scratch space. */
#pragma once
#include "vector.h"

#define DOUBLES_IN(type) ((sizeof(type) + sizeof(double) - 1) / sizeof(double))
#define MEMBER(type, name) \
    {#name, offsetof(type, name) / sizeof(double), DOUBLES_IN(((type *)0)->name)}
/* `count` structs, whose members are listed in an array named after the type. */
#define STRUCTS(layout, name, type, count) \
    ((type *)structs(layout, name, type##_members, DOUBLES_IN(type), count))

INLINE void begin_layout(Layout *layout)
{
    layout->count = 0, layout->size = 0, layout->prefix = "";
}

static double *scratch(Layout *layout, size_t count)
{
    size_t offset = layout->size;
    layout->size += padded(count);
    return layout->memory ? layout->memory + offset : NULL;
}

/* The next `scratch` is this field. */
static void claim(Layout *layout, Field claimed)
{
    claimed.offset = layout->size;
    claimed.prefix = layout->prefix;
    layout->fields[layout->count++] = claimed;
}

static double *field(Layout *layout, const char *name, size_t count)
{
    claim(layout, (Field){.name = name, .count = count});
    return scratch(layout, count);
}

static double *structs(Layout *layout, const char *name, const Member *members, size_t stride,
                       size_t count)
{
    count *= stride;
    claim(layout, (Field){.name = name, .count = count, .members = members, .stride = stride});
    return scratch(layout, count);
}

/* Keep a struct of pointers inside the block that it points into. */
static void *keep(Layout *layout, const void *parts, size_t bytes)
{
    double *home = scratch(layout, bytes / sizeof(double) + 1);
    return home ? memcpy(home, parts, bytes) : NULL;
}
