---@meta cudagrid.core
-- The private functions that src/bind gives to cudagrid's Lua modules, the "Lua half".
-- Users cannot reach this table. The public classes are in lua/cudagrid.d.lua.

---@class cudagrid.Inspection A function's description, like that of debug.getinfo.
---@field what string
---@field source string
---@field short_src string
---@field linedefined integer
---@field lastlinedefined integer
---@field globals? table The function's environment, unless that is an upvalue.
---@field [integer] string The names of its upvalues.

---@class cudagrid.Class The metatable of a kind of object.
---@field __tostring? function
---@field __shl? function
---@field __shr? function
---@field members table<string, function>

---The Lua half sets these fields, for C to use.
---@class cudagrid.Hooks
---@field shape table The metatable of shapes.
---@field plain table The metatable of the plain tables that users get, which makes them print.
---@field plan table The metatable of plans.
---@field assign fun(to: cudagrid.Array, from: any) Makes the fills and copies that need a kernel.
---@field pick fun(a: cudagrid.Array, key: any): cudagrid.Array Gives a[key] for a key that is an array or a table.
---@field place fun(a: cudagrid.Array, key: any, values: any) Assigns to a[key] for such a key.
---@field write_piece fun(operands: cudagrid.Operands, nodes: cudagrid.Noted[]): cudagrid.Recipe Writes the recipe of a fused function's piece.
---@field new_complex fun(re: number, im: number): cudagrid.Complex
---@field complex_linspace function Does cg.linspace if an end is complex.
---@field sequence function Fills a long result of cg.range or cg.linspace.
---@field prelude? cudagrid.Prelude Runs before each replay of the graph that is being recorded; see src/bind/device/graph.c.
---@field open_cdata fun(cdata: any, loaded: table): any, boolean?, integer?, string? See host/cdata.lua.
---@field hint fun(typed: any, names: cudagrid.Names): string Gives the end of an error about a mistyped name.

---From src/bind/base. Errors blame the nearest line of the user's code.
---@class cudagrid.Checks
---@field raise fun(message: string): any
---@field refuse fun(value: any, what: string, wanted: string, advice?: string): any Raises "<what> must be <wanted>, got <value><advice>".
---@field describe fun(value: any): string
---@field options fun(options: any, keys: string) Raises unless `options` is nil, or a table with only these keys.
---@field nothing_more fun(...: any) Raises unless all the arguments are nil.
---@field integer fun(value: any, what: string, min: integer, max: integer): integer
---@field dtype fun(value: any): string? Checks a dtype, given by itself or as {dtype = }. Gives nil if there is none.
---@field to_shape fun(value: any): cudagrid.Shape
---@field complex table The metatable of complex values, which kernel/library/complex.lua fills.
---@field hypot fun(x: number, y: number): number
---@field part fun(a: cudagrid.Array, is_imaginary: boolean): cudagrid.Array Gives a view of one part of complex elements.
---@field unravel fun(position: integer, shape: integer[]): integer Gives all the indices of a row-major position.
---@field permit_unchecked fun() Raises if the host has denied unchecked kernels.
---@field entropy fun(): integer Gives a seed that differs between Lua states and between runs.
---@field at_prompt fun(): boolean Tells an __index whether its lookup was typed at an interactive prompt.
---@field importer fun(): fun(name: string): any Gives a `require` that loads its own copy of each module.
---@field log fun(line: string) Writes to the host's log, or else to stderr.
---@field progress fun(name: string, percent: integer, before: integer) Reports progress where `log` writes. `before` is the last report's percent.
---@field status fun(text: string) Shows a line in place of the last, but only in a terminal. An empty one wipes it.

---From src/bind/device.
---@class cudagrid.DeviceCalls
---@field driver fun(): cudagrid.Driver
---@field libraries fun(device: cudagrid.Device): cudagrid.Libraries Loads the libraries that the device would use.
---@field is_recording fun(): boolean
---@field can_await fun(event: cudagrid.Event, strictly: boolean): boolean Whether the caller may yield. With `strictly`, no C function may be on the stack.
---@field yield fun(...: any): any Does what coroutine.yield does, which a host may have left out.
---@field profile fun(f: function|cudagrid.Graph): cudagrid.Profile Gives the rows in no order, and without `compiled`.
---@field lap fun(start?: cudagrid.Event): cudagrid.Event Gives an event after all the work since `start`; see src/runtime/lap.h.

---From src/bind/array. compare.c describes `compare` and `tolerance`.
---@class cudagrid.ArrayCalls: cudagrid.WorldCalls
---@field array cudagrid.Class
---@field is_array fun(value: any): boolean
---@field output fun(shape: any, dtype: string): cudagrid.Array Is cg.empty, for an array that the caller sets in full.
---@field is_live fun(array: cudagrid.Array): boolean
---@field constant fun(nested: table, dtype?: string): cudagrid.Array Is cg.array, but works inside cg.record too.
---@field as_result fun(view: cudagrid.Array): cudagrid.Array Makes freeing a view of a new array free its memory.
---@field in_system_memory fun(array: cudagrid.Array): boolean
---@field element_text fun(array: cudagrid.Array, digits: integer, ...: integer): string
---@field on_windows boolean
---@field shows_color fun(): boolean Whether stdout is a terminal that wants colour.
---@field save_png fun(path: string, cells: string, rows: integer, columns: integer, scale: integer, palette?: string) See src/files/png.h.
---@field compare fun(got: any, want: any, rtol?: number, atol?: number, equal_nan?: boolean, ...: any): cudagrid.Report, boolean, number?
---@field tolerance fun(got: string, want: string, rtol?: number, atol?: number, largest: number): number, number, number, number
---@field poison fun(dtype: string): integer Gives the byte with which checking mode fills a new array.
---@field PAGE integer A comparison reads arrays in pages of this many elements.

