/* Carving one block of memory into stored fields and scratch space. */
#pragma once
#include "vector.h"

#define DOUBLES_IN(type) ((sizeof(type) + sizeof(double) - 1) / sizeof(double))
/* Lists the members of a struct of doubles, which are stored under these names. Each RESCAN lets
 * the preprocessor take one more, up to 64. */
#define MEMBERS(type, ...) \
    static const Member type##_members[] = {RESCAN_64(MEMBER(type, __VA_ARGS__)){0}}
#define MEMBER(type, name, ...) \
    {#name, offsetof(type, name) / sizeof(double), DOUBLES_IN(((type *)0)->name)}, \
    __VA_OPT__(NEXT_MEMBER PARENTHESES(type, __VA_ARGS__))
#define NEXT_MEMBER() MEMBER
#define PARENTHESES ()
#define RESCAN_64(...) RESCAN_16(RESCAN_16(RESCAN_16(RESCAN_16(__VA_ARGS__))))
#define RESCAN_16(...) RESCAN_4(RESCAN_4(RESCAN_4(RESCAN_4(__VA_ARGS__))))
#define RESCAN_4(...) RESCAN(RESCAN(RESCAN(RESCAN(__VA_ARGS__))))
#define RESCAN(...) __VA_ARGS__
/* `count` structs of a type whose MEMBERS are listed. */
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

/* One that a new column does not just append to, so the kind's own `move` must carry it. */
static double *moved_field(Layout *layout, const char *name, size_t count)
{
    claim(layout, (Field){.name = name, .count = count, .moved = 1});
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
