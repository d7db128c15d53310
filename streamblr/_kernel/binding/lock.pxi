# A model's lock. While no thread waits, the GIL alone guards it, so a row pays nothing for it.
# A thread that must wait blocks on a system lock, and the owner hands the model straight over,
# so one that loops over batches cannot starve the others.

cdef unsigned long HANDED_OVER = <unsigned long> -1


cdef inline int acquire(Lock *lock) except -1:
    if lock.owner:
        wait_for(lock)
    lock.owner = PyThread_get_thread_ident()
    return 0


cdef int wait_for(Lock *lock) except -1:
    if lock.owner == <unsigned long> PyThread_get_thread_ident():
        raise RuntimeError("the model was called from inside one of its own calls")
    if not lock.handover:
        lock.handover = PyThread_allocate_lock()
        if not lock.handover:
            raise MemoryError
        PyThread_acquire_lock(lock.handover, WAIT_LOCK)
    lock.waiting += 1
    with nogil:
        PyThread_acquire_lock(lock.handover, WAIT_LOCK)
    lock.waiting -= 1
    return 0


cdef inline void release(Lock *lock) noexcept:
    if lock.waiting:
        lock.owner = HANDED_OVER
        PyThread_release_lock(lock.handover)
    else:
        lock.owner = 0
