---@meta cudagrid.core
-- What src/bind gives the Lua half. Users cannot reach this table.

---@class cudagrid.Shape
---@field [integer] integer

---@class cudagrid.Device
---@field id string
---@field name string

---@class cudagrid.Array
---@field shape cudagrid.Shape
---@field dtype string
---@field size integer
---@field rank integer
---@field device cudagrid.Device
---@field itemsize integer
---@field strides integer[]
---@field [integer] any A row or an element.
---@field get fun(self: cudagrid.Array, ...: integer): any
---@field slice fun(self: cudagrid.Array, ...: any): cudagrid.Array
---@field reshape fun(self: cudagrid.Array, shape: integer[]): cudagrid.Array
---@field transpose fun(self: cudagrid.Array): cudagrid.Array
---@field copy fun(self: cudagrid.Array): cudagrid.Array
---@field free fun(self: cudagrid.Array)
---@operator len: integer

---@class cudagrid.Param
---@field kind "pointer"|"integer"|"float"|"word"|"bits"|"struct"
---@field size integer
---@field name? string
---@field dtype? string
---@field const? boolean

---@class cudagrid.Kernel
---@field name string
---@field params cudagrid.Param[]

---@class cudagrid.Event
---@field since fun(self: cudagrid.Event, earlier: cudagrid.Event): number

---@class cudagrid.Driver
---@field path? string
---@field cuda? string
---@field problem? string

---@class cudagrid.Class A metatable.
---@field __tostring? function
---@field members table<string, function>

---@class cudagrid.core
---@field public public table What `require "cudagrid"` returns.
---@field version string
---@field array cudagrid.Class
---@field kernel cudagrid.Class
---@field shape table The metatable that C gives to shapes.
---@field plan table The metatable that C gives to plans.
---@field assign fun(to: cudagrid.Array, from: any) For C's fills and copies.
---@field sequence function For C's long ranges.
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

---@return cudagrid.Event
function core.record() end

---A module's text, or that of a file of PTX, as it was built in.
---@param name string
---@return string?
function core.embedded(name) end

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

---@param got any
---@param want any
---@param rtol? number
---@param atol? number
---@param equal_nan? boolean
---@return cudagrid.Report
function core.compare(got, want, rtol, atol, equal_nan) end

---@param array cudagrid.Array
---@return boolean
function core.in_host_memory(array) end

---@param got string
---@param want string
---@param rtol? number
---@param atol? number
---@param largest number
---@return number rtol, number atol
function core.tolerance(got, want, rtol, atol, largest) end

return core
