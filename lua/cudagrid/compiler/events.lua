-- The name of the metamethod that each operator calls.

-- stylua: ignore
return {
  unary = { ["-"] = "__unm", ["#"] = "__len", ["~"] = "__bnot" },
  binary = {
    ["+"] = "__add", ["-"] = "__sub", ["*"] = "__mul", ["/"] = "__div",
    ["%"] = "__mod", ["^"] = "__pow", ["//"] = "__idiv", [".."] = "__concat",
    ["&"] = "__band", ["|"] = "__bor", ["~"] = "__bxor",
    ["<<"] = "__shl", [">>"] = "__shr",
    ["=="] = "__eq", ["<"] = "__lt", ["<="] = "__le",
    ["~="] = "__eq", [">"] = "__lt", [">="] = "__le",
  },
}
