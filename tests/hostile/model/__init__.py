"""The six promises, restated. It imports the generated messages and nothing else of Pakt's."""
