/* Saving and loading arrays: a:save, cg.save_arrays, cg.load_array and
 * cg.load_arrays. */
#include <strings.h>

#include "bind/array/array.h"
#include "files/load.h"
#include "files/save.h"

static cg_String to_string(lua_State *L, int index, const char *what) {
  cg_String s;
  if (lua_type(L, index) != LUA_TSTRING)
    cgl_refuse(L, index, what, "a string", "");
  s.bytes = lua_tolstring(L, index, &s.length);
  return s;
}

static void push_string(lua_State *L, cg_String s) {
  lua_pushlstring(L, s.bytes, s.length);
}

/* Gives the format that a path's ending names, which is CG_NPY by default. */
static cg_Format format_of(const char *path) {
  const char *dot = strrchr(path, '.');
  if (dot && strcasecmp(dot, ".npz") == 0) return CG_NPZ;
  return dot && strcasecmp(dot, ".safetensors") == 0 ? CG_SAFETENSORS : CG_NPY;
}

static int save(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  cg_Named only = {CG_STRING(""), cgl_array(L, S)};
  cg_Saved saved = {CG_NPY, &only, .narrays = 1};
  cgl_permit(L, S, CUDAGRID_DENY_FILES, "save");
  const char *path = cgl_name(L, 2, "the path");
  if (format_of(path) != CG_NPY)
    cgl_refuse(L, 2, "the path", "the name of an .npy file",
               "; for this format, use cg.save_arrays(path, {name = a})");
  cgl_catch_up(L, S, only.array, false);
  cgl_try(L, S, cg_save(path, &saved, &S->err));
  return 0;
}

/* Pushes a copy of a table, which a finalizer cannot change, and gives its
 * count of pairs. */
static size_t push_copy(lua_State *L, int index, const char *what,
                        const char *wanted, const char *advice) {
  size_t count = 0;
  if (!lua_istable(L, index)) cgl_refuse(L, index, what, wanted, advice);
  lua_newtable(L);
  for (lua_pushnil(L); lua_next(L, index); count++) {
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
    lua_rawset(L, -4);
  }
  return count;
}

/* This and read_arrays leave on the stack all that 'saved' points to, which
 * keeps it from the collector. */
static void read_metadata(lua_State *L, cg_Saved *saved) {
  saved->nmetadata =
      push_copy(L, lua_gettop(L), "metadata", "a table of strings", "");
  int table = lua_gettop(L);
  cg_Pair *pair = saved->metadata =
      lua_newuserdata(L, saved->nmetadata * sizeof *pair);
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1), pair++) {
    pair->key = to_string(L, table + 2, "a key of the metadata");
    pair->value =
        to_string(L, table + 3,
                  cg_text("the metadata's %s", cg_quoted(pair->key).text).text);
  }
}

static void read_arrays(lua_State *L, cgl_State *S, cg_Saved *saved) {
  saved->narrays = push_copy(L, 2, "the arrays", "a table of arrays by name",
                             "; write {name = a}");
  int table = lua_gettop(L);
  cg_Named *n = saved->arrays = lua_newuserdata(L, saved->narrays * sizeof *n);
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1), n++) {
    n->name = to_string(L, table + 2, "an array's name");
    cg_Text name = cg_quoted(n->name);
    if (!(n->array = cgl_to_array(L, S, table + 3)))
      cgl_refuse(L, table + 3, name.text, "an array",
                 "; make one with cg.array");
    cgl_try(L, S,
            cg_is_live(n->array) ||
                cg_refuse_array(n->array, name.text, &S->err));
    cgl_catch_up(L, S, n->array, false);
  }
}

static int save_several(lua_State *L) {
  cgl_State *S = cgl_begin(L, 3);
  cgl_permit(L, S, CUDAGRID_DENY_FILES, "cg.save_arrays");
  const char *path = cgl_name(L, 1, "the path");
  cg_Saved saved = {.format = format_of(path)};
  if (saved.format == CG_NPY)
    cgl_refuse(L, 1, "the path", "a name that ends in .npz or .safetensors",
               "");
  lua_settop(L, 3);
  if (cgl_options(L, 3, "compress metadata")) {
    saved.deflated = cgl_flag(L, 3, "compress", false);
    if (cgl_option(L, 3, "metadata")) read_metadata(L, &saved);
  }
  if (saved.deflated && saved.format != CG_NPZ)
    cgl_raise(L, "a .safetensors file cannot be compressed; an .npz can");
  if (saved.nmetadata > 0 && saved.format == CG_NPZ)
    cgl_raise(L, "an .npz cannot hold metadata; a .safetensors file can");
  read_arrays(L, S, &saved);
  cgl_try(L, S, cg_save(path, &saved, &S->err));
  return 0;
}

void cgl_reorder(lua_State *L, cgl_State *S, const cg_Layout *view) {
  int from = lua_gettop(L);
  cg_Array *raw = lua_touserdata(L, from);
  raw->dense = cg_is_dense(view);
  raw->layout = raw->dense ? cg_dense(&view->shape) : *view;
  if (raw->dense) return;
  const cg_Array *a =
      cgl_push_array(L, S, raw->storage->device, &view->shape, raw->dtype);
  cgl_assign(L, S, a, &a->layout, from);
  cgl_drop(S, raw);
  lua_settop(L, from + 1);
  lua_remove(L, from);
}

/* The loaders' stack begins with these. */
enum { ARCHIVE = 1, PATH, OPTIONS };

/* Fortran order stores an array as row-major order stores its transpose. */
static cg_Layout transposed(const cg_Shape *shape) {
  cg_Layout layout = cg_dense(shape);
  cg_transpose(&layout);
  return layout;
}

