---@meta cudagrid
-- The types of cudagrid, for the Lua language server. This file is never run.

---@alias cudagrid.Dtype "bool"|"i8"|"u8"|"i16"|"u16"|"i32"|"u32"|"i64"|"u64"|"f16"|"bf16"|"f32"|"f64"
---@alias cudagrid.DtypeLike cudagrid.Dtype|cudagrid.DtypeOptions
---@alias cudagrid.ShapeLike cudagrid.Shape|integer[]|integer
---@alias cudagrid.DeviceLike cudagrid.Device|string
---@alias cudagrid.Triple integer[]|integer A number, or CUDA's {x, y, z}.
---@alias cudagrid.Source function|string A function in the kernel language, or its text.
---@alias cudagrid.Operand cudagrid.Array|number|boolean Or a typed scalar.
---@alias cudagrid.Data cudagrid.Operand|table Or nested lists.

-- What these give is `any` where it is one thing on the host and a number in a kernel.

---@alias cudagrid.Constructor fun(shape: cudagrid.ShapeLike, dtype?: cudagrid.DtypeLike): cudagrid.Array
---@alias cudagrid.Unary fun(x: cudagrid.Operand, options?: cudagrid.OutOptions): cudagrid.Array
---@alias cudagrid.Binary fun(a: cudagrid.Operand, b: cudagrid.Operand, options?: cudagrid.OutOptions): cudagrid.Array
---@alias cudagrid.DualUnary fun(x: cudagrid.Operand, options?: cudagrid.OutOptions): any
---@alias cudagrid.DualBinary fun(a: cudagrid.Operand, b: cudagrid.Operand, options?: cudagrid.OutOptions): any
---@alias cudagrid.Typed fun(x: number|boolean): any
---@alias cudagrid.Typed64 fun(x: number|boolean|string): any
---@alias cudagrid.Shuffle fun(v: any, n: integer): any
---@alias cudagrid.Atomic fun(a: cudagrid.Array, ...: number): any

-- A reduction gives a Lua value as it stands, and an array with an axis or options.

---@alias cudagrid.Along integer|cudagrid.ReduceOptions
---@alias cudagrid.Reduce (fun(self: cudagrid.Array): number)|(fun(self: cudagrid.Array, axis: cudagrid.Along): cudagrid.Array)
---@alias cudagrid.Find (fun(self: cudagrid.Array): ...: integer)|(fun(self: cudagrid.Array, axis: cudagrid.Along): cudagrid.Array)
---@alias cudagrid.Test (fun(self: cudagrid.Array): boolean)|(fun(self: cudagrid.Array, axis: cudagrid.Along): cudagrid.Array)
---@alias cudagrid.Dot
---| fun(a: cudagrid.Operand, b: cudagrid.Operand): number
---| fun(a: cudagrid.Operand, b: cudagrid.Operand, axis: cudagrid.Along): cudagrid.Array

-- Options

---@class cudagrid.DtypeOptions
---@field dtype? cudagrid.Dtype # The elements' type.

---@class cudagrid.OutOptions
---@field out? cudagrid.Array # Takes the result, and is given back. It may overlap the operands.

---@class cudagrid.AxisOptions
---@field axis? integer # From 1, or from the end if negative.

---@class cudagrid.CumsumOptions: cudagrid.AxisOptions, cudagrid.OutOptions

---@class cudagrid.ReduceOptions: cudagrid.OutOptions
---@field axis? integer|integer[] # All of them by default.
---@field keepdims? boolean # Keeps those axes, with an extent of 1.

---@class cudagrid.UniqueOptions
---@field inverse? boolean # False saves the work of the second result.

---@class cudagrid.HistogramOptions
---@field bins? integer # 10 by default.
---@field min? number # The first edge, by default the least element.
---@field max? number # The last edge, by default the greatest element.

---@class cudagrid.MatmulOptions: cudagrid.OutOptions
---@field backend? "own"|"cublas" # By default cuBLAS, where it can be used.
---@field tf32? boolean # Allows cuBLAS to round f32 factors to 11 bits.

---@class cudagrid.RandomOptions: cudagrid.DtypeOptions
---@field seed? integer # For this call only.
---@field min? number # 0 by default.
---@field max? number # Floats stay below it, by default 1. Integers include it, by default the dtype's largest.

