"""Where vectors live: on a device, or across MPI ranks."""
