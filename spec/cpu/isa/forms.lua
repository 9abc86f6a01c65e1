-- Every instruction form whose result a program can compare, by family.
--
-- A line is PTX in which (a|b|) is a choice, and $2 repeats the second choice.
-- <type is a source and >type a result; see values.lua for the types. [] is the
-- address of a thread's own cell of global memory, [s] of shared and [l] of
-- local memory. A NaN in an >f64 matches any other, as its payload depends on
-- how the JIT orders the operands. After a ~ comes the error that an
-- approximation may have: relative, then absolute. A line goes on in those
-- that are indented further. =type is both a source and a result, and <type*4
-- is four sources.
local macros = {
  INT = "(u16|u32|u64|s16|s32|s64)",
  ANYINT = "(u8|u16|u32|u64|s8|s16|s32|s64)",
  BITS = "(b16|b32|b64)",
  WORD = "(u32|s32)",
  ROUND = "(rn|rz|rm|rp)",
  WHOLE = "(rni|rzi|rmi|rpi)",
  FTZ = "(|.ftz)",
  SAT = "(|.sat)",
  RELU = "(|.relu)",
  ORDER = "(eq|ne|lt|le|gt|ge)",
  FORDER = "(eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan)",
  VIDEO = "(vadd|vsub|vabsdiff|vmin|vmax)",
  MMA = "mma.sync.aligned",
  WGMMA = "wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned",
  WAIT = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0",
  -- Shuffles the block's [s] cells into 40 KiB, whose start is the descriptor m.
  MATRIX = [[.shared .align 1024 .b8 matrix[40960]; .reg .b32 t, x, y; .reg .b64 m, a, b;
    mov.u32 t, %tid.x; mov.u32 x, t; bar.sync 0;
    more: mul.hi.u32 y, x, 0x9e3779b9; mad.lo.u32 y, y, x, t; rem.u32 y, y, 509;
    mov.u32 %n, near; mad.lo.u32 y, y, 4, %n; ld.shared.b32 y, [y];
    mov.u32 %n, matrix; mad.lo.u32 %n, x, 4, %n; st.shared.b32 [%n], y;
    add.u32 x, x, 128; setp.lt.u32 %nan, x, 10240; @%nan bra more;
    fence.proxy.async; bar.sync 0; mov.u64 m, matrix; bfe.u64 m, m, 4, 14]],
}

