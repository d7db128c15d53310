# The choice among the builds of the engine.

cdef const Engine *engine = available_engine(0)


cdef const Engine *current_engine() noexcept:
    return engine


def engines():
    """The builds of the inner loops that this processor runs, fastest first."""
    cdef int rank = 0
    names = []
    while available_engine(rank):
        names.append(available_engine(rank).name.decode())
        rank += 1
    return names


def use_engine(name):
    """For tests and benchmarks. Every build shares one memory layout."""
    global engine
    engine = available_engine(engines().index(name))
