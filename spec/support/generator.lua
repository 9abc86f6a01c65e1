-- Turns a seed into a function that draws numbers from 1 to n, the same on every Lua.
return function(seed)
  return function(n)
    seed = seed * 16807 % 2147483647
    return math.floor(seed / 64) % n + 1
  end
end
