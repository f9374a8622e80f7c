"""What `pakt host` and `pakt attestor` share: their configuration, logs and life as a process."""