---@class cudagrid.NormalOptions: cudagrid.DtypeOptions
---@field seed? integer # For this call only.
---@field mean? number # 0 by default.
---@field std? number # 1 by default.

---@class cudagrid.ElementwiseOptions: cudagrid.DtypeOptions
---@field env? table<string, any> # Values for free names.

---@class cudagrid.ReductionOptions: cudagrid.ElementwiseOptions
---@field map? cudagrid.Source # From an element of each operand to one value.
---@field combine cudagrid.Source # Joins two values. It must not depend on order or grouping.
---@field identity number|boolean # The value that changes nothing in `combine`.

---@class cudagrid.ScaleOptions
---@field min? number # The value of the darkest colour, by default the least that is finite.
---@field max? number # The value of the brightest colour, by default the greatest that is finite.

---@class cudagrid.HeatmapOptions: cudagrid.ScaleOptions
---@field width? integer # At most so many columns, by default 72.
---@field height? integer # At most so many lines, by default 24, and one more for the legend.
---@field color? boolean # By default, only if stdout is a terminal and NO_COLOR is not set.

---@class cudagrid.PngOptions: cudagrid.ScaleOptions
---@field scale? integer # The pixels along an element's side, by default 1.

---@class cudagrid.Tolerance
---@field rtol? number # An element passes if |got - want| <= atol + rtol * |want|.
---@field atol? number # The defaults of both go by the coarser dtype.
---@field equal_nan? boolean # NaN passes where NaN is wanted.

---@class cudagrid.CompileOptions
---@field name? string # The source's name in messages, by default "source.cu".
---@field defines? table<string, number|boolean|string> # Macros, such as {N = 4}.
---@field include? string|string[] # Folders of headers.
---@field templates? string|string[] # Kernels to instantiate, such as "sum<float, 16>".
---@field flags? string|string[] # More arguments for NVRTC.

---@class cudagrid.KernelOptions
---@field env? table<string, any> # Values for free names. It comes before globals, but not upvalues.
---@field block? cudagrid.Triple # The only block that the kernel may have.
---@field unchecked? boolean # Leaves out the checks of indices. A bad one may then cost the process its GPU.
---@field registers? integer # At most so many for a thread, from 24 to 255.

---@class cudagrid.GridOptions
---@field block? cudagrid.Triple # The threads of a block. It is chosen for you where that cannot change the result.
---@field axes? string # The CUDA axis of each array axis, such as "xy". By default the last runs along x.

---@class cudagrid.OverOptions: cudagrid.GridOptions
---@field shared? integer # Bytes of dynamic shared memory.

---@class cudagrid.LuaOverOptions: cudagrid.GridOptions
---@field slice_ms? number # Runs as several launches that each take less than this, and waits for each.
---@field progress? boolean|fun(done: number) # Shows a percentage on stderr, or is called after each slice.

---@class cudagrid.LuaWithOptions
---@field grid cudagrid.Triple # The blocks.
---@field block? cudagrid.Triple # The threads of a block.

---@class cudagrid.WithOptions: cudagrid.LuaWithOptions
---@field shared? integer # Bytes of dynamic shared memory.

-- Arrays

---Extents, outermost first. It prints as 2x3, and two compare with `==`.
---@class cudagrid.Shape
---@field [integer] integer

