std = "max"
max_line_length = 100
max_comment_line_length = 160 -- a type annotation cannot be wrapped
files["lua/**/*.d.lua"] = { unused_args = false }
files["examples/host/love"] = { globals = { "love" } }
