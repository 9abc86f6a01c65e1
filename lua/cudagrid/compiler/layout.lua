-- Where the binding puts things, in bytes; src/core/generic.h and failure.h
-- have the same.
return {
  SMALL = 2 ^ 30,
  -- cg_Place, the last parameter
  place = {
    record = 0,
    claim = 8,
    module = 16,
    serial = 24,
    origin = 32,
    grid = 56,
    extent = 80,
  },
  -- cg_Record
  record = { message = 0, thread = 4, module = 16, block = 24, values = 48 },
  holes = { signed = "\1", unsigned = "\2", float = "\3", thread = "\4" },
}