---Elements of one dtype on a device, or a view of them. A `<close>` variable frees it.
---@class cudagrid.Array
---@field [integer] any # A row view, or an element at rank 1.
---@field shape cudagrid.Shape # The extents.
---@field strides integer[] # In elements.
---@field dtype cudagrid.Dtype # The elements' type.
---@field itemsize integer # The bytes of an element.
---@field size integer # The count of elements.
---@field rank integer # The count of axes, from 0 to 8.
---@field device cudagrid.Device # The device that it belongs to.
---@field pinned boolean # It lies in page-locked host memory.
---@field read_only boolean # The host has lent it for reading only.
---@field get fun(self, ...: integer): any # One element, with an index for each axis.
---@field set fun(self, ...: number|boolean) # Sets one element: the indices, then the value.
---@field rows fun(self): (fun(): any) # Iterates over a[1], a[2] and so on.
---@field totable fun(self): any # All elements as nested lists, or the one value at rank 0.
---@field bytes fun(self): string # All elements, little-endian and row-major.
---@field save fun(self, path: string) # Writes a file in NumPy's .npy format.
---@field heatmap fun(self, options?: cudagrid.HeatmapOptions): string # A matrix or a vector as text to print, in which a cell is the mean of its elements.
---@field save_png fun(self, path: string, options?: cudagrid.PngOptions) # Writes a matrix as a picture, or an HxWx3 or HxWx4 array as RGB or RGBA.
---@field fill fun(self, value: number|boolean): cudagrid.Array # Sets every element, and gives the array.
---@field copy_from fun(self, from: cudagrid.Data): cudagrid.Array # Copies in, with broadcasting, and gives the array.
---@field copy fun(self): cudagrid.Array # A dense copy.
---@field to fun(self, device: cudagrid.DeviceLike): cudagrid.Array # A dense copy on that device.
---@field astype fun(self, dtype: cudagrid.DtypeLike): cudagrid.Array # A dense copy in that dtype. Floats are truncated, and integers wrap.
---@field resized fun(self, rows: integer): cudagrid.Array # A new array with so many rows: the leading ones, then zeros.
---@field slice fun(self, ...: integer[]|integer|nil): cudagrid.Array # A view: {first, last, step} for each axis, or a number to drop it.
---@field transpose fun(self): cudagrid.Array # A view with the axes reversed.
---@field permute fun(self, ...: integer): cudagrid.Array # A view with the axes in that order.
---@field reshape fun(self, shape: cudagrid.ShapeLike): cudagrid.Array # A view. One extent may be -1. It raises if it would have to copy.
---@field pointer fun(self): cudagrid.Argument # The first element of any view, for a kernel that is told the strides.
---@field free fun(self) # Releases the memory now. On a view it ends only that view.
---@field sum cudagrid.Reduce # The sum. Integers and bool are summed in 64 bits.
---@field prod cudagrid.Reduce # The product.
---@field mean cudagrid.Reduce # The mean.
---@field std cudagrid.Reduce # The standard deviation, which divides by the count.
---@field norm cudagrid.Reduce # The root of the sum of squares.
---@field min cudagrid.Reduce # The least element.
---@field max cudagrid.Reduce # The greatest element.
---@field argmin cudagrid.Find # The first least element, as an index for each axis.
---@field argmax cudagrid.Find # The first greatest element, as an index for each axis.
---@field any cudagrid.Test # Whether any element is not 0.
---@field all cudagrid.Test # Whether no element is 0.
---@field cumsum fun(self, axis?: integer|cudagrid.CumsumOptions): cudagrid.Array # Running sums. With no axis, over all the elements.
---@field sort fun(self, axis?: integer|cudagrid.AxisOptions): cudagrid.Array # A sorted copy, ascending and stable, along the last axis by default.
---@field argsort fun(self, axis?: integer|cudagrid.AxisOptions): cudagrid.Array # The indices that would sort it.
---@field take fun(self, indices: cudagrid.Array|table|integer, axis?: integer|cudagrid.AxisOptions): cudagrid.Array # What the indices pick.
---@field nonzero fun(self): ...: cudagrid.Array # A vector of indices for each axis. It waits.
---@field unique fun(self, options?: cudagrid.UniqueOptions): cudagrid.Array, cudagrid.Array # The different values in order, and the inverse. It waits.
---@field histogram fun(self, bins?: integer|cudagrid.HistogramOptions): cudagrid.Array, cudagrid.Array # The counts and the edges. It waits.
---@operator len: integer
---@operator unm: cudagrid.Array
---@operator bnot: cudagrid.Array
---@operator add(cudagrid.Operand): cudagrid.Array
---@operator sub(cudagrid.Operand): cudagrid.Array
---@operator mul(cudagrid.Operand): cudagrid.Array
---@operator div(cudagrid.Operand): cudagrid.Array
---@operator idiv(cudagrid.Operand): cudagrid.Array
---@operator mod(cudagrid.Operand): cudagrid.Array
---@operator pow(cudagrid.Operand): cudagrid.Array
---@operator band(cudagrid.Operand): cudagrid.Array
---@operator bor(cudagrid.Operand): cudagrid.Array
---@operator bxor(cudagrid.Operand): cudagrid.Array

