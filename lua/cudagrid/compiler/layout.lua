-- Where the binding puts things, in bytes; src/kernel/generic.h and failure.h
-- have the same.
return {
  SMALL = 2 ^ 30,
  -- cg_Place, the last parameter
  place = {
    origin = 8,
    record = 32,
    claim = 40,
    serial = 48,
    grid = 56,
    extent = 80,
  },
  -- cg_Record
  published = 60,
  values = 64,
  late = 136,
  -- What a print uses of that, and of the Ring in src/kernel/printer.c
  printer = {
    ring = 144,
    lost = 256,
    limit = 0,
    mask = 8,
    admitted = 128,
    reserved = 136,
    cells = 256,
  },
  holes = {
    signed = "\1",
    unsigned = "\2",
    float = "\3",
    site = "\4",
    thread = "\5",
  },
}
