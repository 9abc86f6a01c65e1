-- Finds the name that a mistyped one was meant to be.

local LONGEST = 100 -- A longer string than this is not taken for a mistyped name.

-- What CUDA C, CuPy, NumPy, cutorch and PyTorch call things, in lower case, and
-- the names that those may have here.
-- stylua: ignore
local FOREIGN = {
  -- dtypes
  float16 = "f16", float32 = "f32", float64 = "f64", bfloat16 = "bf16",
  int8 = "i8", int16 = "i16", int32 = "i32", int64 = "i64",
  uint8 = "u8", uint16 = "u16", uint32 = "u32", uint64 = "u64",
  half = "f16", float = "f32", double = "f64", boolean = "bool",
  byte = "u8", short = "i16", int = "i32", long = "i64",
  -- constructors
  arange = "range", asarray = "array", tensor = "array",
  cudatensor = "array", frombuffer = "from_bytes", rand = "random",
  randint = "random", uniform = "random", randn = "normal",
  manual_seed = "seed", manualseed = "seed", cat = "concat",
  concatenate = "concat", savez = "save_arrays", imread = "load_image",
  -- arrays
  ndim = "rank", dim = "axis rank", dims = "axis", numel = "size",
  nelement = "size", t = "transpose", tolist = "totable", asnumpy = "totable",
  numpy = "totable", tobytes = "bytes", item = "get", clone = "copy",
  contiguous = "copy", view = "reshape", flatten = "reshape",
  ravel = "reshape", cpu = "to", cuda = "to",
  data_ptr = "pointer", amin = "min", amax = "max", low = "min", high = "max",
  expand_dims = "unsqueeze", swapaxes = "swap_axes", expand = "broadcast_to",
  unfold = "windows", sliding_window_view = "windows", chunk = "split",
  unbind = "unstack", diag = "diagonal", keepdim = "keepdims",
  -- operations
  gather = "take_along", take_along_axis = "take_along", index_select = "take",
  scatter = "put", index_put = "put", index_copy = "put", index_add = "add_at",
  scatter_add = "add_at", ["repeat"] = "repeated", repeat_interleave = "repeated",
  masked_fill = "where", percentile = "quantile", correction = "ddof",
  minlength = "length", return_counts = "counts", return_index = "indices",
  return_inverse = "inverse", constant_values = "value", replicate = "edge",
  circular = "wrap", left_shift = "bitwise_left_shift",
  right_shift = "bitwise_right_shift", arcsinh = "asinh", arccosh = "acosh",
  arctanh = "atanh", cumulative_sum = "cumsum", cumulative_prod = "cumprod",
  subtract = "sub", multiply = "mul", divide = "div", power = "pow",
  negative = "neg", clamp = "clip", mm = "matmul", arcsin = "asin",
  arccos = "acos", arctan = "atan", arctan2 = "atan2", lt = "less",
  le = "less_equal", gt = "greater", ge = "greater_equal", eq = "equal",
  ne = "not_equal", allclose = "compare", assert_close = "verify",
  -- devices and kernels
  synchronize = "sync", query = "done", elapsed_time = "since",
  set_device = "use", setdevice = "use", getdevice = "device",
  device_count = "devices", getdevicecount = "devices", empty_cache = "trim",
  rawkernel = "compile", rawmodule = "compile", get_function = "kernel",
  elementwisekernel = "elementwise", reductionkernel = "reduction",
  launch = "over", threads = "block", shared_mem = "shared",
  syncthreads = "barrier", __syncthreads = "barrier", __threadfence = "fence",
}

---Counts the edits that turn `a` into `b`. Swapping two neighbours counts as one edit.
---@param a string
---@param b string
---@param most integer If the count is above this, any number above it may be given.
---@return integer
local function distance(a, b, most)
  if math.abs(#a - #b) > most then return most + 1 end
  local before, last = {}, {}
  for j = 0, #b do
    last[j] = j
  end
  for i = 1, #a do
    local row, least, x = { [0] = i }, i, a:byte(i)
    for j = 1, #b do
      local y = b:byte(j)
      local change = x == y and 0 or 1
      row[j] = math.min(last[j] + 1, row[j - 1] + 1, last[j - 1] + change)
      if i > 1 and j > 1 and x == b:byte(j - 1) and y == a:byte(i - 1) then
        row[j] = math.min(row[j], before[j - 2] + 1)
      end
      least = math.min(least, row[j])
    end
    if least > most then return least end
    before, last = last, row
  end
  return last[#b]
end

---Finds the nearest name, ignoring case. A third of the word may be wrong, up to three
---characters.
---@param word string It must be in lower case.
---@param names string[]
---@return string? nearest A tie goes to the first name in the alphabet.
local function nearest(word, names)
  local best, most = nil, math.min(3, math.floor(#word / 3))
  for _, name in ipairs(names) do
    local edits = distance(word, name:lower(), most)
    if edits < most or edits == most and (not best or name < best) then
      best, most = name, edits
    end
  end
  return best
end

---@param typed string
---@param names string[]
---@return string? nearest It is nil if no name is near.
return function(typed, names)
  if #typed > LONGEST then return nil end
  local word, known = typed:lower(), {}
  for _, name in ipairs(names) do
    known[name] = true
  end
  if known[typed] then return typed end
  if known[word] then return word end
  for name in (FOREIGN[word] or ""):gmatch("%S+") do
    if known[name] then return name end
  end
  return nearest(word, names)
end