-- Devices

---A GPU, or the CPU device.
---@class cudagrid.Device
---@field id string # Such as "gpu:0" or "cpu".
---@field name string # Such as "NVIDIA H200".
---@field kind "gpu"|"cpu" # Which of the two it is.
---@field limits cudagrid.Limits # What it has, and what a launch may ask for.
---@field memory fun(self): cudagrid.Memory # Its memory now, in bytes.
---@field trim fun(self) # Collects garbage, and gives cached memory back to the system.
---@field time_limit fun(self, seconds?: number): number # Limits each launch on the CPU device, and gives the previous limit. 0 is none.

---@class cudagrid.Limits
---@field threads integer # For a block.
---@field shared integer # Bytes for a block.
---@field block integer[] # The largest {x, y, z}.
---@field grid integer[] # The largest {x, y, z}.
---@field warp integer # The threads of a warp.
---@field multiprocessors integer # How many it has.
---@field capability integer[] # {major, minor}.
---@field memory integer # Bytes in all.
---@field watchdog boolean # It ends any kernel that runs for a few seconds.

---@class cudagrid.Memory
---@field used integer # By arrays.
---@field cached integer # In the pool.
---@field free integer # On the card.
---@field total integer # On the card.

---A queue of work on a device.
---@class cudagrid.Stream
---@field device cudagrid.Device # The device that it belongs to.
---@field sync fun(self) # Waits for its work.
---@field wait fun(self, event: cudagrid.Event) # Makes its later work follow the event. The host does not wait.

---A point in a stream's work.
---@class cudagrid.Event
---@field done fun(self): boolean # Whether the stream has come so far. It never waits.
---@field sync fun(self) # Waits until it has.
---@field since fun(self, earlier: cudagrid.Event): number # The device's seconds between the two. It waits.

---Recorded work, which a call replays. A `<close>` variable frees it.
---@class cudagrid.Graph
---@field free fun(self) # Releases it now, with its hold on arrays.
---@overload fun()

---It prints as a summary.
---@class cudagrid.Info
---@field version string # Of cudagrid.
---@field lua string # The interpreter and its version.
---@field driver cudagrid.Driver # NVIDIA's.
---@field libraries cudagrid.Libraries # Those that the first device would use.
---@field devices cudagrid.Device[] # The GPUs, then the CPU device.
---@field checking boolean # Checking mode is on.

---@class cudagrid.Driver
---@field path? string # The library that was loaded.
---@field cuda? string # The CUDA version, such as "13.0".
---@field problem? string # Why there is no GPU.

---@class cudagrid.Libraries
---@field nvrtc? cudagrid.Library # For cg.compile.
---@field cublas? cudagrid.Library # For cg.matmul, on a GPU.

---@class cudagrid.Library
---@field path? string # The file that was loaded.
---@field problem? string # Why none was.

-- Kernels

---Compiled code, from PTX, a cubin, a fatbin or CUDA C.
---@class cudagrid.Module
---@field ptx? string # Its text, unless it is a cubin or a fatbin.
---@field log? string # What NVRTC said, if it comes from cg.compile.
---@field kernels fun(self): string[] # The kernels' symbols.
---@field kernel fun(self, name: string, signature?: string): cudagrid.Kernel # A kernel. A signature such as "const f32*, i32" is enforced.
---@field global fun(self, name: string, dtype?: cudagrid.DtypeLike): cudagrid.Array # A vector over a `__device__` or `__constant__` variable.

---A kernel of a module. It guards its own bounds.
---@class cudagrid.Kernel
---@field name string # Its name in the module.
---@field params cudagrid.Param[] # What it takes.
---@field over fun(self, shape: cudagrid.ShapeLike|cudagrid.Array, options?: cudagrid.OverOptions): cudagrid.Launcher # One thread for each element.
---@field with fun(self, options: cudagrid.WithOptions): cudagrid.Launcher # Exactly that grid.

