import signal

# A job that a shell runs in the background starts out deaf to Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)
