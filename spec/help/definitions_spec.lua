-- lua/cudagrid.d.lua must name all of the public API, and nothing else.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local T = support.suite("cpu", false)

-- The members of each class, with operators by their metamethods' names.
local function read_classes()
  local classes, current = {}, nil
  for line in io.lines("lua/cudagrid.d.lua") do
    local class, parents = line:match("^%-%-%-@class ([%w.]+):?(.*)")
    if class then
      classes[class], current = {}, class
      for parent in parents:gmatch("[%w.]+") do
        for name in pairs(classes[parent]) do
          classes[current][name] = true
        end
      end
    end
    local operator = line:match("^%-%-%-@operator (%a+)")
      or line:find("^%-%-%-@overload") and "call"
    local name = operator and "__" .. operator
      or line:match("^%-%-%-@field ([%w_]+)")
    if name then classes[current][name] = true end
  end
  return classes
end

local OPERATORS =
  [[__add __sub __mul __div __idiv __mod __pow __unm __band __bor
  __bxor __bnot __shl __shr __concat __len __call]]

local function add_keys(names, t)
  for key in next, t or {} do
    if type(key) == "string" then names[key] = true end
  end
end

-- All that any of these objects has.
local function members_of(...)
  local names = {}
  for _, object in ipairs { ... } do
    local metatable = debug.getmetatable(object) or {}
    add_keys(names, type(object) == "table" and object)
    add_keys(names, type(metatable.__index) == "table" and metatable.__index)
    add_keys(names, metatable.members)
    for operator in OPERATORS:gmatch("%S+") do
      if metatable[operator] then names[operator] = true end
    end
  end
  return names
end

-- The methods of an object whose fields are private.
local function methods_of(object)
  local names = {}
  for name in pairs(getmetatable(object)) do
    names[name] = not name:find("^__") or nil
  end
  return names
end

