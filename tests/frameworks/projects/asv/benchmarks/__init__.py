def track_in_the_package():
    return 1
