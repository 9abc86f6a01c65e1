-- The programs that fusion.lua times, written with operators as a user would.
-- programs.py has the same ones. Each entry has a name, a function, and a maker of
-- its arguments.
local cg = require "cudagrid"

local ROWS = { axis = -1, keepdims = true }

---Gives a function that makes random arrays of these shapes, from 0.5 to 2.
---@param dtype string
---@param ... integer|integer[]
---@return fun(): cudagrid.Array[]
local function random(dtype, ...)
  local shapes = { ... }
  return function()
    local arrays = {}
    for i, shape in ipairs(shapes) do
      arrays[i] = cg.random(shape, { dtype = dtype, min = 0.5, max = 2 })
    end
    return arrays
  end
end

local function black_scholes(price, strike, years)
  local rate, volatility = 0.02, 0.3
  local function normal(x)
    return 0.5 * (1 + cg.erf(x / math.sqrt(2)))
  end
  local spread = volatility * cg.sqrt(years)
  local drift = (rate + 0.5 * volatility ^ 2) * years
  local d = (cg.log(price / strike) + drift) / spread
  return price * normal(d) - strike * cg.exp(-rate * years) * normal(d - spread)
end

local function softmax(x)
  local e = cg.exp(x - x:max(ROWS))
  return e / e:sum(ROWS)
end

local function layer_norm(x, gain, bias)
  local centred = x - x:mean(ROWS)
  return centred / cg.sqrt((centred * centred):mean(ROWS) + 1e-5) * gain + bias
end

local function jacobi(u)
  local inner, before, after = { 2, -2 }, { 1, -3 }, { 3, -1 }
  local vertical = u:slice(before, inner) + u:slice(after, inner)
  return 0.25 * (vertical + u:slice(inner, before) + u:slice(inner, after))
end

local function nearest(points, centres)
  local gaps = points:reshape { #points, 1, -1 } - centres
  return (gaps * gaps):sum(3):argmin(2)
end

local function squared_error(a, b)
  local gaps = a - b
  return (gaps * gaps):sum { keepdims = true }
end

local function lorenz(x, y, z)
  local function slope(a, b, c)
    return 10 * (b - a), a * (28 - c) - b, a * b - 8 / 3 * c
  end
  local dx, dy, dz = slope(x, y, z)
  dx, dy, dz = slope(x + 0.005 * dx, y + 0.005 * dy, z + 0.005 * dz)
  return x + 0.01 * dx, y + 0.01 * dy, z + 0.01 * dz
end

local function gated(a, b)
  return a / (1 + cg.exp(-a)) * b
end

local function symmetric(a, b)
  return 0.5 * (a + a:transpose()) * b
end

local function log_softmax(x)
  local shifted = x - x:max(ROWS)
  return shifted - cg.log(cg.exp(shifted):sum(ROWS))
end

local function standardise(x)
  local centred = x - x:mean(1)
  return centred / cg.sqrt((centred * centred):mean(1))
end

local function gravity(places, masses)
  local gaps = places - places:reshape { -1, 1, 3 }
  local near = cg.rsqrt((gaps * gaps):sum(ROWS) + 0.01)
  return (gaps * (near * near * near * masses:reshape { -1, 1 })):sum(2)
end

local function waves(x)
  for _ = 1, 4 do
    x = cg.tanh(cg.sin(x) + cg.log(1 + cg.exp(-x)))
  end
  return x
end

local function gray_scott(u, v)
  local function laplacian(a)
    local up = cg.concat({ a:slice { -1, -1 }, a:slice { 1, -2 } }, 1)
    local down = cg.concat({ a:slice { 2, -1 }, a:slice { 1, 1 } }, 1)
    local left =
      cg.concat({ a:slice(nil, { -1, -1 }), a:slice(nil, { 1, -2 }) }, 2)
    local right =
      cg.concat({ a:slice(nil, { 2, -1 }), a:slice(nil, { 1, 1 }) }, 2)
    return up + down + left + right - 4 * a
  end
  local reaction = u * v * v
  return u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u),
    v + 0.08 * laplacian(v) + reaction - 0.1 * v
end

local LONG, SQUARE = 2 ^ 26, { 8192, 8192 }

-- stylua: ignore
return {
  { "black_scholes", black_scholes, random("f32", LONG, LONG, LONG) },
  { "softmax", softmax, random("f32", { 16384, 4096 }) },
  { "layer_norm", layer_norm, random("f32", { 65536, 1024 }, 1024, 1024) },
  { "jacobi", jacobi, random("f32", SQUARE) },
  { "nearest", nearest, random("f32", { 2 ^ 20, 8 }, { 32, 8 }) },
  { "squared_error", squared_error, random("f32", LONG, LONG) },
  { "lorenz_f64", lorenz, random("f64", 2 ^ 24, 2 ^ 24, 2 ^ 24) },
  { "gated_bf16", gated, random("bf16", LONG, LONG) },
  { "symmetric", symmetric, random("f32", SQUARE, SQUARE) },
  { "log_softmax_odd", log_softmax, random("f32", { 20011, 3001 }) },
  { "standardise", standardise, random("f32", { 65536, 1024 }) },
  { "gravity", gravity, random("f32", { 16384, 3 }, 16384) },
  { "waves", waves, random("f32", 2 ^ 24) },
  { "gray_scott", gray_scott, random("f32", { 4096, 4096 }, { 4096, 4096 }) },
  { "black_scholes_1024", black_scholes, random("f32", 1024, 1024, 1024), small = true },
  { "softmax_32x128", softmax, random("f32", { 32, 128 }), small = true },
}
