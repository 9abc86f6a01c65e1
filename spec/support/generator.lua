-- From a seed, the same numbers from 1 to n on every Lua.
return function(seed)
  return function(n)
    seed = seed * 16807 % 2147483647
    return math.floor(seed / 64) % n + 1
  end
end
