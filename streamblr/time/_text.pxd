cpdef object show_time(double seconds, double offset, double nanoseconds)