---From src/bind/array/world.c, which explains the arguments.
---@class cudagrid.WorldCalls
---@field world cudagrid.Class
---@field join fun(): cudagrid.World
---@field meetings fun(): integer Counts how often this rank has met others.
---@field can_move fun(world: cudagrid.World, verb: string, a: any): boolean Checks an array, and tells whether it is dense.
---@field agree fun(world: cudagrid.World, verb: string, a: cudagrid.Array, op: string) Only has the ranks compare their calls.
---@field move fun(world: cudagrid.World, verb: string, a: cudagrid.Array, option?: string|integer, periodic?: boolean, call?: string): cudagrid.Array

---Its four lists are the flags, the templates, the names of headers and their texts. The options
---of loading come last. Each header is found by its name, before any file is.
---@alias cudagrid.Compile fun(source: string, name: any, ...: string[]|cudagrid.LoadOptions): cudagrid.Module?, string

---From src/bind/kernel.
---@class cudagrid.KernelCalls
---@field kernel cudagrid.Class
---@field source fun(chunk: string, ask?: function): string?, boolean? Gives a chunk's text by its name, and whether it is built in.
---@field inspect fun(f: function): cudagrid.Inspection
---@field upvalue fun(f: function, index: integer): any
---@field is_c fun(f: function): boolean
---@field dump fun(f: function): string
---@field load fun(text: string, chunk?: string, globals?: table): function?, string? Gives nil and Lua's message if the text does not compile.
---@field scalar fun(value: any): string?, string? Gives a typed scalar's dtype and bytes, and nothing for any other value.
---@field compile cudagrid.Compile Compiles CUDA C. If NVRTC refuses it, this gives nil and the message.
---@field raise_log fun(text: string): any Raises a text of any length at the user's line.
---@field read_source fun(path: string, optional?: boolean): string? Reads a file of CUDA C. An optional one that is no readable, regular file gives nil.
---@field load_cuda_c fun(path: string, options?: table): cudagrid.Module Is set by init.lua, for cg.load.
---@field generic fun(definition: table, options: table): userdata Makes a kernel that is compiled for each signature. See kernel/init.lua.
---@field in_kernel fun(): boolean Is set by kernel/compile.lua. It is true only when compiled into a kernel.
---@field unchecked fun(kernel: cudagrid.Kernel): string Says which of its code runs unchecked, and why.
---@field philox fun(seed: any, id: any, counter: integer): integer[] Is the host's generator.words, of kernel/library.
---@field has_cache fun(): boolean Whether the kernel cache is on. The next two need it to be.
---@field recall fun(key: string): string?
---@field remember fun(key: string, value: string)
---@field launch_blocks fun(first: integer, count: integer, launcher: any, ...: any) Queues a run of a launcher's blocks, counted from 0.
---@field identify fun(launcher: any, ...: any): string? Stands for the code that the arguments would run, and its grid.
---@field attempt fun(f: function, ...: any): boolean, any Is pcall, but lets the error of a Ctrl-C through.
---@field open_argument fun(argument: cudagrid.Argument): table Gives views of all that it reaches, and its `bytes` without addresses.

---From src/bind/ops.
---@class cudagrid.OpCalls
---@field operation fun(name: string, writer: function, operands: integer, follows_out?: boolean): function See ops/recipe/operation.lua.
---@field launch_step fun(kernel: userdata, device: cudagrid.Device, ...: any): userdata Takes the blanks of the threads and the arguments.
---@field job_step fun(routine: integer, option: any, device: cudagrid.Device, ...: any): userdata Takes the blanks of a job's arrays; see src/libs/jobs/job.h.
---@field scratch_for fun(step: userdata, sizes: table<integer, number>): integer Gives the bytes that a job needs.
---@field wait_if_alone fun() Waits for the stream, except in a fused function, a recording or a host's capture.
---@field can_fail fun(step: userdata, sizes: table<integer, number>): boolean
---@field is_fusing fun(): boolean Whether a fused function is running.
---@field cublas fun(): string?, string? Gives the library's path, or nil and why there is none.

---From src/bind/host/prompt.c.
---@class cudagrid.Prompt
---@field with_prompt fun(f: fun(is_typed: boolean)) Calls f, during which Ctrl-C is the prompt's.
---@field run_entry fun(f: function): boolean, any Is pcall, for a function that Ctrl-C may stop.
---@field read_line fun(prompt: string, history?: string, complete?: function): string|false|nil Gives false after Ctrl-C. With `complete`, it edits.
---@field editor fun(): boolean, string? Whether lines can be edited, and why not if that could be mended.
---@field complain fun(text: string) Writes a line to stderr.
---@field variable fun(name: string): string? Gives an environment variable, unless it is empty.

---@class cudagrid.core: cudagrid.Hooks, cudagrid.Checks, cudagrid.DeviceCalls, cudagrid.ArrayCalls, cudagrid.KernelCalls, cudagrid.OpCalls, cudagrid.Prompt
---@field public public table What `require "cudagrid"` returns.
---@field version string
local core = {}

return core