---@class cudagrid.Param
---@field kind "pointer"|"integer"|"float"|"word"|"bits"|"struct" # What the code shows it to be.
---@field size integer # In bytes.
---@field name? string # In the PTX.
---@field dtype? cudagrid.Dtype # Its own, or that of what it points to.
---@field const? boolean # It points to what is only read.

---A kernel in Lua. It is compiled for each kind of arguments.
---@class cudagrid.LuaKernel
---@field name string # Its name in messages.
---@field params { name: string }[] # What it takes.
---@field over fun(self, shape: cudagrid.ShapeLike|cudagrid.Array, options?: cudagrid.LuaOverOptions): cudagrid.Launcher # One thread for each element.
---@field with fun(self, options: cudagrid.LuaWithOptions): cudagrid.Launcher # Exactly that grid.
---@field prepare fun(self, ...: any): cudagrid.LuaKernel # Compiles ahead for such arguments, and gives the kernel.
---@field ptx fun(self, ...: any): string # The PTX for such arguments.

---A kernel with its grid. Call it with the kernel's arguments, as often as you like.
---@class cudagrid.Launcher
---@field plan cudagrid.Plan # Its grid.
---@overload fun(...: any)

---A pointer or a struct, for a kernel of a module.
---@class cudagrid.Argument

---A grid. It prints as an explanation.
---@class cudagrid.Plan
---@field grid integer[] # The blocks, as {x, y, z}.
---@field block integer[] # The threads of a block, as {x, y, z}.
---@field threads integer # In all.
---@field idle integer # Threads with no element.
---@field shared integer # Bytes of dynamic shared memory.
---@field shape? cudagrid.Shape # As launched. A plan from `with` has none.
---@field axes? string # The CUDA axis of each array axis; all x when flattened.
---@field locate fun(self, ...: integer): integer[], integer[] # The block and the thread that own an element, each {x, y, z} from 0.
---@field order fun(self, kind: "linear"|"blocked"|"morton", ...: integer): integer # An element's place in that order, from 1.

---One of CUDA's own triples, in a kernel.
---@class cudagrid.Dim3
---@field x integer
---@field y integer
---@field z integer

-- Verification

---It prints as text.
---@class cudagrid.Report
---@field count integer # Mismatches.
---@field size integer # Elements in all.
---@field shape cudagrid.Shape # Of what was got.
---@field wanted_shape? cudagrid.Shape # Only if it differs.
---@field rtol number # As used.
---@field atol number # As used.
---@field first? cudagrid.Mismatch # In row-major order.
---@field worst? cudagrid.Mismatch # The furthest off.
---@field box? { first: integer[], last: integer[] } # The indices between which all mismatches lie.
---@field transposed? boolean # `got` holds `want` with its axes reversed.
---@field unwritten? "zeros"|"poison" # If that is all the mismatches hold.

---@class cudagrid.Mismatch
---@field index integer[] # One for each axis.
---@field got string # As text.
---@field want string # As text.

