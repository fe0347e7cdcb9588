"""`bot0 up`: the supervisor, its processes, and its membership in the cluster of daemons."""