local families = {
  integer = [[
    (add|sub|mul.lo|mul.hi|min|max).INT >$2, <$2, <$2
    (div|rem).INT >$2, <$2, <$2
    (mad.lo|mad.hi|sad).INT >$2, <$2, <$2, <$2
    (add|sub).sat.s32 >s32, <s32, <s32
    (mad.hi|mad24.hi).sat.s32 >s32, <s32, <s32, <s32
    mul.wide.(u|s)16 >u32, <u16, <u16
    mul.wide.(u|s)32 >u64, <u32, <u32
    mad.wide.(u|s)16 >u32, <u16, <u16, <u32
    mad.wide.(u|s)32 >u64, <u32, <u32, <u64
    mul24.(lo|hi).WORD >u32, <u32, <u32
    mad24.(lo|hi).WORD >u32, <u32, <u32, <u32
    (abs|neg).(s16|s32|s64) >$2, <$2
    (add|min|max).(u16x2|s16x2) >u32, <u16x2, <u16x2
    (min|max).relu.(s32|s16x2) >u32, <u16x2, <u16x2
    (dp4a|dp2a.lo|dp2a.hi).WORD.WORD >u32, <u32, <u32, <u32
    (add|sub).cc.(u32|s32|u64|s64) >$2, <$2, <$2; $1c.cc.$2 >$2, <$2, <$2; $1c.$2 >$2, 0, 0
    add.cc.(u32|u64) >$1, <$1, <$1; subc.$1 >$1, <$1, <$1
    sub.cc.(u32|u64) >$1, <$1, <$1; addc.$1 >$1, <$1, <$1
    mad.(lo|hi).cc.(u32|s32|u64|s64) >$2, <$2, <$2, <$2;
      madc.(lo|hi).cc.$2 >$2, <$2, <$2, <$2; addc.$2 >$2, 0, 0
  ]],
  bits = [[
    (and|or|xor).(pred|b16|b32|b64) >$2, <$2, <$2
    not.(pred|b16|b32|b64) >$1, <$1
    cnot.BITS >$1, <$1
    lop3.b32 >b32, <b32, <b32, <b32, (0|1|0x1E|0x80|0x96|0xCA|0xFF)
    lop3.(and|or).b32 >b32|>pred, <b32, <b32, <b32, (0x80|0x40), <pred
    shl.BITS >$1, <$1, <count
    shr.(b16|b32|b64|u16|u32|u64|s16|s32|s64) >$1, <$1, <count
    shf.(l|r).(clamp|wrap).b32 >b32, <b32, <b32, <count
    (popc|clz).(b32|b64) >u32, <$2
    bfind(|.shiftamt).(u32|u64|s32|s64) >u32, <$2
    fns.b32 >u32, <b32, <lane, <step
    brev.(b32|b64) >$1, <$1
    bfe.(u32|u64|s32|s64) >$1, <$1, <byte, <byte
    bfi.(b32|b64) >$1, <$1, <$1, <byte, <byte
    bfe.(u32|u64|s32|s64) >$1, <$1, <count, <count
    bfi.(b32|b64) >$1, <$1, <$1, <count, <count
    szext.(clamp|wrap).WORD >u32, <u32, <count
    bmsk.(clamp|wrap).b32 >b32, <count, <count
    prmt.b32(|.f4e|.b4e|.rc8|.ecl|.ecr|.rc16) >b32, <b32, <b32, <b32
  ]],
  video = [[
    VIDEO.WORD.WORD.WORDSAT >u32, <u32, <u32
    VIDEO.WORD.s32.u32SAT >u32, <u32(.b0|.b3|.h1), <u32(|.b2|.h0)
    VIDEO.WORD.WORD.s32SAT.(add|min|max) >u32, <u32, <u32.h1, <u32
    VIDEO.WORD.s32.u32SAT >u32(.b0|.b1|.b3|.h0|.h1), <u32(|.h0), <u32.b1, <u32
    (vshl|vshr).WORD.WORD.u32SAT.(clamp|wrap) >u32, <u32(|.b1), <count
    (vshl|vshr).WORD.WORD.u32.clamp.(add|min|max) >u32, <u32, <count, <u32
    (vshl|vshr).WORD.s32.u32SAT.wrap >u32(.b2|.h1), <u32, <count, <u32
    vset.WORD.WORD.ORDER >u32, <u32, <u32(|.b1)
    vset.WORD.WORD.lt.(add|min|max) >u32, <u32, <u32, <u32
    vset.WORD.WORD.ge >u32(.b2|.h1), <u32, <u32, <u32
    vmad.s32.WORD.WORDSAT(|.shr7|.shr15) >u32, <u32(|.h1), <u32(|.b2), <u32
    vmad.u32.u32.u32.poSAT(|.shr7) >u32, <u32.h0, <u32.h1, <u32
    vmad.s32.WORD.WORDSAT >u32, -<u32(|.h0), <u32.b1, <u32
    vmad.s32.WORD.WORDSAT >u32, <u32(|.h0), <u32.b1, -<u32
    (vadd|vsub|vavrg|vabsdiff|vmin|vmax)(2|4).WORD.WORD.$4(|.sat|.add) >u32, <u16x2, <u16x2, <u32
    (vadd|vabsdiff)2.s32.u32.s32(|.sat|.add) >u32(.h0|.h1|.h10), <u32(.h01|.h32), <u32.h20, <u32
    (vsub|vmax)4.u32.s32.u32(|.sat|.add) >u32(.b0|.b31|.b320), <u32(.b0123|.b7250), <u32.b4416, <u32
    vset(2|4).WORD.WORD.ORDER(|.add) >u32, <u16x2, <u16x2, <u32
  ]],
  float = [[
    (add|sub|mul)(|.rn|.rz|.rm|.rp)FTZSAT.f32 >f32, <f32, <f32
    (add|sub|mul)(|.rn|.rz|.rm|.rp).f64 >f64, <f64, <f64
    (fma|mad).ROUNDFTZSAT.f32 >f32, <f32, <f32, <f32
    (fma|mad).ROUND.f64 >f64, <f64, <f64, <f64
    div.ROUNDFTZ.f32 >f32, <f32, <f32
    div.ROUND.f64 >f64, <f64, <f64
    (rcp|sqrt).ROUNDFTZ.f32 >f32, <f32
    (rcp|sqrt).ROUND.f64 >b64, <f64
    (abs|neg)FTZ.f32 >f32, <f32
    (abs|neg).f64 >b64, <f64
    (min|max)FTZ(|.NaN)(|.xorsign.abs).f32 >f32, <f32, <f32
    (min|max).f64 >f64, <f64, <f64
    copysign.(f32|f64) >$1, <$1, <$1
    testp.(finite|infinite|number|notanumber|normal|subnormal).(f32|f64) >pred, <$2
    div.(approx|full).f32 >f32, <f32, <f32 ~ 3e-7 3e-45
    div.(approx|full).ftz.f32 >f32, <f32, <f32 ~ 3e-7 1.2e-38
    (rcp|sqrt|rsqrt|ex2).approx.f32 >f32, <f32 ~ 3e-7 3e-45
    (rcp|sqrt|rsqrt|ex2).approx.ftz.f32 >f32, <f32 ~ 3e-7 1.2e-38
    lg2.approxFTZ.f32 >f32, <f32 ~ 3e-7 3e-7
    (sin|cos).approxFTZ.f32 >f32, <angle ~ 0 1e-6
    tanh.approx.f32 >f32, <f32 ~ 5e-4 0
    (rcp|rsqrt).approx.ftz.f64 >f64, <f64 ~ 2e-6 0
    rsqrt.approx.f64 >f64, <f64 ~ 5e-16 0
  ]],
  half = [[
    (add|sub|mul)(|.rn)FTZSAT.(f16|f16x2) >$5, <$5, <$5
    (add|sub|mul)(|.rn).(bf16|bf16x2) >$3, <$3, <$3
    fma.rnFTZ(|.sat|.relu).(f16|f16x2) >$3, <$3, <$3, <$3
    fma.rnRELU.(bf16|bf16x2) >$2, <$2, <$2, <$2
    (abs|neg)FTZ.(f16|f16x2) >$3, <$3
    (abs|neg).(bf16|bf16x2) >$2, <$2
    (min|max)FTZ(|.NaN)(|.xorsign.abs).(f16|f16x2) >$5, <$5, <$5
    (min|max)(|.NaN)(|.xorsign.abs).(bf16|bf16x2) >$4, <$4, <$4
    (ex2|tanh).approx.(f16|f16x2) >$2, <$2 ~ 2e-3 1.2e-7
    (ex2.approx.ftz|tanh.approx).(bf16|bf16x2) >$2, <$2 ~ 1.6e-2 0
  ]],
  compare = [[
    setp.ORDER.INT >pred|>pred, <$2, <$2
    setp.(lo|ls|hi|hs).(u16|u32|u64) >pred, <$2, <$2
    setp.(eq|ne).(and|or|xor).BITS >pred|>pred, <$3, <$3, (|!)<pred
    setp.FORDER(.f32|.ftz.f32) >pred|>pred, <f32, <f32
    setp.FORDER.(f64|f16|bf16) >pred, <$2, <$2
    setp.FORDER.(f16x2|bf16x2) >pred|>pred, <$2, <$2
    setp.(lt|equ).(and|or|xor).ftz.f16x2 >pred|>pred, <f16x2, <f16x2, <pred
    set.ORDER.(u32|s32|f32).(s16|u32|s64) >$2, <$3, <$3
    set.FORDER.(u32|f32).(f32|f64) >$2, <$3, <$3
    set.(eq|gtu).(and|or|xor).ftz.(s32|f32).f32 >$3, <f32, <f32, (|!)<pred
    set.(eq|lt).(f16|bf16).(s32|u64|f16|f32|f64) >$2, <$3, <$3
    set.(ne|leu).(u16|s16|u32|s32).(f16|bf16) >$2, <$3, <$3
    set.(eq|geu)FTZ.(f16x2|u32|s32).f16x2 >$3, <f16x2, <f16x2
    set.(eq|geu).(bf16x2|u32|s32).bf16x2 >$2, <bf16x2, <bf16x2
    selp.(b16|s32|u64|f32|f64) >$1, <$1, <$1, <pred
    slct.(b16|s32|u64|f32|f64).(s32|f32) >$1, <$1, <$1, <$2
    slct.ftz.b32.f32 >b32, <b32, <b32, <f32
  ]],
  convert = [[
    cvt.ANYINT.ANYINT >$1, <$2
    cvt.(u8|s8|u16|s16|u32|s32).(u8|s8|u16|s16|u32|s32) >b64, <b64
    cvt.sat.(u8|s8).(u16|s16|u32|s32|u64|s64) >$1, <$2
    cvt.sat.(u16|s16).(u32|s32|u64|s64) >$1, <$2
    cvt.sat.(u32|s32).(u64|s64) >$1, <$2
    cvt.sat.u(8|16|32|64).s$1 >u$1, <s$1
    cvt.sat.s(8|16|32|64).u$1 >s$1, <u$1
    cvt.sat.u64.(s8|s16|s32) >u64, <$1
    cvt.WHOLE.ANYINT.(f16|f32|f64) >$2, <$3
    cvt.WHOLE.INT.bf16 >$2, <bf16
    cvt.WHOLE.ftzSAT.(s32|u8|u64).f32 >$3, <f32
    cvt.ROUND.(f16|f32|f64).ANYINT >$2, <$3
    cvt.ROUND.bf16.INT >bf16, <$2
    cvt.rn.sat.(f16|f32|f64).(s32|u64) >$1, <$2
    cvt(|.rni|.rzi|.rmi|.rpi)FTZSAT.f32.f32 >f32, <f32
    cvt(|.rni|.rzi|.rmi|.rpi)SAT.f64.f64 >b64, <f64
    cvt(|.rni|.rzi|.rmi|.rpi)SAT.f16.f16 >f16, <f16
    cvt(|.rni|.rzi|.rmi|.rpi).bf16.bf16 >bf16, <bf16
    cvt.ROUNDFTZSAT.f32.f64 >f32, <f64
    cvt.ROUNDFTZSAT.f16.f32 >f16, <f32
    cvt.ROUNDSAT.f16.f64 >f16, <f64
    cvt.ROUND.bf16.(f32|f64) >bf16, <$2
    cvt.ROUND.ftz.bf16.f32 >bf16, <f32
    cvt(|.rn|.rz).bf16.f16 >bf16, <f16
    cvt(|.rn|.rz).f16.bf16 >f16, <bf16
    cvtFTZSAT.f64.f32 >b64, <f32
    cvtFTZSAT.f32.f16 >f32, <f16
    cvtFTZ.f32.bf16 >f32, <bf16
    cvt.f64.(f16|bf16) >b64, <$1
    cvt.(rn|rz)RELU(|.satfinite).(f16|bf16).f32 >$4, <f32
    cvt.(rn|rz)RELU(|.satfinite).(f16x2|bf16x2).f32 >$4, <f32, <f32
    cvt.(rna|rna.satfinite|rn|rz|rn.relu|rz.relu).tf32.f32 >b32, <f32
    cvt.rn.satfiniteRELU.(e4m3x2|e5m2x2).f32 >b16, <f32, <f32
    cvt.rn.satfiniteRELU.(e4m3x2|e5m2x2).f16x2 >b16, <f16x2
    cvt.rnRELU.f16x2.(e4m3x2|e5m2x2) >f16x2, <b16
    cvt.pack.sat.(u16|s16).s32 >b32, <s32, <s32
    cvt.pack.sat.(u2|s2|u4|s4|u8|s8).s32.b32 >b32, <s32, <step, <b32
  ]],
  move = [[
    mov.(pred|b16|u32|s64|f32|f64) >$1, <$1
    mov.b32 >b32, {<b16, <b16}
    mov.b64 >b64, {<b32, <b32}
    mov.b64 >b64, {<b16, <b16, <b16, <b16}
    mov.b32 {>b16, >b16}, <b32
    mov.b64 {_, >b32}, <b64
    mov.b64 {>b16, >b16, >b16, >b16}, <b64
    { .reg .b128 q; mov.b128 q, {<b64, <b64}; mov.b128 {>b32, >b32, >b32, >b32}, q; }
    { .reg .v2 .b32 v; mov.v2.b32 v, {<b32, <b32}; mov.b32 >b32, v.y; mov.b32 >b32, v.r; }
    st.global.b64 [], <b64; ld.global(|.cg|.cv).(b8|u8|s8|u16|s16|u32|s32) >b64, []
    st.shared.b64 [s], <b64; ld.shared.(s8|u8|s16|b16) >(b16|b32), [s]
    st.local.b64 [l], <b64; st.local.(b8|s8|u16|s32) [l], <b64; ld.local.b64 >b64, [l]
    st.v2.b64 [], {<b64, <b64}; ld.v4.(s8|u8|s16|u32) {>b32, >b32, >b32, >b32}, []
    st.shared.b64 [s], 0; st.shared.v2.(b8|u16|s32) [s], {<b32, <b32}; ld.shared.b64 >b64, [s]
  ]],
  atomic = [[
    st.global.(b32|b64) [], <$1; atom.global.(and|or|xor|exch).$1 >$1, [], <$1;
      ld.global.$1 >$1, []
    st.(b16|b32|b64) [], <$1; atom.cas.$1 >$1, [], <$1, <$1; ld.$1 >$1, []
    st.(u32|s32|u64) [], <$1; atom.(add|min|max).$1 >$1, [], <$1; ld.$1 >$1, []
    st.shared.(u32|s32|u64|s64) [s], <$1; red.shared.(min|max).$1 [s], <$1;
      ld.shared.$1 >$1, [s]
    st.u32 [], <count; atom.(inc|dec).u32 >u32, [], <count; ld.u32 >u32, []
    st.global.(f32|f64) [], <$1; atom.global.add.$1 >$1, [], <$1; ld.global.$1 >$1, []
    st.shared.(f32|f64) [s], <$1; atom.shared.add.$1 >$1, [s], <$1; ld.shared.$1 >$1, [s]
    st.b16 [], <(f16|bf16); red.add.noftz.$1 [], <$1; ld.b16 >$1, []
    st.b32 [], <(f16x2|bf16x2); atom.add.noftz.$1 >$1, [], <$1; ld.b32 >$1, []
    st.shared.b32 [s], <(f16x2|bf16x2); red.shared.add.noftz.$1 [s], <$1; ld.shared.b32 >$1, [s]
    st.v2.f32 [], {<f32, <f32}; red.global.add.v2.f32 [], {<f32, <f32};
      ld.v2.f32 {>f32, >f32}, []
    st.v2.b16 [], {<(f16|bf16), <$1};
      red.global.(add|min|max).noftz.v2.$1 [], {<$1, <$1}; ld.b32 >b32, []
    { .reg .b128 q, r; st.v2.b64 [], {<b64, 1}; mov.b128 q, {<b64, 1};
      atom.cas.b128 r, [], q, q; atom.exch.b128 r, [], q; mov.b128 {>b64, >b64}, r; }
  ]],
  tensor = [[
    MMA.m16n8k8.row.col.f32.(f16|bf16).$1.f32 {>f32*4}, {<(mild|small|tiny)$1*2}, {<(mild|small)$1},
      {<(mild|tiny)f32*4}
    MMA.m16n8k16.row.col.f32.(f16|bf16).$1.f32 {>f32*4}, {<(mild|small|tiny)$1*4},
      {<(mild|small)$1*2}, {<(mild|tiny)f32*4}
    MMA.m16n8k8.row.col.f32.(f16|bf16).$1.f32 {>f32*4}, {<$1x2*2}, {<$1x2}, {<f32*4}
    MMA.m16n8k8.row.col.f16.f16.f16.f16 {>b32*2}, {<(mildf16|tinyf16|f16x2)*2}, {<(mild|small)f16},
      {<(mildf16|tinyf16|f16x2)*2}
    MMA.m16n8k16.row.col.f16.f16.f16.f16 {>b32*2}, {<(mild|small|tiny)f16*4}, {<(mild|small)f16*2},
      {<(mild|tiny)f16*2}
    MMA.m16n8k4.row.col.f32.tf32.tf32.f32 {>f32*4}, {<(mild|small|tiny|)f32*2}, {<(mild|small|)f32},
      {<(mild|tiny|)f32*4}
    MMA.m16n8k8.row.col.f32.tf32.tf32.f32 {>f32*4}, {<(mild|small|tiny)f32*4}, {<(mild|small)f32*2},
      {<(mild|tiny)f32*4}
    MMA.m8n8k4.row.col(|.rn).f64.f64.f64.f64 {>f64*2}, {<(mild|small|)f64}, {<$2f64},
      {<(mild|tiny|)f64*2}
    MMA.m16n8k4.row.col.f64.f64.f64.f64 {>f64*4}, {<(mild|small)f64*2}, {<$1f64},
      {<(mild|tiny)f64*4}
    MMA.m16n8k8.row.col.f64.f64.f64.f64 {>f64*4}, {<(mild|small)f64*4}, {<$1f64*2},
      {<(mild|tiny)f64*4}
    MMA.m16n8k16.row.col.f64.f64.f64.f64 {>f64*4}, {<(mild|small)f64*8}, {<$1f64*4},
      {<(mild|tiny)f64*4}
    MMA.m8n8k16.row.col(|.satfinite).s32.(s8|u8).(s8|u8).s32 {>s32*2}, {<b32}, {<b32}, {<s32*2}
    MMA.m16n8k16.row.col(|.satfinite).s32.(s8|u8).(s8|u8).s32 {>s32*4}, {<b32*2}, {<b32}, {<s32*4}
    MMA.m16n8k32.row.col(|.satfinite).s32.(s8|u8).(s8|u8).s32 {>s32*4}, {<b32*4}, {<b32*2}, {<s32*4}
  ]],
  warpgroup = [[
    st.shared.v4.b32 [s], {<mild(f16|bf16)*4}; MATRIX; add.u64 b, m, 0x(0|4|8|c)000004000800000;
      add.u64 a, b, 0x400; WGMMA.m64n24k16.f32.$1.$1 {=mildf32*12}, a, b, 1, 1, 1, (0|1), (0|1);
      WAIT
    st.shared.v4.b32 [s], {<mildf16*4}; MATRIX; add.u64 b, m, 0x(0|4|8|c)000004000800000;
      WGMMA.m64n256k16.f32.f16.f16 {>f32*128}, {<mildf16*4}, b, 0, 1, 1, (0|1); WAIT
    st.shared.v4.b32 [s], {<mildf16*4}; MATRIX;
      add.u64 b, m, 0x(4|8|c)00(0|2|6)0040008000(02|08|1c);
      WGMMA.m64n16k16.f32.f16.f16 {>f32*8}, b, b, 0, 1, 1, 0, 1; WAIT
    st.shared.v4.b32 [s], {<(mild|small|tiny)(f16|bf16)*4}; MATRIX; add.u64 b, m, 0x1000080000;
      setp.(eq|ne).u64 %nan, %bytes, 0;
      WGMMA.m64n8k16.f32.$2.$2 {=(mild|tiny)f32*4}, {<small$2*4}, b, %nan, 1, 1, 0; WAIT
    st.shared.v4.b32 [s], {<(mild|tiny)f16*4}; MATRIX; add.u64 b, m, 0x1000080000;
      WGMMA.m64n16k16.f16.f16.f16 {=$1f16*4}, {<mildf16*4}, b, 1, (1|-1), (1|-1), 0; WAIT
    st.shared.v4.b32 [s], {<(mild|small)f32*4}; MATRIX; add.u64 b, m, 0x(0|4|8|c)000004000800000;
      WGMMA.m64n8k8.f32.tf32.tf32 {=tinyf32*4}, b, b, 1, -1, 1;
      WGMMA.m64n8k8.f32.tf32.tf32 {=mildf32*4}, {<$1f32*4}, b, 1, 1, 1; WAIT
  ]],
  warp = [[
    shfl.sync.(up|down|bfly|idx).b32 >b32|>pred, <b32, <count, <b32, -1
    shfl.sync.(up|down|bfly|idx).b32 >b32, <b32, <lane, (0|31|0x1800|0x181F|0x100F), -1
    vote.sync.(all|any|uni).pred >pred, (|!)<rare, -1
    vote.sync.ballot.b32 >b32, (|!)<pred, -1
    match.any.sync.(b32|b64) >b32, <$1, -1
    { .reg .b32 x; selp.b32 x, 5, 9, <rare; match.all.sync.b32 >b32|>pred, x, -1; }
    redux.sync.(add|min|max).WORD >u32, <u32, -1
    redux.sync.(and|or|xor).b32 >b32, <b32, -1
    mov.u32 >u32, %(laneid|lanemask_eq|lanemask_le|lanemask_lt|lanemask_ge|lanemask_gt)
    { .reg .b32 m; .reg .pred q; mov.pred q, <pred; vote.sync.ballot.b32 m, q, -1;
      @!q not.b32 m, m; redux.sync.add.u32 >u32, <u32, m; match.any.sync.b32 >b32, <lane, m; }
    st.shared.v2.b64 [s], {<b64, <b64}; bar.warp.sync -1;
      ldmatrix.sync.aligned.m8n8.x1(|.trans).shared.b16 {>b32}, [s]
    st.shared.v2.b64 [s], {<b64, <b64}; bar.warp.sync -1;
      ldmatrix.sync.aligned.m8n8.x4(|.trans).shared.b16 {>b32, >b32, >b32, >b32}, [s]
    st.shared.v2.b64 [s], {0, 0};
      stmatrix.sync.aligned.m8n8.x2(|.trans).shared.b16 [s], {<b32, <b32};
      bar.warp.sync -1; ld.shared.v2.b64 {>b64, >b64}, [s]
    movmatrix.sync.aligned.m8n8.trans.b16 >b32, <b32
    elect.sync >b32|>pred, -1
    bar.red.popc.u32 >u32, 0, (|!)<pred
    barrier.red.(and|or).pred >pred, 1, 64, (|!)<rare
  ]],
}

