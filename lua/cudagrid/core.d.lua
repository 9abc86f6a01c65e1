---@meta cudagrid.core
-- What src/bind gives the Lua half. Users cannot reach this table.
-- The public classes are in lua/cudagrid.d.lua.

---@class cudagrid.Inspection As debug.getinfo describes a function.
---@field what string
---@field source string
---@field short_src string
---@field linedefined integer
---@field lastlinedefined integer
---@field globals? table Its environment, unless that is an upvalue.
---@field [integer] string The names of its upvalues.

---@class cudagrid.Class A metatable.
---@field __tostring? function
---@field members table<string, function>

---@class cudagrid.core
---@field public public table What `require "cudagrid"` returns.
---@field version string
---@field array cudagrid.Class
---@field kernel cudagrid.Class
---@field shape table The metatable that C gives to shapes.
---@field plain table The metatable that C gives to other tables for the user.
---@field plan table The metatable that C gives to plans.
---@field assign fun(to: cudagrid.Array, from: any) For C's fills and copies.
---@field sequence function For C's long ranges.
---@field hint fun(typed: any, names: cudagrid.Names): string To end an error with.
local core = {}

---Raises at the nearest line of the user's code.
---@param message string
function core.raise(message) end

---@param value any
---@return string
function core.describe(value) end

---Raises unless `options` is nil, or a table with only these keys.
---@param options any
---@param keys string
function core.options(options, keys) end

---Raises unless all the arguments are nil.
---@param ... any
function core.nothing_more(...) end

---@param value any
---@param what string
---@param min integer
---@param max integer
---@return integer
function core.integer(value, what, min, max) end

---@param value any A dtype or {dtype = }, either of which may be nil.
---@return string?
function core.dtype(value) end

---@param value any
---@return cudagrid.Shape
function core.to_shape(value) end

---@return integer
function core.entropy() end

---@param value any
---@return boolean
function core.is_array(value) end

---@param array cudagrid.Array
---@return boolean
function core.is_live(array) end

---@param array cudagrid.Array
---@param digits integer
---@param ... integer
---@return string
function core.element_text(array, digits, ...) end

---Raises if the host has denied unchecked kernels.
function core.permit_unchecked() end

---Reports to the host's log, or else to stderr.
---@param name string
---@param percent integer
---@param before integer The percent of the last report.
function core.progress(name, percent, before) end

---Whether stdout is a terminal that wants colour.
---@return boolean
function core.shows_color() end

---@param path string
---@param cells string A byte for each of a cell's 1, 3 or 4 channels.
---@param rows integer
---@param columns integer
---@param scale integer
---@param palette string 256 colours, for cells of one channel.
function core.save_png(path, cells, rows, columns, scale, palette) end

---@return boolean
function core.is_recording() end

---Raises for anything but an event.
---@param event cudagrid.Event
---@param strictly boolean No C function may be in the way.
---@return boolean
function core.can_await(event, strictly) end

---An event after all the work since `start`, on whatever stream or device, and
---before all later work. With no `start`, it is on the current stream.
---@param start? cudagrid.Event An earlier result.
---@return cudagrid.Event
function core.lap(start) end

---coroutine.yield, which a host may have left out.
---@param ... any
---@return any ...
function core.yield(...) end

---@param chunk string A chunk's name.
---@return string? text, boolean? built_in
function core.source(chunk) end

---For an __index: the line that looks the key up, if that is the user's.
---@return string? chunk, integer? line
function core.indexer() end

---To the host's log, or else to stderr.
---@param line string
function core.log(line) end

---@param f function
---@return cudagrid.Inspection
function core.inspect(f) end

---@param f function
---@param index integer
---@return any
function core.upvalue(f, index) end

---@param f function
---@return boolean
function core.is_c(f) end

---@param f function
---@return string bytecode
function core.dump(f) end

---@param text string
---@param chunk? string Its name.
---@return function? f Nothing, if it does not compile.
function core.load(text, chunk) end

---@param source string CUDA C.
---@param name any Checked here.
---@param flags string[]
---@param templates string[]
---@return cudagrid.Module
function core.compile(source, name, flags, templates) end

---@param value any
---@return string? dtype Nothing, unless it is a typed scalar.
---@return string? bytes
function core.scalar(value) end

---@param definition cudagrid.Definition With compile, slicer, params and text.
---@param options table
---@return userdata kernel
function core.generic(definition, options) end

---Queues a run of a launcher's blocks, counted from 0.
---@param first integer
---@param count integer
---@param launcher any
---@param ... any
function core.launch_blocks(first, count, launcher, ...) end

---A function that runs the plan which `resolver` gave for such a call.
---@param name string
---@param resolver fun(operands: cudagrid.Operands, ...: any): cudagrid.Recipe
---@param operands integer How many, or -1 for any number.
---@return function
function core.operation(name, resolver, operands) end

---@param kernel userdata
---@param threads integer
---@param ... any
---@return userdata step, boolean fallible
function core.launch_step(kernel, threads, ...) end

---@param a cudagrid.View
---@param b cudagrid.View
---@param c cudagrid.View
---@param tf32? boolean
---@return userdata step
function core.product_step(a, b, c, tf32) end

---@return string? path, string? problem
function core.cublas() end

---@return cudagrid.Driver
function core.driver() end

---Loads those that the device would use.
---@param device cudagrid.Device
---@return cudagrid.Libraries
function core.libraries(device) end

---@param got any
---@param want any
---@param rtol? number
---@param atol? number
---@param equal_nan? boolean
---@param largest? number This and the next are what ops/screen.lua gives.
---@param doubts? string
---@return cudagrid.Report report
---@return boolean uneven The first mismatch had another atol than the worst.
---@return number? rounding That of the largest wanted value, if no mismatch of the default atol exceeds it.
function core.compare(got, want, rtol, atol, equal_nan, largest, doubts) end

---The elements in a page, by which arrays are read for a comparison.
---@type integer
core.PAGE = nil

---@param array cudagrid.Array
---@return boolean
function core.in_system_memory(array) end

---The tolerances that every element has at least.
---@param got string
---@param want string
---@param rtol? number
---@param atol? number
---@param largest number
---@return number rtol, number atol
function core.tolerance(got, want, rtol, atol, largest) end

return core