-- The keys that a call lists when it refuses another.
local function options_of(f, ...)
  local arguments, names = { ... }, {}
  arguments[#arguments + 1] = { unheard_of = true }
  local _, message = pcall(f, support.unpack(arguments))
  for key in
    assert(message:match("the options are(.*)"), message):gmatch("[%w_]+")
  do
    names[key] = true
  end
  return names
end

local function common(these, those)
  local names = {}
  for name in pairs(these) do
    names[name] = those[name]
  end
  return names
end

-- Only kernels have tiles, and compiler/tile_spec.lua uses each of these there.
local function members_of_tiles()
  local names, operators = {}, OPERATORS:match("(.*)__concat")
  for name in
    ("shape dtype map astype transpose sum max min " .. operators):gmatch("%S+")
  do
    names[name] = true
  end
  return names
end

local function find_objects()
  local a, module = cg.ones { 2, 2 }, cg.load("ptx/vector.ptx")
  local kernel = module:kernel("axpy", "f32, const f32*, f32*, u64")
  local own = cg.kernel("function(a) a[cg.index()] = 1 end")
  local function report(got, want)
    return (select(2, cg.compare(got, want)))
  end
  local function without_call(names) -- a kernel has it only to refuse
    names.__call = nil
    return names
  end
  local vec = members_of(cg.vec(1, 2), { x = 1, y = 2, z = 3, w = 4 })
  for name in pairs(getmetatable(cg.vec(1, 2))) do
    vec[name] = vec[name] or not name:find("^__") or nil
  end
  local complex = members_of(cg.complex(1))
  for name in pairs(complex) do
    complex[name] = (not name:find "^__" or OPERATORS:find(name .. "%s"))
        and true
      or nil
  end
  local info, zeros = cg.info(), report(cg.zeros(2), 1)
  local transposed = report({ { 1, 2 }, { 3, 4 } }, { { 1, 3 }, { 2, 4 } })
  -- Which of these fields are there depends on what is installed.
  local library = { path = true, problem = true }
  local driver = { path = true, cuda = true, problem = true }
  local profile = cg.profile(function()
    a:copy()
  end)
  local _, _, tuning = cg.tune {
    space = { works = { true, false } },
    build = function(setting)
      return setting.works and own:over(2)
    end,
    args = { a[1] },
  }
  local heatmap = options_of(a.heatmap, a)
  local png = options_of(a.save_png, a, shell.build .. "/unwritten.png")
  return {
    Shape = members_of(a.shape),
    Array = members_of(a),
    IntegerInfo = members_of(cg.iinfo "i8"),
    FloatInfo = members_of(cg.finfo "f32"),
    Device = members_of(a.device),
    Limits = members_of(a.device.limits),
    Memory = members_of(a.device:memory()),
    Stream = members_of(cg.stream()),
    Event = members_of(cg.event()),
    Graph = members_of((cg.record(function() end))),
    World = members_of(cg.world()),
    Info = members_of(info),
    Driver = members_of(driver, info.driver),
    Libraries = members_of(
      { cublas = 1, cufft = 1, cusolver = 1, fftw = 1, lapack = 1 },
      info.libraries
    ),
    Library = members_of(library, info.libraries.nvrtc),
    Module = members_of(module),
    Kernel = without_call(members_of(kernel)),
    Param = members_of(support.unpack(kernel.params)),
    LuaKernel = without_call(members_of(own)),
    Launcher = members_of(kernel:over(4), own:over(4)),
    Argument = members_of(cg.null),
    Plan = members_of(cg.grid { 2, 2 }),
    Vec = vec,
    Complex = complex,
    Fft = members_of(cg.fft),
    Linalg = members_of(cg.linalg),
    Dim3 = { x = true, y = true, z = true }, -- only kernels can read these
    Tile = members_of_tiles(),
    Rng = methods_of(cg.rng(1, 1)),
    Report = members_of(zeros, transposed, report(a, { 1 })),
    Profile = members_of(profile),
    Row = members_of(profile[1]),
    Line = members_of(profile[1].lines[1]),
    Tuning = members_of(tuning),
    Trial = members_of(tuning[1], tuning[2]),
    Mismatch = members_of(zeros.first, zeros.worst),

    DtypeOptions = options_of(cg.empty, 1),
    WrapOptions = options_of(cg.wrap, a:address(), 1),
    OutOptions = options_of(cg.add, a, a),
    AxisOptions = options_of(a.flip, a),
    SortOptions = options_of(a.sort, a),
    TopkOptions = options_of(a.topk, a, 1),
    SearchOptions = options_of(a.searchsorted, a[1], 1),
    SoftmaxOptions = options_of(a.softmax, a),
    DiffOptions = options_of(a.diff, a),
    BincountOptions = options_of(a.bincount, a),
    PadOptions = options_of(a.pad, a, 1),
    ReshapeOptions = options_of(a.reshape, a, 4),
    EyeOptions = options_of(cg.eye, 1),
    CombineOptions = options_of(cg.world().all_reduce, cg.world(), a),
    HaloOptions = options_of(cg.world().exchange_halos, cg.world(), a),
    MeshgridOptions = options_of(cg.meshgrid, a[1]),
    CumsumOptions = options_of(a.cumsum, a),
    ReduceOptions = options_of(a.min, a),
    TotalOptions = options_of(a.sum, a),
    SpreadOptions = options_of(a.var, a),
    UniqueOptions = options_of(a.unique, a),
    HistogramOptions = options_of(a.histogram, a),
    MatmulOptions = options_of(cg.matmul, a, a),
    FftOptions = options_of(cg.fft.fft, a),
    FftnOptions = options_of(cg.fft.fftn, a),
    ShiftOptions = options_of(cg.fft.fftshift, a),
    FrequencyOptions = options_of(cg.fft.fftfreq, 1),
    CholeskyOptions = options_of(cg.linalg.cholesky, a),
    QrOptions = options_of(cg.linalg.qr, a),
    SvdOptions = options_of(cg.linalg.svd, a),
    RankOptions = options_of(cg.linalg.pinv, a),
    DiagonalOptions = options_of(cg.linalg.diagonal, a),
    TraceOptions = options_of(cg.linalg.trace, a),
    MatrixNormOptions = options_of(cg.linalg.matrix_norm, a),
    VectorNormOptions = options_of(cg.linalg.vector_norm, a),
    RandomOptions = options_of(cg.random, 1),
    NormalOptions = options_of(cg.normal, 1),
    ElementwiseOptions = options_of(cg.elementwise, ""),
    ReductionOptions = options_of(cg.reduction),
    ScaleOptions = common(heatmap, png),
    HeatmapOptions = heatmap,
    PngOptions = png,
    SaveArraysOptions = options_of(cg.save_arrays, "unwritten.npz", {}),
    LoadArraysOptions = options_of(cg.load_arrays, ""),
    ImageOptions = options_of(cg.load_image, ""),
    Tolerance = options_of(cg.compare, a, a),
    TuneOptions = options_of(cg.tune),
    LoadOptions = options_of(cg.load_string, ""),
    CompileOptions = options_of(cg.compile, ""),
    KernelOptions = options_of(cg.kernel, ""),
    TextureOptions = options_of(cg.texture, a),
    SurfaceOptions = options_of(cg.surface, a),
    GridOptions = options_of(cg.grid, 1),
    OverOptions = options_of(kernel.over, kernel, 1),
    WithOptions = options_of(kernel.with, kernel),
    LuaOverOptions = options_of(own.over, own, 1),
    LuaWithOptions = options_of(own.with, own),
  }
end

-- Each name of `these` that `those` lacks.
local function surplus(these, those)
  local list = {}
  for class, names in pairs(these) do
    if not those[class] then list[#list + 1] = class end
    for name in pairs(those[class] and names or {}) do
      if not those[class][name] then list[#list + 1] = class .. "." .. name end
    end
  end
  table.sort(list)
  return table.concat(list, " ")
end

local function find_classes()
  local classes = { cudagrid = members_of(cg, { tile = cg.tile }) }
  for class, names in pairs(find_objects()) do
    classes["cudagrid." .. class] = names
  end
  return classes
end

function T.test_all_that_exists_is_defined()
  lu.assertEquals(surplus(find_classes(), read_classes()), "")
end

function T.test_all_that_is_defined_exists()
  local absent = shell.on_windows and "cudagrid.Libraries.libedit" or ""
  lu.assertEquals(surplus(read_classes(), find_classes()), absent)
end

function T.test_the_standards_names_are_all_accounted_for()
  local page = shell.read("docs/migrating.md")
  local kept, renamed =
    page:match "| Group | Names |(.-)| The standard | cudagrid |(.-)\n\n"
  local count = 0
  for name in kept:gmatch "`([%w_]+)`" do
    count = count + 1
    lu.assertIsFunction(cg[name], name)
  end
  for theirs, ours in renamed:gmatch "\n| ([^|]*)|([^|]*)|" do
    count = count + select(2, theirs:gsub("`[%w_]+`", ""))
    for name in ours:gmatch "`%a+[.:]([%w_]+)" do
      lu.assertIsFunction(cg[name], name)
    end
  end
  lu.assertEquals(count, 133)
end

return T