---CUDA for Lua. Indices, axes and ranges count from 1, and the default dtype is f32.
---@class cudagrid
-- Devices and streams
---@field devices fun(): cudagrid.Device[] # The GPUs, then the CPU device.
---@field device (fun(): cudagrid.Device)|(fun(name: string): cudagrid.Device?, string?) # The current device; or "gpu", "gpu:1" or "cpu", else nil and why.
---@field use fun(target: cudagrid.DeviceLike|cudagrid.Stream): cudagrid.Stream # Makes it current, and gives the previous stream.
---@field sync fun() # Waits for the current stream, and flushes what kernels have printed.
---@field stream fun(): cudagrid.Stream # A new stream on the current device.
---@field event fun(): cudagrid.Event # Marks the work that the current stream has so far.
---@field await fun(event: cudagrid.Event) # Yields the event until it is done, or waits where it cannot yield.
---Captures the work of `f` without running it. The results of `f` follow the graph.
---@field record fun(f: function|cudagrid.Launcher): cudagrid.Graph, ...: any
---@field time fun(f: function|cudagrid.Graph): number # The median device seconds of `f`, after two runs to warm up.
---@field checking fun(on?: boolean): boolean # Turns checking mode on or off, and gives the previous setting.
---@field info fun(): cudagrid.Info # Versions, libraries and devices. It works without a driver.
-- Constructors
---@field empty cudagrid.Constructor # An array with unset elements.
---@field zeros cudagrid.Constructor # An array of 0.
---@field ones cudagrid.Constructor # An array of 1.
---@field pinned cudagrid.Constructor # An unset array in page-locked host memory.
---@field full fun(shape: cudagrid.ShapeLike, value: number|boolean, dtype?: cudagrid.DtypeLike): cudagrid.Array # An array of one value.
---@field array fun(nested: table|number|boolean, dtype?: cudagrid.DtypeLike): cudagrid.Array # From nested lists, or one value for rank 0.
---@field from_function fun(shape: cudagrid.ShapeLike, f: function, dtype?: cudagrid.DtypeLike): cudagrid.Array # From f(i, j, ...), called on the host.
---@field from_bytes fun(bytes: string, shape?: cudagrid.ShapeLike, dtype?: cudagrid.DtypeLike): cudagrid.Array # Little-endian, row-major; by default a vector.
---@field load_array fun(path: string): cudagrid.Array # From a file in NumPy's .npy format.
---@field identity fun(n: integer, dtype?: cudagrid.DtypeLike): cudagrid.Array # The identity matrix.
---@field range fun(first: number, last: number, step?: number, dtype?: cudagrid.DtypeLike): cudagrid.Array # With both ends; i64 when all three are whole.
---@field linspace fun(first: number, last: number, count: integer, dtype?: cudagrid.DtypeLike): cudagrid.Array # Evenly spaced, with both ends.
---@field concat fun(list: cudagrid.Array[], axis?: integer|cudagrid.AxisOptions): cudagrid.Array # The arrays joined along an axis, by default the first.
---@field random fun(shape: cudagrid.ShapeLike, options?: cudagrid.RandomOptions|cudagrid.Dtype): cudagrid.Array # Uniform random numbers.
---@field normal fun(shape: cudagrid.ShapeLike, options?: cudagrid.NormalOptions|cudagrid.Dtype): cudagrid.Array # Normal random floats.
---@field seed fun(seed: integer) # Starts the sequence of random numbers anew.
-- Verification
---@field verify fun(got: cudagrid.Data, want: cudagrid.Data|function, options?: cudagrid.Tolerance): true # Raises on a mismatch. A function takes the indices.
---@field compare fun(got: cudagrid.Data, want: cudagrid.Data|function, options?: cudagrid.Tolerance): boolean, cudagrid.Report # As `verify`, without raising.
-- Modules, kernels and grids
---@field load fun(path: string): cudagrid.Module # From a file of PTX, a cubin or a fatbin.
---@field load_string fun(data: string): cudagrid.Module # From PTX, a cubin or a fatbin.
---@field compile fun(source: string, options?: cudagrid.CompileOptions): cudagrid.Module # From CUDA C. It needs NVRTC.
---@field kernel fun(f: cudagrid.Source, options?: cudagrid.KernelOptions): cudagrid.LuaKernel # A kernel from a Lua function, or its text.
---@field grid fun(shape: cudagrid.ShapeLike|cudagrid.Array, options?: cudagrid.GridOptions): cudagrid.Plan # A plan alone, with no kernel or device.
---@field struct fun(members: { [integer]: any, align?: integer }): cudagrid.Argument # Typed scalars, arrays, pointers and structs, laid out as C does.
---@field null cudagrid.Argument # The null pointer.
-- Typed scalars, which are casts in a kernel
---@field bool cudagrid.Typed # A typed scalar; in a kernel, a cast.
---@field i8 cudagrid.Typed # A typed scalar; in a kernel, a cast.
---@field u8 cudagrid.Typed # A typed scalar; in a kernel, a cast.
---@field i16 cudagrid.Typed # A typed scalar; in a kernel, a cast.
---@field u16 cudagrid.Typed # A typed scalar; in a kernel, a cast.
---@field i32 cudagrid.Typed # A typed scalar; in a kernel, a cast.
---@field u32 cudagrid.Typed # A typed scalar; in a kernel, a cast.
---@field i64 cudagrid.Typed64 # A typed scalar, also from a decimal or 0x string; in a kernel, a cast.
---@field u64 cudagrid.Typed64 # A typed scalar, also from a decimal or 0x string; in a kernel, a cast.
---@field f16 cudagrid.Typed # A typed scalar; in a kernel, a cast.
---@field bf16 cudagrid.Typed # A typed scalar; in a kernel, a cast.
---@field f32 cudagrid.Typed # A typed scalar; in a kernel, a cast.
---@field f64 cudagrid.Typed # A typed scalar; in a kernel, a cast.
-- Element by element
---@field add cudagrid.Binary # a + b.
---@field sub cudagrid.Binary # a - b.
---@field mul cudagrid.Binary # a * b.
---@field div cudagrid.Binary # a / b, as a float.
---@field idiv cudagrid.DualBinary # a // b, which floors. It also takes numbers alone.
---@field mod cudagrid.Binary # a % b, which floors.
---@field pow cudagrid.Binary # a ^ b.
---@field neg cudagrid.Unary # -x.
---@field abs cudagrid.Unary # The magnitude.
---@field sign cudagrid.Unary # -1, 0 or 1.
---@field floor cudagrid.Unary # Rounds down.
---@field ceil cudagrid.Unary # Rounds up.
---@field trunc cudagrid.DualUnary # Rounds towards 0. Also in kernels.
---@field round cudagrid.DualUnary # Rounds to nearest, with halves to even. Also in kernels.
---@field minimum cudagrid.Binary # The lesser. NaN propagates.
---@field maximum cudagrid.Binary # The greater. NaN propagates.
---@field clip fun(x: cudagrid.Operand, low: cudagrid.Operand, high: cudagrid.Operand, options?: cudagrid.OutOptions): cudagrid.Array # Keeps x between the two.
---a * b + c, rounded once. It also takes numbers alone.
---@field fma fun(a: cudagrid.Operand, b: cudagrid.Operand, c: cudagrid.Operand, options?: cudagrid.OutOptions): any
---@field band cudagrid.Binary # a & b, for integers and bool.
---@field bor cudagrid.Binary # a | b, for integers and bool.
---@field bxor cudagrid.Binary # a ~ b, for integers and bool.
---@field bnot cudagrid.Unary # ~x, for integers and bool.
---@field sqrt cudagrid.Unary # The square root.
---@field rsqrt cudagrid.DualUnary # 1 / sqrt(x). It also takes a number alone.
---@field exp cudagrid.Unary # e ^ x.
---@field expm1 cudagrid.DualUnary # e ^ x - 1, accurate near 0. Also in kernels.
---@field log cudagrid.Unary # The natural logarithm.
---@field log2 cudagrid.Unary # The logarithm to base 2.
---@field log10 cudagrid.Unary # The logarithm to base 10.
---@field log1p cudagrid.DualUnary # log(1 + x), accurate near 0. Also in kernels.
---@field sin cudagrid.Unary # The sine, of radians.
---@field cos cudagrid.Unary # The cosine, of radians.
---@field tan cudagrid.Unary # The tangent, of radians.
---@field asin cudagrid.Unary # The inverse sine.
---@field acos cudagrid.Unary # The inverse cosine.
---@field atan cudagrid.Unary # The inverse tangent.
---@field atan2 cudagrid.Binary # The inverse tangent of a / b, in the quadrant of their signs.
---@field sinh cudagrid.Unary # The hyperbolic sine.
---@field cosh cudagrid.Unary # The hyperbolic cosine.
---@field tanh cudagrid.Unary # The hyperbolic tangent.
---@field erf cudagrid.DualUnary # The error function. Also in kernels.
---@field hypot cudagrid.DualBinary # sqrt(a * a + b * b). Also in kernels.
---@field less cudagrid.Binary # a < b, as bool.
---@field less_equal cudagrid.Binary # a <= b, as bool.
---@field greater cudagrid.Binary # a > b, as bool.
---@field greater_equal cudagrid.Binary # a >= b, as bool.
---@field equal cudagrid.Binary # a == b, as bool.
---@field not_equal cudagrid.Binary # a ~= b, as bool.
---@field isnan cudagrid.Unary # Whether it is NaN.
---@field isinf cudagrid.Unary # Whether it is an infinity.
---@field isfinite cudagrid.Unary # Whether it is neither NaN nor an infinity.
---@field logical_and cudagrid.Binary # Whether both are true. 0 is false.
---@field logical_or cudagrid.Binary # Whether either is true. 0 is false.
---@field logical_xor cudagrid.Binary # Whether just one is true. 0 is false.
---@field logical_not cudagrid.Unary # Whether it is false or 0.
---@field where fun(condition: cudagrid.Operand, a: cudagrid.Operand, b: cudagrid.Operand, options?: cudagrid.OutOptions): cudagrid.Array # a if not 0, else b.
-- Products, and operations of your own
---@field dot cudagrid.Dot # The sum of the elements' products.
---@field matmul fun(a: cudagrid.Array, b: cudagrid.Array, options?: cudagrid.MatmulOptions): cudagrid.Array # The product of matrices, vectors or batches.
---Fuses a formula.
---@field elementwise fun(f: cudagrid.Source, options?: cudagrid.ElementwiseOptions): (fun(...: cudagrid.Operand|cudagrid.OutOptions): cudagrid.Array)
---@field reduction fun(options: cudagrid.ReductionOptions): (fun(...: cudagrid.Operand|cudagrid.ReduceOptions): any) # Fuses a map into a reduction.
-- Only in kernels
---@field index fun(): ...: integer # The thread's place in the shape of `over`, from 1, with a value for each axis.
---@field inside fun(): boolean # False in a spare thread, which lies outside the shape.
---@field thread_idx cudagrid.Dim3 # The thread in its block, from 0.
---@field block_idx cudagrid.Dim3 # The block in the grid, from 0.
---@field block_dim cudagrid.Dim3 # The threads of a block.
---@field grid_dim cudagrid.Dim3 # The blocks of the grid.
---@field shared cudagrid.Constructor # An unset array that the block shares, of constant shape.
---@field table fun(shape: cudagrid.ShapeLike, value: any): table # A table of a constant shape, full of one value.
---@field barrier fun() # Waits for the block. All its threads must reach the same call.
---@field fence fun() # Makes the thread's earlier writes visible before its later ones.
---@field shuffle cudagrid.Shuffle # `v` of lane `n` of the warp, from 0 to 31.
---@field shuffle_up cudagrid.Shuffle # `v` of the lane `n` below, or its own past the warp's edge.
---@field shuffle_down cudagrid.Shuffle # `v` of the lane `n` above, or its own past the warp's edge.
---@field shuffle_xor cudagrid.Shuffle # `v` of the lane that differs in the bits of `n`.
---@field ballot fun(condition: any): integer # A u32 with a bit for each lane in which it holds.
---@field atomic_add cudagrid.Atomic # (a, i, j, v) adds to an element, and gives the old value.
---@field atomic_min cudagrid.Atomic # (a, i, j, v) keeps the lesser, and gives the old value.
---@field atomic_max cudagrid.Atomic # (a, i, j, v) keeps the greater, and gives the old value.
---@field atomic_exchange cudagrid.Atomic # (a, i, j, v) stores, and gives the old value.
---@field atomic_cas cudagrid.Atomic # (a, i, j, expected, v) stores if the element has the bits of `expected`, and gives the old value.
---@field atomic_load fun(a: cudagrid.Array, ...: integer): any # (a, i, j) reads what other blocks have stored.
---@field atomic_store fun(a: cudagrid.Array, ...: number) # (a, i, j, v) stores so that other blocks see it at once.
---@field load_vector fun(a: cudagrid.Array, ...: integer): table # (a, i, j, n) gives a[i][j] and the elements after it, by default 16 bytes in all.
---@field store_vector fun(a: cudagrid.Array, ...: integer|table) # (a, i, j, t) stores such a table.
---@field cast fun(x: number|boolean, dtype: cudagrid.DtypeLike): any # `x` as an element of that dtype would load.
---@field bitcast fun(x: number, dtype: cudagrid.DtypeLike): any # The same 32 or 64 bits.
---@field popcount fun(n: integer): integer # The bits that are set.
---@field leading_zeros fun(n: integer): integer # The zeros above the highest bit, in the type's width.
local cg = {}

return cg
