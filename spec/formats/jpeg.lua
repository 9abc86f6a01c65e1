-- The segments of a progressive JPEG of one grey block: its tables and frame, and a scan.
return {
  head = "\255\219\0\67\0"
    .. ("\1"):rep(64)
    .. "\255\194\0\11\8\0\8\0\8\1\1\17\0"
    .. "\255\196\0\20\0\1"
    .. ("\0"):rep(16),
  scan = "\255\218\0\8\1\1\0\0\0\0\127",
}