local function expand(text, choices, into)
  local before, options, after = text:match("^(.-)%((.-)%)(.*)$")
  if not before then
    into[#into + 1] = text
    return into
  end
  for option in (options .. "|"):gmatch("(.-)|") do
    local rest = after:gsub("%$" .. choices + 1, option)
    expand(before .. option .. rest, choices + 1, into)
  end
  return into
end

local function spell(word)
  if macros[word] then return macros[word] end
  for n = #word - 1, 1, -1 do
    local rest = macros[word:sub(1, n)] and spell(word:sub(n + 1))
    if rest then return macros[word:sub(1, n)] .. rest end
  end
end

-- A family has a name, and lists { line = , texts = , relative = , absolute = }.
local all = {}
for name, lines in pairs(families) do
  local list = { name = name }
  for line in lines:gsub("\n      ", " "):gmatch("%S[^\n]*") do
    local pattern, relative, absolute = line:match("^(.-) ~ (%S+) (%S+)$")
    list[#list + 1] = {
      line = line,
      texts = expand((pattern or line):gsub("%u%u+", spell), 0, {}),
      relative = tonumber(relative or ""),
      absolute = tonumber(absolute or ""),
    }
  end
  all[#all + 1] = list
end
table.sort(all, function(a, b)
  return a.name < b.name
end)

return all