/* Pushes a table of the members' arrays, by name. */
static void push_arrays(lua_State *L, cgl_State *S, cg_Archive *archive) {
  const cg_Contents *c = &archive->contents;
  cgl_try(L, S, cg_archive_describe(archive, &S->err));
  cg_Device *device = cgl_stream(L, S)->device;
  if (cg_load_size(archive) > device->card->limits.memory)
    cgl_raise(L, "out of memory on %s: the arrays of %s take %s, and it has %s",
              device->card->id, archive->path,
              cg_bytes_text(cg_load_size(archive)).text,
              cg_bytes_text(device->card->limits.memory).text);
  const cg_Array **arrays = lua_newuserdata(L, c->nmembers * sizeof(void *));
  lua_newtable(L);
  int table = lua_gettop(L);
  for (size_t i = 0; i < c->nmembers; i++) {
    const cg_NpyHeader *h = &c->members[i].header;
    cg_Shape shape = h->fortran ? transposed(&h->shape).shape : h->shape;
    push_string(L, c->members[i].name);
    arrays[i] = cgl_push_array(L, S, device, &shape, h->dtype);
    lua_rawset(L, table);
  }
  cgl_try(L, S, cg_load(archive, arrays, &S->err));
  for (size_t i = 0; i < c->nmembers; i++) {
    if (!c->members[i].header.fortran) continue;
    cg_Layout view = transposed(&arrays[i]->layout.shape);
    push_string(L, c->members[i].name);
    lua_pushvalue(L, -1);
    lua_rawget(L, table);
    cgl_reorder(L, S, &view);
    lua_rawset(L, table);
  }
}

static cg_Archive *open_archive(lua_State *L, cgl_State *S, bool several) {
  cg_Archive *archive = lua_touserdata(L, ARCHIVE);
  const char *path = cgl_name(L, PATH, "the path");
  cgl_try(L, S, cg_archive_open(archive, path, several, &S->err));
  return archive;
}

static int read_one(lua_State *L) {
  cgl_State *S = cgl_state(L);
  cg_Archive *archive = open_archive(L, S, false);
  archive->contents.members[0].name = CG_STRING("");
  push_arrays(L, S, archive);
  lua_getfield(L, -1, "");
  return 1;
}

/* Keeps only the members that an option lists, or drops them unless 'keeps'. */
static void choose(lua_State *L, cg_Archive *archive, const char *option,
                   bool keeps) {
  cg_Contents *c = &archive->contents;
  if (!cgl_option(L, OPTIONS, option)) return;
  int list = lua_gettop(L), listed = list + 1;
  if (!lua_istable(L, list)) cgl_refuse(L, list, option, "a list of names", "");
  lua_newtable(L);
  for (size_t i = 0; i < c->nmembers; i++) {
    push_string(L, c->members[i].name);
    lua_pushboolean(L, false);
    lua_rawset(L, listed);
  }
  for (lua_pushnil(L); lua_next(L, list);) {
    cg_String name =
        to_string(L, listed + 2, cg_text("a name in '%s'", option).text);
    lua_pushvalue(L, -1);
    lua_rawget(L, listed);
    if (keeps && lua_isnil(L, -1)) {
      lua_pushvalue(L, listed);
      lua_pushfstring(L, "%s has no array named %s", archive->path,
                      cg_quoted(name).text);
      cgl_misnamed(L, listed + 2);
    }
    lua_pop(L, 1);
    lua_pushboolean(L, true);
    lua_rawset(L, listed);
  }
  size_t kept = 0;
  for (size_t i = 0; i < c->nmembers; i++, lua_pop(L, 1)) {
    push_string(L, c->members[i].name);
    lua_rawget(L, listed);
    if (lua_toboolean(L, -1) == keeps)
      memmove(&c->members[kept++], &c->members[i], sizeof *c->members);
  }
  c->nmembers = kept;
}

static int read_several(lua_State *L) {
  cgl_State *S = cgl_state(L);
  bool has_options = cgl_options(L, OPTIONS, "only except");
  cg_Archive *archive = open_archive(L, S, true);
  if (has_options) {
    choose(L, archive, "only", true);
    choose(L, archive, "except", false);
  }
  push_arrays(L, S, archive);
  lua_newtable(L);
  for (size_t i = 0; i < archive->contents.nmetadata; i++) {
    push_string(L, archive->contents.metadata[i].key);
    push_string(L, archive->contents.metadata[i].value);
    lua_rawset(L, -3);
  }
  return 2;
}

/* Calls a loader with a zeroed archive before its arguments. The archive is
 * closed even after an error, so that no open file is left to the collector. */
static int with_archive(lua_State *L, lua_CFunction loader) {
  cg_Archive archive = {0};
  lua_settop(L, OPTIONS - 1);
  lua_pushlightuserdata(L, &archive);
  lua_insert(L, ARCHIVE);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushcclosure(L, loader, 1);
  lua_insert(L, 1);
  int failed = lua_pcall(L, OPTIONS, LUA_MULTRET, 0);
  cg_archive_close(&archive);
  return failed ? lua_error(L) : lua_gettop(L);
}

static int load(lua_State *L) {
  cgl_permit(L, cgl_begin(L, 1), CUDAGRID_DENY_FILES, "cg.load_array");
  return with_archive(L, read_one);
}

static int load_several(lua_State *L) {
  cgl_permit(L, cgl_begin(L, 2), CUDAGRID_DENY_FILES, "cg.load_arrays");
  return with_archive(L, read_several);
}

const luaL_Reg cgl_file_exports[] = {{"array:save", save},
                                     {"cg.save_arrays", save_several},
                                     {"cg.load_array", load},
                                     {"cg.load_arrays", load_several},
                                     {NULL, NULL}};
