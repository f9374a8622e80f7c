"""The measured logic: it holds the keys and signs only what a Pakt allows."""
