/* Telling cg.profile and NVIDIA's profilers what each call queues. */
#include <stdlib.h>
#include <string.h>

#include "bind/device/device.h"
#include "libs/nvtx.h"

/* Work that is only recorded takes no time. Its graph gets a row when it runs.
 */
static bool is_timed(const cgl_State *S) {
  return S->profile && !S->session.recording;
}

bool cgl_begin_span(lua_State *L, cgl_State *S, cg_Device *device,
                    const char *name) {
  uint64_t site;
  cgl_Sites lines = S->cited.count ? S->cited : (cgl_Sites){&site, 1};
  S->cited.count = 0;
  if (is_timed(S) && !((lines.sites != &site || cgl_find_site(L, S, &site)) &&
                       cg_span_begin(S->profile, cg_stream_on(device), name,
                                     lines.sites, lines.count, &S->err)))
    return false;
  cg_nvtx_push(name);
  return true;
}

bool cgl_end_span(cgl_State *S, size_t launches, bool queued) {
  cg_nvtx_pop();
  if (is_timed(S)) cg_span_end(S->profile, queued, launches);
  return queued;
}

static void set_place(lua_State *L, const cgl_State *S, uint64_t site) {
  cgl_set_string(L, "source", cg_site_script(&S->session.scripts, site).text);
  cgl_set_integer(L, "line", (uint32_t)site);
}

static void push_row(lua_State *L, const cgl_State *S, const cg_Row *row) {
  lua_newtable(L);
  cgl_set_string(L, "name", row->name);
  cgl_set_integer(L, "calls", row->calls);
  lua_pushnumber(L, row->seconds);
  lua_setfield(L, -2, "seconds");
  cgl_set_plain(L);
  if (row->nsites) set_place(L, S, row->sites[0]);
  lua_newtable(L);
  cgl_set_plain(L);
  for (int i = 0; i < row->nsites; i++) {
    lua_newtable(L);
    cgl_set_plain(L);
    set_place(L, S, row->sites[i]);
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, "lines");
}

/* Takes the profile and the function. It runs under pcall, so that the profile
 * is always ended and freed. */
static int gather(lua_State *L) {
  cgl_State *S = cgl_state(L);
  cgl_run_writes(L, S);
  cg_Profile *p = S->profile = lua_touserdata(L, 1);
  S->observed = true;
  cg_note_peak(p, &S->session);
  lua_call(L, 0, 0);
  cgl_run_writes(L, S);
  S->profile = NULL;
  cgl_try(L, S, cg_profile_finish(p, &S->err));
  lua_newtable(L);
  cgl_set_integer(L, "launches", p->launches);
  cgl_set_integer(L, "peak", (int64_t)p->peak);
  for (size_t i = 0, count = 0; i < p->nrows; i++) {
    if (p->rows[i].calls == 0) continue;
    push_row(L, S, &p->rows[i]);
    lua_rawseti(L, -2, (int)++count);
  }
  return 1;
}

/* core.profile(f) gives the rows in no order. */
static int profile(lua_State *L) {
  cgl_State *S = cgl_begin(L, 1);
  if (S->profile) cgl_raise(L, "cg.profile cannot be inside another");
  lua_settop(L, 1);
  cg_Profile *p = memset(lua_newuserdata(L, sizeof *p), 0, sizeof *p);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushcclosure(L, gather, 1);
  lua_pushvalue(L, 2);
  lua_pushvalue(L, 1);
  int failed = lua_pcall(L, 2, 1, 0);
  S->profile = NULL;
  S->observed = cg_nvtx_is_wanted();
  cg_profile_abandon(p);
  free(p->rows);
  if (failed) cgl_rethrow(L, "cg.profile, as other code would be timed too");
  return 1;
}

static int read_clock(lua_State *L) {
  cgl_begin(L, 0);
  lua_pushnumber(L, os_now());
  return 1;
}

const luaL_Reg cgl_profile_exports[] = {
    {"core.profile", profile}, {"cg.clock", read_clock}, {NULL, NULL}};
